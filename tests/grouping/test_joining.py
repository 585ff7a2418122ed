"""The search for neighbours, the alignment, and the groups that follow from them."""

import io

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from shamisa.data import as_tensor
from shamisa.grouping import layouts
from shamisa.grouping.alignment import align_thumbnails
from shamisa.grouping.fingerprints import fingerprint
from shamisa.grouping.joining import find_leaders
from shamisa.grouping.orientations import ORIENTATION_COUNT, orient
from shamisa.grouping.views import ViewStore
from tests.support import normal, sample_photos, seeds


def build_store(images):
    store = ViewStore(io.BytesIO())
    for image in images:
        store.add_image(fingerprint(as_tensor(np.array(image))))
    return store


def thumbnails_of(pictures):
    return build_store(pictures).get_thumbnails()


def leaders_of(pictures):
    count = len(pictures)
    return find_leaders(build_store(pictures), scores=-torch.arange(count), times=torch.full((count,), torch.nan))


@given(seeds, st.integers(1, 30), st.integers(1, 200))
def test_the_nearest_earlier_vectors_are_exact_in_pieces_of_any_size(seed, count, at_once):
    vectors = F.normalize(normal(seed, count, 8))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layouts, "_COMPARISONS_AT_ONCE", at_once)
        cosines, places = layouts.nearest_earlier(vectors, 3)
    for own in range(count):
        expected = (vectors[:own] @ vectors[own]).topk(min(own, 3))
        assert places[own, :own].tolist() == expected.indices.tolist()
        assert (cosines[own, own:] == -1).all()


@settings(max_examples=20)
@given(st.integers(0, 3), st.lists(st.floats(0, 0.08), min_size=4, max_size=4))
def test_a_crop_is_like_its_photo_from_either_side_and_unlike_another(number, margins):
    picture = sample_photos()[number]
    left, top, right, bottom = np.array(margins) * np.tile(picture.size, 2)
    crops = thumbnails_of(2 * [picture.crop((left, top, picture.width - right, picture.height - bottom))])
    photos = thumbnails_of([picture, sample_photos()[number - 1]])
    (own, other), _ = align_thumbnails(crops, photos)
    assert own > 0.85 and other < 0.4
    assert align_thumbnails(photos, crops)[0].equal(align_thumbnails(crops, photos)[0])


@pytest.mark.parametrize("orientation", range(ORIENTATION_COUNT))
def test_reorienting_an_image_permutes_its_layout(orientation):
    thumbnails = thumbnails_of(sample_photos())
    indices = torch.arange(len(thumbnails.grey))
    upright = layouts.layouts_of(thumbnails, indices)
    reoriented = layouts.layouts_of(thumbnails._make(orient(each, orientation) for each in thumbnails), indices)
    torch.testing.assert_close(layouts.compare_orientations(reoriented, upright)[:, orientation], torch.ones(4))
    torch.testing.assert_close(
        layouts.compute_invariants(reoriented), layouts.compute_invariants(upright), atol=1e-3, rtol=0
    )


def test_many_copies_of_two_versions_are_one_group():
    picture = sample_photos()[2].reduce(3)
    assert leaders_of(20 * [picture] + 20 * [picture.crop((5, 5, 145, 95))]) == 40 * [0]


def test_the_ends_of_a_slow_pan_are_not_chained_together():
    leaders = leaders_of([sample_photos()[3].crop((left, 100, left + 300, 400)) for left in range(0, 440, 10)])
    assert leaders[:4] == [0, 0, 0, 0]
    assert leaders[-1] != 0
