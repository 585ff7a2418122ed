import os
import signal
import zlib

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from shamisa import ShamisaError
from shamisa.data import load_rated
from shamisa.distortions import DISTORTIONS
from shamisa.models import Encoder, load_encoder
from shamisa.train import RunFolder, TensorBoard, TrainingInterrupted, Validation, pretrain
from shamisa.train.loop.monitors import CollapseAlarm
from shamisa.train.loop.updates import Updater
from tests.support import as_floats, generator, needs_cuda, photo, tiny_config


def same_weights(first, second):
    return RunFolder(first).encoder.read_bytes() == RunFolder(second).encoder.read_bytes()


def at_step(step, action):
    def monitor(record, encoder):
        if record["step"] == step:
            action(encoder)

    return [monitor]


def crash(encoder):
    raise SystemExit


def test_one_seed_gives_the_same_weights_whatever_the_workers(photos, tmp_path):
    for name, seed, workers in (("a", 0, 1), ("b", 0, 3), ("c", 1, 1)):
        torch.manual_seed(workers)
        pretrain(photos, tmp_path / name, tiny_config(seed=seed), workers=workers, device="cpu")
    assert same_weights(tmp_path / "a", tmp_path / "b")
    assert not next(load_encoder(tmp_path / "a").parameters()).equal(next(load_encoder(tmp_path / "c").parameters()))


@pytest.mark.parametrize("preset", ["cpu", "paper", "slide-cpu"])
@pytest.mark.parametrize("step", [1, 3, 4])
def test_a_run_that_died_resumes_bit_for_bit(photos, tmp_path, preset, step):
    config = tiny_config(preset)
    broken = RunFolder(tmp_path / "broken")
    pretrain(photos, tmp_path / "whole", config, device="cpu")
    with pytest.raises(SystemExit):
        pretrain(photos, broken.folder, config, device="cpu", checkpoint_every=2, monitors=at_step(step, crash))
    # What a kill in the middle of a write leaves behind.
    (broken.folder / ".0123.partial").write_text("half")
    with broken.log.open("a") as log:
        log.write('{"step": ')
    for _ in range(2):
        pretrain(photos, broken.folder, config, device="cpu", resume=True)
        assert same_weights(tmp_path / "whole", broken.folder)
    assert broken.records() == RunFolder(tmp_path / "whole").records()
    assert not list(broken.folder.glob(".*"))


def test_sigterm_saves_and_stops(photos, tmp_path):
    with pytest.raises(TrainingInterrupted, match="after step 3"):
        pretrain(photos, tmp_path, tiny_config(), monitors=at_step(3, lambda _: os.kill(os.getpid(), signal.SIGTERM)))
    seen = []
    pretrain(photos, tmp_path, tiny_config(), resume=True, monitors=[lambda record, _: seen.append(record["step"])])
    assert seen == [4]


def fill_the_disk(monkeypatch):
    def refuse(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", refuse)


@pytest.mark.parametrize("fault", ["disk", "nan"])
def test_a_full_disk_or_a_non_finite_loss_keeps_the_last_good_checkpoint(photos, tmp_path, monkeypatch, fault):
    def strike(encoder):
        if fault == "disk":
            fill_the_disk(monkeypatch)
        else:
            encoder.projector[-1].weight.data.mul_(torch.nan)

    with pytest.raises((OSError, ShamisaError), match=r"No space|not finite at step 4: loss/invariance"):
        pretrain(photos, tmp_path / "a", tiny_config(), device="cpu", checkpoint_every=2, monitors=at_step(3, strike))
    monkeypatch.undo()
    assert RunFolder(tmp_path / "a").checkpoint.exists()
    pretrain(photos, tmp_path / "a", tiny_config(), device="cpu", resume=True)
    pretrain(photos, tmp_path / "b", tiny_config(), device="cpu")
    assert same_weights(tmp_path / "a", tmp_path / "b")


def test_an_earlier_run_is_neither_replaced_nor_resumed_with_other_settings(photos, table, tmp_path):
    pretrain(photos, tmp_path, tiny_config())
    with pytest.raises(ShamisaError, match="overwrite=True"):
        pretrain(photos, tmp_path, tiny_config())
    with pytest.raises(ShamisaError, match=r"graphs\.kappa was 3\.0 and is now 2\.0"):
        pretrain(photos, tmp_path, tiny_config(graphs={"kappa": 2}), resume=True)
    RunFolder(tmp_path).checkpoint.unlink()
    with pytest.raises(ShamisaError, match="photos was"):
        pretrain(table.parent, tmp_path, tiny_config(), resume=True)
    pretrain(photos, tmp_path, tiny_config(steps=1), overwrite=True)
    assert len(RunFolder(tmp_path).records()) == 1


def test_an_overwritten_encoder_stays_until_the_new_run_has_a_checkpoint(photos, tmp_path):
    pretrain(photos, tmp_path, tiny_config())
    for step, stays in ((1, True), (3, False)):
        with pytest.raises(SystemExit):
            pretrain(photos, tmp_path, tiny_config(), overwrite=True, checkpoint_every=2, monitors=at_step(step, crash))
        assert RunFolder(tmp_path).encoder.exists() == stays


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("text", ["my notes", '{"step": 1, "rate": 0.1}', '{"step": 1, "rate": 0.1}\n'])
def test_a_log_that_no_run_wrote_is_kept(photos, tmp_path, resume, text):
    (tmp_path / "log.jsonl").write_text(text)
    with pytest.raises(ShamisaError, match="not a run's log"):
        pretrain(photos, tmp_path, tiny_config(), resume=resume)
    assert (tmp_path / "log.jsonl").read_text() == text


def test_a_second_run_cannot_enter_the_folder_of_one_that_is_under_way(photos, tmp_path):
    def start_another(encoder):
        with pytest.raises(ShamisaError, match="another run is writing"):
            pretrain(photos, tmp_path, tiny_config(seed=1), overwrite=True)

    pretrain(photos, tmp_path, tiny_config(), monitors=at_step(1, start_another))
    assert len(RunFolder(tmp_path).records()) == 4


def test_resuming_with_no_checkpoint_says_so(photos, tmp_path, caplog):
    pretrain(photos, tmp_path, tiny_config(steps=1), resume=True)
    assert "holds no checkpoint" in caplog.text


def test_the_backbone_is_blended_with_its_pretrained_weights(photos, tmp_path):
    def weights_after(keep):
        encoder = pretrain(photos, tmp_path / str(keep), tiny_config(model={"keep_pretrained": keep}), device="cpu")
        return encoder.backbone.parameters()

    pretrained = Encoder("tiny").backbone.parameters()
    for start, end, blended in zip(pretrained, weights_after(0), weights_after(0.25), strict=True):
        torch.testing.assert_close(blended, end.lerp(start, 0.25), atol=1e-7, rtol=0)


def test_the_log_has_terms_weights_diagnostics_and_validation(photos, table, tmp_path):
    monitors = [Validation(load_rated(table), every=3, steps=4), TensorBoard(tmp_path / "events")]
    pretrain(photos, tmp_path, tiny_config(), monitors=monitors)
    records = RunFolder(tmp_path).records()
    assert {
        "loss/invariance",
        "loss/transport",
        "weight/o",
        "prototypes_used",
        "h/spread",
        "z/rank",
        "h/scale_distance",
    } <= set(records[0])
    assert records[0]["weight/o"] != records[-1]["weight/o"]
    events = EventAccumulator(str(tmp_path / "events")).Reload()
    assert [event.step for event in events.Scalars("validation/srcc")] == [3, 4]


def test_a_short_run_teaches_the_encoder_to_tell_damage_to_other_photos_apart(photos, tmp_path):
    engine = {"distortions": ["lens_blur", "jitter", "oversharpen"], "longest": 1, "compositions": 4, "uniform": True}
    config = tiny_config(
        steps=80, data={"items": 1, "photos": 6}, engine=engine, model={"keep_pretrained": 0}, optimizer={"rate": 0.02}
    )
    unseen = torch.cat([as_floats(photo(32, number)) for number in range(8, 24)])
    images = torch.stack([DISTORTIONS[name](unseen, 0.7, generator()) for name in config.engine.distortions])

    def share_of_variance_from_the_damage(encoder):
        h = encoder.eval()(images.flatten(0, 1)).unflatten(0, (3, -1))
        return h.mean(1).var(0, correction=0).sum() / h.var((0, 1), correction=0).sum()

    before = share_of_variance_from_the_damage(Encoder("tiny"))
    after = share_of_variance_from_the_damage(pretrain(photos, tmp_path, config, device="cpu"))
    assert after > 3 * before


class Noise(torch.nn.Linear):
    def forward(self, images, rows):
        return self.bias.sum() * 0 + torch.rand(())


def test_a_seed_that_is_text_draws_the_same_in_every_process():
    def drawn(seed):
        objective = Noise(1, 1)
        return Updater(objective, torch.optim.SGD(objective.parameters()), seed=seed)(torch.ones(1), None, 0).read()

    # Python salts the hash of a text in each process, so only a salt-free number can give this value.
    assert drawn("trial") == drawn(zlib.crc32(b'"trial"')) != drawn("another")


def test_collapse_is_reported_once(caplog):
    alarm = CollapseAlarm()
    for step, spread in enumerate([0.03, 0.025, 0.005, 0.001]):
        alarm({"step": step, "h/spread": spread, "h/rank": 9, "z/spread": 1, "z/rank": 9}, None)
    assert [record.getMessage()[:39] for record in caplog.records] == ["The features h are collapsing at step 2"]


@needs_cuda
@pytest.mark.parametrize("compiled", [False, True])
def test_training_on_a_gpu_moves_the_weights(photos, tmp_path, compiled):
    encoder = pretrain(photos, tmp_path, tiny_config(), device="cuda", compiled=compiled)
    assert not next(encoder.parameters()).cpu().equal(next(Encoder("tiny").parameters()))
