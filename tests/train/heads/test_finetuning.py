import copy
import os
import signal

import attrs
import pytest
import torch

import shamisa
from shamisa.data import Viewing, load_rated
from shamisa.eval import srcc
from shamisa.fitting import held_out_folds
from shamisa.models import Branch, Features, Tiles
from shamisa.train import FinetuneSettings, TrainingInterrupted, finetune, learn
from shamisa.train.heads.rated_batches import RatedBatches
from tests.support import photo, write_rated

QUICK = FinetuneSettings(steps=4, batch=4, rate=1e-3)


@pytest.fixture
def features():
    return Features(Branch("tiny"), Branch("tiny-vit"), viewing=Viewing(48 * 48), tiles=Tiles(side=16))


def test_only_the_first_encoders_weights_learn_and_the_start_is_left_alone(features, table):
    before = copy.deepcopy(features.state_dict())
    scorer = finetune(features, load_rated(table), settings=QUICK, check=False)
    torch.testing.assert_close(features.state_dict(), before, rtol=0, atol=0)
    changed = {name for name, tensor in scorer.features.state_dict().items() if not tensor.equal(before[name])}
    assert changed == {f"branches.0.{name}" for name, _ in features.branches[0].named_parameters()}
    assert not any(parameter.requires_grad for parameter in scorer.parameters())


def test_the_held_out_fifth_is_not_learned_from(features, table):
    rated = load_rated(table)
    held = held_out_folds(rated.references)[0].numpy()
    # Swapping scores within the fifth leaves the set's scale as it is.
    upside_down = rated.scores.copy()
    order = upside_down[held].argsort()
    upside_down[held.nonzero()[0][order]] = rated.scores[held][order[::-1]]
    true, swapped = (
        finetune(features, attrs.evolve(rated, scores=scores), settings=QUICK).provenance["rated_sets"][0]
        for scores in (rated.scores, upside_down)
    )
    assert true["held_out_images"] == held.sum()
    for figure in ("held_out_srcc", "frozen_srcc"):
        assert true[figure] == pytest.approx(-swapped[figure]) != 0


def test_a_batch_keeps_each_pictures_views_and_score_together(features, tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(3)]
    for path, size in zip(paths, [(64, 32), (32, 64), (40, 40)], strict=True):
        photo().resize(size).save(path)
    batches = RatedBatches(features=features, paths=paths, targets=torch.arange(3.0), batch=3, seed=0, settings={})
    wholes, rows = next(batches.stream([5], device=torch.device("cpu"), workers=1))
    assert [rows.sizes[row] for row in rows.targets.argsort()] == [(33, 67), (67, 33), (48, 48)]
    assert wholes.shape == (3, 3, 67, 67)


def test_a_stopped_run_resumes_to_the_same_model(features, table, tmp_path):
    def stop_at_the_second(steps, total, description):
        for number, step in enumerate(steps):
            if description == "Fine-tuning" and number == 1:
                os.kill(os.getpid(), signal.SIGTERM)
            yield step

    rated = load_rated(table)
    with pytest.raises(TrainingInterrupted, match="goes on from"):
        finetune(features, rated, settings=QUICK, out=tmp_path, track=stop_at_the_second)
    resumed = finetune(features, rated, settings=QUICK, out=tmp_path)
    whole = finetune(features, rated, settings=QUICK)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert resumed.provenance == whole.provenance


def test_resume_rejects_replaced_images_and_accepts_moved_ones(features, tmp_path, caplog):
    def finetune_on(directory):
        rated = load_rated(directory / "labels.csv")
        return finetune(features, rated, settings=QUICK, check=False, out=tmp_path / "run")

    write_rated(tmp_path / "original")
    first = finetune_on(tmp_path / "original")
    assert "No step was run" not in caplog.text
    moved = (tmp_path / "original").rename(tmp_path / "moved")
    torch.testing.assert_close(finetune_on(moved).state_dict(), first.state_dict(), rtol=0, atol=0)
    assert "No step was run" in caplog.text
    photo(64, 20).save(moved / "p7_2.png")
    with pytest.raises(shamisa.ShamisaError, match=r"changed since it started: images\."):
        finetune_on(moved)


def test_the_command_writes_an_ordinary_model_from_several_sets(cli, table, tmp_path):
    other = write_rated(tmp_path / "other", first=10)
    start = ["--encoder", "tiny", "--size", "native"]
    status, out, _ = cli("fit", table, other, "--finetune", "--steps", 3, *start, "--out", tmp_path / "m.safetensors")
    assert status == 0 and out.count("held-out SRCC") == out.count("frozen network") == 2
    scorer = shamisa.load(tmp_path / "m.safetensors")
    rated = load_rated(table)
    assert srcc(scorer(rated.paths), rated.scores) > 0.5

    taught = learn(scorer, load_rated(write_rated(tmp_path / "third", first=20))).scorer
    assert "held_out_srcc" in scorer.provenance["rated_sets"][0]
    assert [list(entry) for entry in taught.provenance["rated_sets"]] == [["name", "images", "sample"]] * 2


@pytest.mark.parametrize("options", [["--steps", 3], ["--finetune", "--label-free"]])
def test_options_that_do_not_go_together_are_refused(cli, table, tmp_path, options):
    status, _, err = cli("fit", table, *options, "--out", tmp_path / "m.safetensors")
    assert status == 1 and "--finetune" in err
