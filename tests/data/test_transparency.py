"""What shows through where a picture is transparent."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from shamisa.data.images.inputs import as_batch


def mark(fill, outline):
    picture = Image.new("RGBA", (1200, 900), (255, 255, 255, 0))
    ImageDraw.Draw(picture).ellipse((200, 100, 1000, 800), fill, outline, width=12)
    return picture


@pytest.mark.parametrize("form", [lambda picture: picture, np.array, lambda picture: np.array(picture) / 255])
@pytest.mark.parametrize(
    ("fill", "outline", "is_on_white"),
    [
        ("black", "black", True),
        ("red", "red", True),
        ("white", "black", True),
        (None, None, True),
        ("white", "white", False),
        ("black", "white", False),
        ((235, 235, 200, 128), (235, 235, 200, 128), False),
    ],
)
def test_a_mark_is_laid_on_white_unless_its_outline_would_vanish_there(form, fill, outline, is_on_white):
    picture = mark(fill, outline) if fill else Image.new("RGBA", (40, 40))
    corner = as_batch(form(picture))[0, :, 0, 0]
    assert corner.bool().tolist() == [is_on_white] * 3
