import io

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageFilter

import shamisa
from shamisa.models import FAULTS
from shamisa.models.diagnosis import diagnosis_of
from tests.models.test_scorer import noisy, through
from tests.support import ROOT, generator, photo, sample_photos

DAMAGE = {
    "": lambda picture: picture,
    "blur": lambda picture: picture.filter(ImageFilter.GaussianBlur(2.5)),
    "noise": lambda picture: noisy(picture, 25),
    "compression": lambda picture: through(picture, "JPEG", quality=6),
    "underexposure": lambda picture: ImageEnhance.Brightness(picture).enhance(0.25),
    "overexposure": lambda picture: ImageEnhance.Brightness(picture).enhance(2.8),
    "low_contrast": lambda picture: ImageEnhance.Contrast(picture).enhance(0.3),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_a_plain_fault_is_named(scorer, fault):
    named = [each["fault"] for each in scorer.diagnose(list(map(DAMAGE[fault], sample_photos())))]
    assert named.count(fault) >= 3


def test_one_pass_gives_the_score_and_the_faults_of_the_upright_picture():
    scorer = shamisa.load()
    passes = []
    (exif := Image.Exif())[274] = 6
    photo().crop((0, 0, 96, 64)).save(stream := io.BytesIO(), "JPEG", exif=exif)
    scorer.features.register_forward_hook(lambda *_: passes.append(1))
    (found,) = scorer.diagnose(stream.getvalue())
    assert (len(passes), found["width"], found["height"]) == (1, 64, 96)
    assert found["score"] == scorer(io.BytesIO(stream.getvalue())).item()


def test_a_model_with_no_head_for_faults_says_so():
    with pytest.raises(shamisa.ShamisaError, match="cannot name faults"):
        shamisa.load(ROOT / "tests/models/format-1/scorer.safetensors").diagnose(photo())


@given(st.integers(1, 3000), st.integers(1, 200), st.booleans())
def test_every_column_is_in_range_at_any_size(scorer, long, short, upright):
    shape = (long, short) if upright else (short, long)
    [found] = scorer.diagnose(torch.rand(1, *shape, generator=generator()).expand(3, -1, -1))
    assert all(0 <= found[column] <= 100 for column in ("score", "focus", *FAULTS))


@given(st.lists(st.floats(-20, 120), min_size=6, max_size=6))
def test_the_named_fault_is_the_one_that_costs_most(costs):
    found = diagnosis_of({"score": 50, "faults": torch.tensor(costs), "focus": 50, "width": 1, "height": 1})
    most = max(found[name] for name in FAULTS)
    assert found[found["fault"]] == most if most >= 11 else found["fault"] == ""
