from pathlib import Path

import attrs
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from shamisa import ShamisaError
from shamisa.data import RatedSet
from shamisa.data.images.viewing import halve
from shamisa.eval import FiveCropFeatures, FullReference, agreement, evaluate, reference_splits, srcc
from shamisa.eval.five_crop import five_crops
from shamisa.models import Encoder, Projector, load_encoder
from tests.support import normal, photo


def rated_set(scores, *, versions):
    references = [f"{row // versions:02}" for row in range(len(scores))]
    return RatedSet(name="synthetic", paths=[Path()] * len(scores), scores=scores, references=references)


def synthetic():
    """Eight features for each of five crops of 60 images, and scores that follow the first feature."""
    features = normal(0, 60, 5, 8)
    scores = features.mean(1)[:, 0] + 0.3 * normal(1, 60)
    return features, rated_set(scores.numpy(), versions=2)


@given(st.integers(3, 60))
def test_splits_cover_everything_and_never_share_a_reference(count):
    references = np.repeat([f"r{number}" for number in range(count)], 3)
    for split in reference_splits(references.tolist()):
        parts = [set(references[mask]) for mask in split]
        assert all(parts)
        assert sum(map(len, parts)) == len(set.union(*parts)) == count


def test_split_i_permutes_the_sorted_names_with_seed_27_plus_i():
    names = [f"{number:02}" for number in reversed(range(20))]
    order = np.random.default_rng(27 + 3).permutation(sorted(names))
    for mask, expected in zip(reference_splits(names)[3], np.split(order, [14, 16]), strict=True):
        assert set(np.array(names)[mask]) == set(expected)


def test_the_papers_protocol_equals_a_literal_loop():
    features, rated = synthetic()
    crops = features.double().numpy()
    splits = reference_splits(rated.references)
    alphas = np.logspace(-1, 3, 5)

    def measure(alpha, split, part):
        model = Ridge(alpha).fit(crops[split.train].reshape(-1, 8), rated.scores[split.train].repeat(5))
        return srcc([model.predict(own).mean() for own in crops[part]], rated.scores[part])

    def validation(alpha):
        return np.median([measure(alpha, split, split.validation) for split in splits])

    best = max(alphas, key=validation)
    expected = [measure(best, split, split.test) for split in splits]
    result = evaluate(features, rated, standardize=False, alphas=alphas)
    assert result.alpha == best
    assert [values["srcc"] for values in result.per_split] == pytest.approx(expected)


def test_test_images_play_no_part_in_the_fit():
    features, rated = synthetic()
    test = np.arange(60) < 12
    rated = attrs.evolve(rated, official_test=test)
    spoiled_features = features.clone()
    spoiled_features[test] *= 10
    spoiled_scores = np.where(test, -rated.scores, rated.scores)
    spoiled = evaluate(spoiled_features, attrs.evolve(rated, scores=spoiled_scores))
    assert spoiled.heads[0].weight.equal(evaluate(features, rated).heads[0].weight)


def test_agreement_separates_order_within_scenes_from_order_between_them_and_resamples_whole_scenes():
    versions = np.tile([0.0, 0.1, 0.2, 0.3], 30)
    human = normal(0, 30).repeat_interleave(4).numpy() + versions
    predicted = normal(1, 30).repeat_interleave(4).numpy() + versions
    by_scene = agreement(predicted, rated_set(human, versions=4))
    by_image = agreement(predicted, rated_set(human, versions=1))

    assert by_scene["within_scene_srcc"] == pytest.approx(1)
    assert by_image["within_scene_srcc"] is None
    assert by_scene["srcc"] == srcc(predicted, human) < 0.5
    low, high = by_scene["intervals"]["srcc"]
    assert low < by_scene["srcc"] < high
    assert high - low > 1.6 * np.ptp(by_image["intervals"]["srcc"])


def test_five_crops_are_the_centre_and_corners_with_black_padding():
    assert five_crops(torch.arange(9.0).view(1, 1, 3, 3), 1).flatten().tolist() == [4, 0, 2, 6, 8]
    assert five_crops(torch.ones(1, 1, 1, 1), 3)[0, 0].flatten().tolist() == [0, 0, 0, 0, 1, 0, 0, 0, 0]


def test_each_paper_feature_is_two_unit_vectors():
    features = FiveCropFeatures(Encoder("tiny"), crop=32)(torch.rand(2, 3, 50, 70))
    torch.testing.assert_close(features.view(2, 5, 2, 16).norm(dim=-1), torch.ones(2, 5, 2))


@pytest.mark.parametrize(
    ("size", "unique_crop_count"), [((80, 90), 10), ((56, 80), 8), ((80, 32), 6), ((40, 40), 6), ((20, 20), 2)]
)
def test_duplicate_crops_are_encoded_once(size, unique_crop_count):
    features = FiveCropFeatures(Encoder("tiny"), crop=32)
    images = torch.rand(2, 3, *size)
    crops_by_size = [five_crops(resized, 32).flatten(0, 1) for resized in (images, halve(images))]
    expected = torch.cat([features.encoder(crops) for crops in crops_by_size], dim=1).view(2, 5, -1)
    batch_sizes = []
    features.encoder.register_forward_hook(lambda module, inputs, output: batch_sizes.append(len(output)))
    torch.testing.assert_close(features(images), expected)
    assert batch_sizes == [2 * unique_crop_count]


def test_mobilenet_fast_path_matches_encoder_forward():
    encoder = load_encoder("shamisa").eval()
    images = torch.rand(1, 3, 240, 260)
    with torch.no_grad():
        expected = torch.cat([encoder(five_crops(resized, 224)[0]) for resized in (images, halve(images))], dim=1)
        torch.testing.assert_close(FiveCropFeatures(encoder).for_many_images()(images)[0], expected)


def test_the_full_reference_distance_is_zero_only_for_a_copy():
    encoder = Encoder("tiny")
    with pytest.raises(ShamisaError, match="projector"):
        FullReference(encoder)
    encoder.projector = Projector(inputs=16, hidden=8, outputs=4)
    distance = FullReference(encoder, crop=32)
    assert distance(photo(), photo()) == 0 < distance(photo(), photo().quantize(4))
