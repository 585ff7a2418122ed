"""``shamisa distort``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

from typer import Argument, Option

from shamisa.cli import options
from shamisa.cli.outputs import OwnOutput
from shamisa.errors import ShamisaError

if TYPE_CHECKING:
    from PIL import Image
    from torch import Tensor

    from shamisa.distortions import Composition, Distortion

# The engine holds several float copies of the image.
MAX_DISTORTED_PIXELS = 64_000_000
_LONGEST_WEBP_SIDE = 16383
_DEFAULT_SEVERITY = 0.5
_JPEG_QUALITY = 95


def distort(
    image: Annotated[Path, Argument()],
    out: Annotated[
        Path, Option(help="The lossless file to write: .png, .tif, .bmp or .webp. JPEG adds its own damage.")
    ],
    distortion: Annotated[
        list[str] | None, Option(help="By name; repeat it to chain. By default a composition is drawn.")
    ] = None,
    severity: Annotated[float | None, Option(min=0, max=1, help="Of the named distortions.  [default: 0.5]")] = None,
    sheet: Annotated[
        bool, Option("--sheet", help="A labelled contact sheet of every distortion at five severities.")
    ] = False,
    seed: Annotated[int, Option(min=0, max=2**63 - 1)] = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Damage an image, and print what was done."""
    from shamisa.data import as_tensor, read_image
    from shamisa.data.images.viewing import as_picture
    from shamisa.distortions import DISTORTIONS, apply_composition, contact_sheet
    from shamisa.runtime.atomic import atomic_write

    output = OwnOutput(
        out,
        "distort",
        overwrite=overwrite,
        inputs=[image],
        suffixes=(".png", ".tif", ".tiff", ".bmp", ".webp", ".jpg", ".jpeg"),
    )
    if severity is not None and (sheet or not distortion):
        raise ShamisaError("--severity goes with --distortion, and not with --sheet")
    named = [DISTORTIONS[name] for name in distortion or ()]
    clean = as_tensor(read_image(image))
    if sheet:
        picture = contact_sheet(clean, named or DISTORTIONS.values(), seed=seed)
    else:
        _refuse_too_large(clean, image)
        composition = _compose(named, _DEFAULT_SEVERITY if severity is None else severity, seed)
        picture = as_picture(apply_composition(composition, clean / 255)[0])
        print(composition)

    suffix = out.suffix.lower()
    if suffix == ".webp" and max(picture.size) > _LONGEST_WEBP_SIDE:
        raise ShamisaError(f"WebP holds at most {_LONGEST_WEBP_SIDE} pixels a side; write a .png")
    with output.writing(), atomic_write(out) as stream:
        _save(picture, stream, suffix)


def _refuse_too_large(clean: "Tensor", path: Path) -> None:
    height, width = clean.shape[-2:]
    if height * width > MAX_DISTORTED_PIXELS:
        raise ShamisaError(f"{path} is over distort's limit of {MAX_DISTORTED_PIXELS // 10**6} megapixels")


def _compose(named: list["Distortion"], severity: float, seed: int) -> "Composition":
    """The named distortions in their order, or else a drawn composition."""
    import attrs

    from shamisa.distortions import Composer, Step

    plan = Composer(compositions=1, levels=1).draw(items=1, seed=seed)
    drawn = plan.items[0][0]
    if not named:
        return drawn
    # The named steps keep the drawn composition's seed for their own randomness.
    steps = tuple(Step(each, (severity,)) for each in named)
    return attrs.evolve(drawn, steps=steps, varying=0)


def _save(picture: "Image.Image", stream: BinaryIO, suffix: str) -> None:
    from PIL import Image

    file_format = Image.registered_extensions()[suffix]
    if file_format == "JPEG":
        picture.save(stream, file_format, quality=_JPEG_QUALITY)
    else:
        picture.save(stream, file_format, lossless=True)
