"""The built-in models on pictures that are no small stock photos. None is made as their examples were."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps

import shamisa
from tests.models.test_scorer import noisy, through
from tests.support import SHARED, needs_shared, sample_photos

SOFT = 50
POOR = 40
SENTENCE = "The quick brown fox jumps over the lazy dog, and 1,234 more follow it home."


@pytest.fixture(scope="module", params=["default", "label-free"])
def diagnose(request):
    scorer = shamisa.load(request.param).for_many_images()
    return lambda picture: scorer.diagnose(picture)[0]


def blurred(picture, radius=3):
    return picture.filter(ImageFilter.GaussianBlur(radius))


def with_border(picture):
    return ImageOps.expand(picture, 16, "white")


def with_date(picture):
    picture = picture.copy()
    ImageDraw.Draw(picture).text((picture.width - 160, picture.height - 40), "'98 12 24", "orange", font_size=26)
    return picture


def with_watermark(picture):
    letters = Image.new("L", picture.size)
    ImageDraw.Draw(letters).text((0, 0), "PROOF      PROOF      PROOF      PROOF\n\n\n" * 8, 140, font_size=30)
    return Image.composite(Image.new("RGB", picture.size, "white"), picture, letters.rotate(30, Image.BICUBIC))


def with_grain(picture):
    return noisy(picture, 8)


def with_hot_pixels(picture):
    pixels = np.array(picture)
    rows, columns = np.random.default_rng(0).integers((picture.height, picture.width), size=(10, 2)).T
    pixels[rows, columns] = 255
    return Image.fromarray(pixels)


@pytest.mark.parametrize("mark", [with_border, with_date, with_watermark, with_grain, with_hot_pixels])
def test_sharp_marks_do_not_hide_a_soft_frame(diagnose, mark):
    gains = []
    for picture in sample_photos():
        marked = diagnose(mark(blurred(picture)))
        assert marked["focus"] < SOFT < diagnose(picture)["focus"]
        gains.append(marked["score"] - diagnose(blurred(picture))["score"])
    assert np.mean(gains) < 4


def test_a_sharp_subject_before_a_soft_background_has_more_focus_than_any_missed_frame(diagnose):
    subjects = []
    missed = []
    for picture in sample_photos():
        frame = blurred(picture.resize((1800, 1200)), 6)
        frame.paste(picture, (600, 400))
        subjects.append(diagnose(frame)["focus"])
        missed.append(diagnose(blurred(picture))["focus"])
    assert min(subjects) > max(missed)


@pytest.fixture(scope="module")
def large():
    """A picture of 2,048 x 1,536 pixels that is sharp at full size."""
    picture = Image.new("RGB", (2048, 1536))
    for number in range(12):
        row, column = divmod(number, 4)
        part = sample_photos()[(row + column) % 4]
        picture.paste(ImageOps.fit(part, (512, 512)), (512 * column, 512 * row))
    return picture


def test_each_enlargement_scores_lower_than_the_last(diagnose, large):
    scores = [diagnose(large.reduce(factor).resize(large.size, Image.BICUBIC))["score"] for factor in (1, 2, 3, 4)]
    assert (np.diff(scores) < -1).all()


@pytest.mark.parametrize("factor", [2, 4, 8])
def test_a_large_sharp_picture_beats_its_reduced_copy(diagnose, large, factor):
    assert diagnose(large)["score"] > diagnose(large.reduce(factor))["score"]


def test_an_enlargement_by_the_nearest_neighbour_is_not_flawless(diagnose):
    for picture in sample_photos():
        found = diagnose(picture.reduce(2).resize((2 * picture.width, 2 * picture.height), Image.NEAREST))
        assert found["focus"] < SOFT or found["fault"]


def test_a_harsh_jpeg_of_twelve_megapixels_is_poor_and_is_named(diagnose):
    for picture in sample_photos()[:2]:
        found = diagnose(through(picture.resize((4000, 3000)), "JPEG", quality=3))
        assert (found["score"] < POOR, found["fault"]) == (True, "compression")


def page():
    picture = Image.new("RGB", (1240, 1754), "white")
    ImageDraw.Draw(picture).text((120, 140), f"{SENTENCE}\n" * 36, "black", font_size=26, spacing=14)
    return picture


def chart():
    picture = Image.new("RGB", (900, 600), "white")
    pen = ImageDraw.Draw(picture)
    pen.line([(80, 40), (80, 520), (860, 520)], "black", 2)
    for number, height in enumerate((120, 310, 260, 430, 380)):
        left = 120 + 145 * number
        pen.rectangle((left, 519 - height, left + 100, 519), "steelblue")
        pen.text((left + 20, 535), str(2020 + number), "black", font_size=22)
    return picture


def logo(colour):
    picture = Image.new("RGBA", (900, 600))
    pen = ImageDraw.Draw(picture)
    pen.ellipse((90, 200, 290, 400), outline=colour, width=28)
    pen.text((330, 230), "Orbit", colour, font_size=130)
    return picture


@pytest.mark.parametrize(
    "draw", [page, chart, lambda: logo("black"), lambda: logo("white")], ids=["page", "chart", "dark", "light"]
)
def test_a_clean_drawing_is_good_and_its_blurred_copy_is_worse(diagnose, draw):
    clean = diagnose(draw())
    soft = diagnose(blurred(draw()))
    assert (clean["score"] >= POOR, clean["fault"]) == (True, "")
    assert (soft["score"] < clean["score"], soft["fault"]) == (True, "blur")


@pytest.mark.parametrize(
    ("colour", "fault"), [("white", "overexposure"), ("black", "underexposure"), ("grey", "low_contrast")]
)
@pytest.mark.parametrize("size", [(500, 500), (1240, 1754)])
def test_a_blank_picture_is_named_for_what_it_lacks(diagnose, colour, fault, size):
    assert diagnose(Image.new("RGB", size, colour))["fault"] == fault


def test_sharp_stars_beat_defocused_ones(diagnose):
    rng = np.random.default_rng(0)
    light = np.zeros((800, 1200))
    light[rng.integers(800, size=900), rng.integers(1200, size=900)] = rng.uniform(80, 255, 900)
    points = Image.fromarray(light.astype(np.uint8)).filter(ImageFilter.MaxFilter(3)).convert("RGB")
    sharp, defocused = (noisy(blurred(points, radius).point(lambda value: value + 12), 2) for radius in (0.7, 3))
    assert diagnose(sharp)["score"] > diagnose(defocused)["score"]


@needs_shared
def test_the_pictures_that_are_easy_to_get_wrong(diagnose):
    found = {path.stem: diagnose(path) for path in (SHARED / "faults" / "pictures").iterdir()}
    assert max(each["focus"] for name, each in found.items() if name.startswith("soft")) < SOFT
    assert found["soft-watermark"]["score"] <= found["soft"]["score"] + 4
    assert found["enlarged-nearest"]["focus"] < SOFT or found["enlarged-nearest"]["fault"]
    assert (found["large-quality-3"]["score"] < POOR, found["large-quality-3"]["fault"]) == (True, "compression")
    for name in ("page", "logo-black", "logo-white"):
        assert (found[name]["score"] >= POOR, found[name]["fault"]) == (True, "")
    assert (found["page-blurred"]["score"] < found["page"]["score"], found["page-blurred"]["fault"]) == (True, "blur")
    assert found["stars"]["score"] > found["stars-defocused"]["score"]
    assert found["fog"]["fault"] in ("", "low_contrast")
