"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Data = Annotated[Path, Argument(help="A rating table, or a benchmark's folder.")]
Model = Annotated[
    str,
    Option(metavar="FILE|NAME", help="A model file, hf://owner/name, default, label-free, large or large-label-free."),
]
EncoderSource = Annotated[
    str | None,
    Option(
        metavar="FILE|NAME", help="A run, a file, shamisa, hf://owner/name or a timm backbone. By default, default's."
    ),
]
Semantic = Annotated[
    str | None, Option(metavar="FILE|NAME", help="A second frozen branch, such as a DINO ViT from timm.")
]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:1, ... By default a GPU if there is one.")]
Size = Annotated[
    Literal["screen", "native"] | None,
    Option(help="Enlarge small pictures as a screen would, or judge them as patches. By default as the model says."),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace whatever is at the output's path.")]
Cache = Annotated[bool, Option(help="Keep results in SHAMISA_CACHE, or in the user's cache folder.")]
