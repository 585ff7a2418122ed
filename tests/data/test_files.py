"""Finding photos, the size at which they are judged, and their crops."""

import os

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from shamisa import ShamisaError
from shamisa.data import PhotoCrops, find_images
from shamisa.data.images.viewing import Viewing, resize
from tests.support import generator, photo


def test_folders_are_searched_in_order_past_clutter_and_link_loops(tmp_path):
    wanted = ["A.JPG", "b, c.v1.2.png", "no_suffix", "shot.CR2", "sub/deep/写真.webp", "wrong.txt"]
    for name in [*wanted, ".DS_Store", "._A.JPG", "Thumbs.db", ".git/x.png", "__MACOSX/x.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        photo(16).save(tmp_path / name, "PNG")
    (tmp_path / "notes.md").write_text("BM is how a bitmap starts")
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    (tmp_path / "self").symlink_to(tmp_path / "self")
    os.mkfifo(tmp_path / "pipe.png")
    assert [path.relative_to(tmp_path).as_posix() for path in find_images([tmp_path])] == wanted


@given(st.integers(16, 10**7), st.integers(16, 10**4))
def test_the_viewing_size_bounds_the_work_and_at_native_size_never_enlarges(height, width):
    rows, columns = Viewing(size="native").of(height, width)
    assert 16 <= rows <= height
    assert 16 <= columns <= width
    assert rows * columns <= Viewing().pixels


@given(st.integers(17, 2000), st.integers(17, 2000))
@example(480, 480)
@example(640, 360)
def test_on_a_screen_every_picture_has_one_area_and_every_side_is_resampled(height, width):
    rows, columns = Viewing().of(height, width)
    assert 0.95 * Viewing().pixels < rows * columns <= Viewing().pixels
    assert rows != height
    assert columns != width


def test_resizing_in_strips_equals_resizing_at_once():
    images = torch.rand(1, 3, 1500, 900, generator=generator())
    at_once = torch.nn.functional.interpolate(images, (500, 300), mode="bicubic", antialias=True).clamp(0, 1)
    torch.testing.assert_close(resize(images, (500, 300)), at_once)


@pytest.mark.parametrize("kept", [400, 0], ids=["small folder", "large folder"])
def test_crops_cope_with_small_photos_and_report_a_broken_one_once(tmp_path, caplog, monkeypatch, kept):
    monkeypatch.setattr("shamisa.data.images.crops._MAX_PRELOADED_FILES", kept)
    photo(10).save(tmp_path / "small.png")
    (tmp_path / "broken.jpg").write_text("x")
    crops = PhotoCrops(tmp_path, size=32)
    for _ in range(2):
        views = crops.views(range(4))
        crops.report_skipped()
    assert views.shape == (8, 3, 32, 32)
    assert set(np.unique(views[0])) == set(np.unique(photo(10)))
    assert caplog.text.count("broken.jpg") == 1


def test_the_fingerprint_that_checkpoints_hold_stays_as_it_is(tmp_path):
    (tmp_path / "sub").mkdir()
    photo(16).save(tmp_path / "a.bmp")
    photo(20).save(tmp_path / "sub" / "é.bmp")
    assert PhotoCrops(tmp_path, size=8).fingerprint() == "83ae83860e490e14"
    assert PhotoCrops([photo(16)], size=8).fingerprint() == "1 from a list"


def test_a_folder_without_photos_is_refused(tmp_path):
    with pytest.raises(ShamisaError, match="no readable image"):
        PhotoCrops(tmp_path, size=32)


def test_a_folder_of_kadis_size_is_listed_without_being_decoded(tmp_path, monkeypatch):
    names = [tmp_path / f"{number}.png" for number in range(140_000)]
    monkeypatch.setattr("shamisa.data.images.crops.find_images", lambda paths, on_error: names)
    read = []

    def read_image(path):
        read.append(path)
        return np.array(photo(40))

    monkeypatch.setattr("shamisa.data.images.inputs.read_image", read_image)
    assert len(PhotoCrops(tmp_path, size=32).views(range(139_990, 140_000))) == 20
    assert len(set(read)) == len(read) == 10
