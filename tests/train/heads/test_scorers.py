import attrs
import pytest
import torch
from PIL import Image

from shamisa import ShamisaError
from shamisa.data import PhotoCrops, load_rated
from shamisa.distortions import Distortion
from shamisa.models import Branch, Encoder, Features, build_features
from shamisa.train import cell_examples, engine_examples, fit_scorer, learn


@pytest.fixture(scope="module")
def features():
    return build_features("tiny")


@pytest.fixture(scope="module")
def rated(table):
    return load_rated(table)


@pytest.fixture(scope="module")
def from_a_folder(features, photos):
    return fit_scorer(features, photos=photos, examples=4)


class Labelled(torch.utils.data.Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.paths[index].read_bytes(), "a label"


FORMS_OF_PHOTOS = {
    "paths": lambda paths, features: paths,
    "strings": lambda paths, features: tuple(map(str, paths)),
    "images": lambda paths, features: [Image.open(path) for path in paths],
    "dataset": lambda paths, features: Labelled(paths),
    "crops": lambda paths, features: PhotoCrops(paths, size=376, viewing=features.viewing),
    "examples": lambda paths, features: engine_examples(features, paths, count=4),
}


@pytest.mark.parametrize("form", FORMS_OF_PHOTOS)
def test_every_form_of_the_same_photos_gives_the_same_scorer(features, photos, from_a_folder, form):
    given = FORMS_OF_PHOTOS[form](sorted(photos.iterdir()), features)
    torch.testing.assert_close(fit_scorer(features, photos=given, examples=4).state_dict(), from_a_folder.state_dict())


def test_small_crops_are_used_at_their_size_or_refused(features, photos):
    examples = engine_examples(features, PhotoCrops(photos, size=88), count=40)
    assert examples.whole.targets.isfinite().all()
    assert len(examples.cells.targets) == 6 * 3 * 3
    with pytest.raises(ShamisaError, match="crops of 87 pixels are too small"):
        fit_scorer(features, photos=PhotoCrops(photos, size=87))


def test_one_rated_set_needs_no_list(features, rated):
    alone = fit_scorer(features, rated)
    assert alone.head.weight.equal(fit_scorer(features, [rated]).head.weight)


def test_what_is_not_a_rated_set_is_refused(features, table):
    for wrong in (table, str(table), [table]):
        with pytest.raises(ShamisaError, match="load_rated"):
            fit_scorer(features, wrong)
    with pytest.raises(ShamisaError, match="needs a rated set or a folder of photos"):
        fit_scorer(features)


def test_an_encoder_in_place_of_features_is_refused(photos, rated):
    with pytest.raises(ShamisaError, match="not Encoder; use `build_features"):
        fit_scorer(Encoder("tiny"), photos=photos)
    with pytest.raises(ShamisaError, match="not Encoder; use `build_features"):
        learn(Encoder("tiny"), rated)


def test_one_error_lists_every_sets_missing_files_before_any_photo_is_damaged(features, rated, photos, tmp_path):
    sets = [attrs.evolve(rated, paths=[tmp_path / name, *rated.paths[1:]]) for name in ("lost.png", "gone.png")]
    loops = []

    def track(steps, total, description):
        loops.append(description)
        return steps

    with pytest.raises(ShamisaError, match=r"(?s)lost\.png.*gone\.png"):
        fit_scorer(features, sets, photos=photos, track=track)
    assert "Damaging photos" not in loops


class Whole(Features):
    def why_no_maps(self):
        return "these features need the whole picture"


def test_features_with_no_maps_get_every_other_head(photos, from_a_folder):
    features = Whole(Branch("tiny"))
    scorer = fit_scorer(features, photos=photos, examples=4)
    assert from_a_folder.map_head is not None
    assert scorer.map_head is None
    torch.testing.assert_close(scorer.head.weight, from_a_folder.head.weight)
    torch.testing.assert_close(scorer.fault_head.weight, from_a_folder.fault_head.weight)
    with pytest.raises(ShamisaError, match="need the whole picture"):
        cell_examples(features, photos, crops=1)


def test_cell_examples_cycle_through_extra_distortions(features, photos):
    identity = Distortion("identity", "blur", lambda images, level, generator: images.clone())
    crops = PhotoCrops(photos, size=96)
    baseline = cell_examples(features, crops, crops=6).targets.view(6, -1)
    extended = cell_examples(features, crops, crops=6, extra_distortions=[identity]).targets.view(6, -1)
    torch.testing.assert_close(extended[:5], baseline[:5])
    assert extended[5].min() > 75
    assert not extended[5].equal(baseline[5])
