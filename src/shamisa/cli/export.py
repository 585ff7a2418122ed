"""``shamisa export``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from shamisa.cli import options
from shamisa.cli.outputs import check_output
from shamisa.cli.terminal import tell


def export(
    out: Annotated[Path, Option(help="The .onnx file to write.")],
    model: options.Model = "default",
    size: options.Size = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a model as ONNX, preprocessing included."""
    from shamisa.models import export_onnx, load

    check_output(out, overwrite=overwrite, suffixes=(".onnx",))
    export_onnx(load(model, size=size), out)
    tell(f"Wrote {out}. Its metadata describes its input and its outputs.")
