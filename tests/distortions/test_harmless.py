import numpy as np
import pytest
from hypothesis import given

from shamisa.distortions import harmless
from tests.support import as_floats, photo, seeds

CHANGES = {change.__name__: change for change in (*harmless.BEFORE_DAMAGE, *harmless.AFTER_DAMAGE, harmless.finished)}


@pytest.mark.parametrize("name", CHANGES)
@given(seed=seeds)
def test_a_change_keeps_the_shape_and_range_follows_its_seed_and_leaves_its_input_alone(name, seed):
    image = as_floats(photo(96))
    first, second = (CHANGES[name](image, np.random.default_rng(seed)) for _ in range(2))
    assert first.shape == image.shape
    assert -1e-6 <= first.min() <= first.max() <= 1 + 1e-6
    assert first.equal(second)
    assert image.equal(as_floats(photo(96)))
