"""The built-in models' `focus` is below 50 where blur at full size is visible."""

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps

import shamisa
from shamisa.models import VISIBLE
from tests.support import SHARED, needs_shared, sample_photos

FOCUS_THRESHOLD = 50
FRAME_SIZE = (1536, 1024)


@pytest.fixture(scope="module", params=["default", "label-free"])
def scorer(request):
    return shamisa.load(request.param).for_many_images()


def blur_image(image, sigma):
    return image.filter(ImageFilter.GaussianBlur(sigma))


def tile_photo(photo):
    """Return a frame of ``FRAME_SIZE`` that is sharp at full size."""
    width, height = FRAME_SIZE
    padding = [(0, height - photo.height), (0, width - photo.width), (0, 0)]
    return Image.fromarray(np.pad(np.array(photo), padding, mode="symmetric"))


def test_focus_threshold_agrees_with_blur_threshold(scorer):
    frames = [blur_image(tile_photo(photo), sigma) for photo in sample_photos() for sigma in (0, 1.5, 2)]
    diagnoses = scorer.diagnose(frames)
    has_visible_blur = [diagnosis["blur"] >= VISIBLE for diagnosis in diagnoses]
    assert set(has_visible_blur) == {False, True}
    assert [diagnosis["focus"] < FOCUS_THRESHOLD for diagnosis in diagnoses] == has_visible_blur


def test_focus_decreases_with_blur(scorer):
    for photo in sample_photos():
        diagnoses = scorer.diagnose([blur_image(tile_photo(photo), sigma) for sigma in (0, 1, 2, 4)])
        assert (np.diff([diagnosis["focus"] for diagnosis in diagnoses]) < 0).all()


@pytest.mark.parametrize(("subject_sigma", "expected_sharp"), [(0, True), (2, False)])
def test_subject_decides_focus_on_blurred_background(scorer, subject_sigma, expected_sharp):
    for photo in sample_photos():
        frame = blur_image(ImageOps.fit(photo, FRAME_SIZE), 8)
        frame.paste(blur_image(photo, subject_sigma), (500, 250))
        [diagnosis] = scorer.diagnose(frame)
        assert (diagnosis["focus"] >= FOCUS_THRESHOLD) == expected_sharp


@needs_shared
def test_missed_focus_sample_is_below_threshold(scorer):
    [diagnosis] = scorer.diagnose(SHARED / "faults" / "pictures" / "missed-focus.jpg")
    assert diagnosis["focus"] < FOCUS_THRESHOLD
