"""``shamisa map``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shamisa.cli import options
from shamisa.cli.outputs import OwnOutput


def map_quality(
    image: Annotated[Path, Argument()],
    out: Annotated[Path, Option(help="A .png heat map over the photo, or a .npy array that covers it.")],
    model: options.Model = "default",
    size: options.Size = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Show where in an image the damage is. Higher is better."""
    import numpy as np

    from shamisa.data import read_image
    from shamisa.models import load, quality_map
    from shamisa.runtime.atomic import atomic_write
    from shamisa.runtime.devices import choose_device

    output = OwnOutput(out, "map", overwrite=overwrite, inputs=[image], suffixes=(".png", ".npy"))
    pixels = read_image(image)
    scorer = load(model, device=choose_device(device), size=size)
    local = quality_map(scorer, pixels)[0].cpu().numpy()
    with output.writing(), atomic_write(out) as stream:
        if out.suffix.lower() == ".npy":
            np.save(stream, local)
        else:
            from shamisa.report.figures import heat_map

            heat_map(pixels, local).savefig(stream, format="png")
