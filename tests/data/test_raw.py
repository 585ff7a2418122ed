import io
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

from shamisa.data import ImageTooLargeError, UnreadableImageError, read_image
from tests.raw_files import PREVIEW, encode_dng


@pytest.mark.parametrize(("orientation", "turn"), [(1, 0), (3, 180), (6, 270), (8, 90)])
def test_a_large_preview_is_read_upright_and_a_small_one_gives_way_to_the_sensor(orientation, turn):
    from_preview = read_image(encode_dng(preview_size=(300, 200), orientation=orientation), name="a.dng")
    assert np.array_equal(from_preview, PREVIEW.rotate(turn, expand=True))
    developed = read_image(encode_dng(preview_size=(150, 100), orientation=orientation))
    as_stored = np.asarray(Image.fromarray(developed).rotate(-turn, expand=True))
    assert as_stored.shape == (200, 300, 3)
    assert as_stored[:, 20:130].min() > as_stored[:, 170:280].max()


def test_preview_of_an_unnamed_raw_file_is_not_read_as_a_tiff():
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream) as file:
        file.write(np.asarray(PREVIEW), subfiletype=1, subifds=1, extratags=[(271, "s", 0, "Test")], metadata=None)
        file.write(np.zeros((8, 8), np.uint16), photometric="cfa", metadata=None)
    with pytest.raises(UnreadableImageError, match="camera RAW"):
        read_image(stream.getvalue())


def test_max_pixels_applies_to_the_sensor_size():
    with pytest.raises(ImageTooLargeError, match="300 x 200"):
        read_image(encode_dng(preview_size=(30, 20)), max_pixels=1000)


def test_developing_does_not_brighten_a_dark_frame():
    assert read_image(encode_dng(preview_size=(30, 20), level=400), name="dark.dng").max() < 40


def test_without_the_extra_a_raw_file_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    with pytest.raises(UnreadableImageError, match=r"camera RAW.*\[raw\]"):
        read_image(encode_dng(preview_size=(30, 20)), name="a.dng")
