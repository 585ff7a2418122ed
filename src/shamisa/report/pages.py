"""Self-contained HTML: pictures are embedded, and all text is escaped."""

import base64
import io
import os
from typing import TYPE_CHECKING, Any

import jinja2
from PIL import Image

from shamisa.runtime.atomic import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# For the photos within a figure.
_DOTS_PER_INCH = 120


def data_uri(figure: "Figure") -> str:
    """Turn a figure into the source of an ``img`` element, as a vector drawing."""
    stream = io.BytesIO()
    figure.savefig(stream, format="svg", dpi=_DOTS_PER_INCH, metadata={"Date": None})
    return _uri("svg+xml", stream)


def preview(picture: Image.Image, *, side: int, quality: int = 78) -> str:
    """Downscale ``picture`` to at most ``side`` pixels per side, and return it as a JPEG data URI."""
    size = compute_preview_size(picture.size, side=side)
    stream = io.BytesIO()
    picture.resize(size, reducing_gap=2).save(stream, "JPEG", quality=quality, optimize=True)
    return _uri("jpeg", stream)


def compute_preview_size(size: tuple[int, int], *, side: int) -> tuple[int, int]:
    """Scale both lengths in ``size`` down by the same factor, so that neither exceeds ``side``."""
    scale = min(1, side / max(size))
    # Image.thumbnail rounds the short side of a narrow image down to 0, which cannot be encoded.
    first_length, second_length = (max(1, round(scale * length)) for length in size)
    return first_length, second_length


def exact_copy(picture: Image.Image) -> str:
    """Turn a picture into the source of an ``img`` element, with no loss."""
    stream = io.BytesIO()
    picture.save(stream, "PNG")
    return _uri("png", stream)


def write_page(template: str, path: str | os.PathLike[str], **values: Any) -> None:
    """Fill in one of our templates, and write it whole or not at all. Values may be iterators, to save memory."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader("shamisa.report"), autoescape=True, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {}  # Keys keep their order.
    with atomic_write(path) as stream:
        environment.get_template(template).stream(**values).dump(stream, "utf-8", "backslashreplace")


def _uri(kind: str, stream: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"
