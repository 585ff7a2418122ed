import pytest
import torch

from shamisa.data import PhotoCrops
from shamisa.eval import CONDITIONS, make_probe_set, probe_accuracies
from shamisa.eval.probes import fit_probe
from tests.support import normal


@pytest.mark.parametrize(
    ("condition", "least", "most"), [("global", 0.9, 1), ("25-50%", 0.2, 0.52), ("50-75%", 0.45, 0.78)]
)
def test_probe_sets_are_balanced_and_damage_the_stated_share(photos, condition, least, most):
    probe_set = make_probe_set(PhotoCrops(photos, size=48), condition, per_class=2)
    assert probe_set.present.sum(0).tolist() == [2] * 20
    changed = (probe_set.clean != probe_set.images).any(1)
    assert least <= changed.float().mean((1, 2)).median() <= most


def test_a_probe_learns_what_features_tell():
    labels = torch.eye(4).repeat(10, 1)
    classify = fit_probe(labels + 0.1 * normal(0, 40, 4), labels.bool())
    assert classify(labels).equal(labels.argmax(1))


def test_a_probe_learns_nothing_from_features_that_ignore_the_picture(photos):
    def blind(images):
        features = torch.ones(len(images), 3)
        features[0] += 1e-3  # Wholly constant features could not be standardised.
        return features

    sets = {name: make_probe_set(PhotoCrops(photos, size=32), name, per_class=1) for name in CONDITIONS}
    assert probe_accuracies(blind, train=sets, test=sets)["matching"]["25-50%"] <= 0.11
