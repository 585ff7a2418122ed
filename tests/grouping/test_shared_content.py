"""A shared border, background, template or capture time joins no distinct images, while copies still join."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import ExifTags, Image, ImageDraw, ImageFilter, ImageOps

import shamisa
from shamisa.data import as_tensor
from shamisa.grouping import files, views
from shamisa.grouping.bursts import compute_burst_times, detect_running_clock
from shamisa.grouping.fingerprints import fingerprint
from shamisa.grouping.joining import find_leaders
from tests.support import sample_photos

TEXTS = ["Quarterly revenue by region", "Hiring plan for next spring", "Open risks and their owners"]


def compute_leaders(images, times=math.nan):
    times = torch.as_tensor(times, dtype=torch.float64).expand(len(images))
    with views.open_view_store() as store:
        for image in images:
            store.add_image(fingerprint(as_tensor(np.array(image))))
        return find_leaders(store, scores=-torch.arange(len(images)), times=times)


def paste_photo(background, index, size, position):
    canvas = background.copy()
    canvas.paste(ImageOps.fit(sample_photos()[index].convert("L"), size), position)
    return canvas


def build_pillarboxed(index):
    return paste_photo(Image.new("RGB", (640, 360)), index, (240, 360), (200, 0))


def build_small_on_black(index):
    return paste_photo(Image.new("RGB", (640, 480)), index, (70, 70), (280, 200))


def build_print_on_table(index):
    table = sample_photos()[3].convert("L").convert("RGB").rotate(0.5 * index)
    return paste_photo(table, index, (200, 150), (270 + 5 * index, 170)).crop((10, 10, 730, 490))


def build_slide(index):
    slide = paste_photo(Image.new("RGB", (960, 540), "navy"), 3, (300, 540), (660, 0))
    ImageDraw.Draw(slide).text((40, 200), TEXTS[index], "white", font_size=24)
    return slide


def build_form(index):
    form = Image.new("RGB", (850, 1100), "white")
    for top in range(100, 1000, 70):
        ImageDraw.Draw(form).text((60, top), f"Question {top}", "black", font_size=20)
        ImageDraw.Draw(form).rectangle((300, top - 10, 790, top + 35), outline="black", width=2)
    ImageDraw.Draw(form).text((320, 240), TEXTS[index], "black", font_size=20)
    return form


def build_captioned(index):
    image = sample_photos()[3].copy()
    ImageDraw.Draw(image).text((40, 400), TEXTS[index], "white", font_size=36, stroke_width=2, stroke_fill="black")
    return image


BUILDERS = [build_pillarboxed, build_small_on_black, build_print_on_table, build_slide, build_form, build_captioned]


@pytest.mark.parametrize("time", [math.nan, 1000.0])
@pytest.mark.parametrize("build_image", BUILDERS)
def test_images_with_one_template_stay_apart_and_a_copy_joins(build_image, time):
    images = [build_image(index) for index in range(3)]
    assert compute_leaders([*images, ImageOps.scale(images[1], 0.7)], time) == [0, 1, 2, 1]
    assert compute_leaders(images[:2], time) == [0, 1]


@pytest.mark.parametrize("transposition", Image.Transpose)
def test_mirrored_and_rotated_copies_join(transposition):
    first, second = sample_photos()[1:3]
    assert compute_leaders([first, second, first.transpose(transposition).reduce(2)]) == [0, 1, 0]


def test_a_moving_subject_joins_without_capture_times():
    frames = [paste_photo(sample_photos()[3], 0, (150, 150), (left, 150)) for left in (200, 240)]
    assert compute_leaders(frames) == [0, 0]


def test_previews_are_read_back_from_a_temporary_file(monkeypatch):
    monkeypatch.setattr(views, "_MAX_PREVIEW_BYTES_IN_MEMORY", 1)
    assert compute_leaders([build_slide(0), build_slide(1), build_slide(1)]) == [0, 1, 1]


@pytest.mark.parametrize(("count", "spread", "is_kept"), [(5, 0.1, True), (5, 100, False), (40, 0.1, False)])
def test_a_time_shared_by_many_or_unrelated_images_is_no_burst(count, spread, is_kept):
    layouts = F.normalize(1 + spread * torch.eye(count + 1, 64))
    times = torch.tensor([*count * [10.0], 500.0], dtype=torch.float64)
    assert compute_burst_times(times, layouts).isfinite().tolist() == [*count * [is_kept], True]


def test_a_clock_runs_only_where_nearby_times_differ():
    times = torch.tensor([5, 5, math.nan, 20, 20.1, 20, 90], dtype=torch.float64)
    assert detect_running_clock(times).tolist() == [False, False, False, True, True, True, False]


def group_with_copy(scorer, directory, original, copy, exif=b""):
    """Return the group and rank of the original, then those of the copy."""
    original.save(directory / "original.jpg", quality=92, exif=exif)
    copy.save(directory / "copy.jpg", quality=92)
    rows = shamisa.group_files(scorer, [directory / "original.jpg", directory / "copy.jpg"])
    return [(row["group"], row["rank"]) for _, row in rows]


@pytest.mark.parametrize(("widths", "colour"), [(14, "white"), ((150, 0), "black"), ((30, 30, 30, 120), "orange")])
def test_a_bordered_copy_joins_and_follows_its_original(scorer, tmp_path, widths, colour):
    original = sample_photos()[1]
    assert group_with_copy(scorer, tmp_path, original, ImageOps.expand(original, widths, colour)) == [(1, 1), (1, 2)]


@pytest.mark.parametrize("factor", [1.2, 1.5, 3])
@pytest.mark.parametrize("resampling", [Image.Resampling.BILINEAR, Image.Resampling.LANCZOS])
def test_an_enlargement_follows_its_original(scorer, tmp_path, factor, resampling):
    original = sample_photos()[3]
    enlargement = ImageOps.scale(original, factor, resampling)
    assert group_with_copy(scorer, tmp_path, original, enlargement) == [(1, 1), (1, 2)]


def test_a_soft_dated_original_is_not_an_enlargement_of_its_sharpened_copy(scorer, tmp_path):
    source = sample_photos()[3].resize((1250, 1000))
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2026:06:01 12:00:00"
    copy = source.filter(ImageFilter.UnsharpMask(0.6, 50, 0))
    assert group_with_copy(scorer, tmp_path, source.resize((2500, 2000)), copy, exif) == [(1, 1), (1, 2)]


def test_cached_fingerprints_of_the_previous_format_are_recomputed(scorer, tmp_path, monkeypatch):
    paths = [tmp_path / f"{index}.png" for index in range(2)]
    for index, path in enumerate(paths):
        build_slide(index).save(path)
    previous = {"grey": np.zeros((48, 48), np.uint8), "brightness": 0.0, "top_level": 0, "width": 1, "height": 1}
    with monkeypatch.context() as patch:
        patch.setattr(files, "fingerprint", lambda image: previous)
        network = files._with_fingerprints(scorer.for_many_images().as_network(faults=True))
        assert len(list(files.map_network(network, paths, cache=scorer.open_cache(tmp_path / "cache")))) == 2
    assert [row["group"] for _, row in shamisa.group_files(scorer, paths, cache=tmp_path / "cache")] == [1, 2]
