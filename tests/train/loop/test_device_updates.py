"""Updates that the device decides on: fused optimizers, deferred records and float16."""

import contextlib

import pytest
import torch

from shamisa import ShamisaError
from shamisa.train import PRESETS, RunFolder, build_batches, build_objective, build_optimizer, pretrain, run
from shamisa.train.loop import fused_optimizers, updates
from shamisa.train.loop.updates import Updater
from tests.support import needs_cuda, normal, on_each_device, tiny_config

OPTIMIZERS = {
    "sgd": lambda parameters, **options: torch.optim.SGD(parameters, lr=0.1, momentum=0.9, **options),
    "adamw": lambda parameters, **options: torch.optim.AdamW(parameters, lr=0.1, **options),
}
each_optimizer = pytest.mark.parametrize("build", OPTIMIZERS.values(), ids=OPTIMIZERS)


class ScaledLoss(torch.nn.Module):
    """The loss is the mean output of a convolution, times the scalar that is passed as `rows`."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(normal(0, 4, 3, 3, 3).to(memory_format=torch.channels_last))

    def forward(self, images, rows):
        return torch.nn.functional.conv2d(images, self.weight).float().mean() * rows.mean()


def make_batch(factor, device):
    return torch.ones(2, 3, 3, 3, device=device), torch.full((2,), factor, device=device)


@pytest.fixture
def fuse_on_any_device(monkeypatch):
    """torch has fused optimizers on the CPU too."""
    monkeypatch.setattr(fused_optimizers, "_can_fuse_group", lambda group: group["foreach"] is None)


@pytest.fixture
def float16(monkeypatch):
    monkeypatch.setattr(updates, "needs_loss_scaling", lambda device: True)
    monkeypatch.setattr(updates, "mixed_precision", lambda device, **_: torch.autocast(device.type, torch.float16))


@on_each_device
@each_optimizer
def test_non_finite_step_blocks_later_updates(fuse_on_any_device, build, device):
    objective = ScaledLoss().to(device)
    update = Updater(objective, build(objective.parameters()))
    update(*make_batch(1.0, device), 0).read()
    expected = objective.weight.clone()
    failed_record = update(*make_batch(torch.nan, device), 1)
    update(*make_batch(1.0, device), 2)
    assert objective.weight.equal(expected)
    with pytest.raises(ShamisaError, match="not finite at step 2: loss/total"):
        failed_record.read()


@on_each_device
@each_optimizer
def test_resumed_fused_run_matches_unfused_run(fuse_on_any_device, build, device, tmp_path):
    def stop_at_step_3(record, encoder):
        if record["step"] == 3:
            raise InterruptedError

    def train(name, monitors=(), **optimizer_options):
        objective = ScaledLoss()
        optimizer = build(objective.parameters(), **optimizer_options)
        options = {"device": device, "monitors": monitors, "checkpoint_every": 2, "resume": True}
        run(
            objective,
            lambda step: make_batch(step + 1.0, "cpu"),
            tmp_path / name,
            steps=4,
            optimizer=optimizer,
            **options,
        )
        return objective.weight

    with pytest.raises(InterruptedError):
        train("fused", [stop_at_step_3])
    torch.testing.assert_close(train("fused"), train("unfused", foreach=False))


@on_each_device
@each_optimizer
@pytest.mark.parametrize("foreach", [None, False], ids=["fused", "unfused"])
def test_float16_overflow_skips_one_step(fuse_on_any_device, float16, build, foreach, device):
    objective, reference = ScaledLoss().to(device), ScaledLoss().to(device)
    update = Updater(objective, build(objective.parameters(), foreach=foreach))
    records = [update(*make_batch(factor, device), step).read() for step, factor in enumerate([1e4, 1.0])]
    assert [(record["overflow"], record["loss_scale"]) for record in records] == [(1, 1024), (0, 512)]

    reference(*make_batch(1.0, device)).backward()
    assert records[1]["gradient_norm"] == pytest.approx(reference.weight.grad.norm().item(), rel=1e-3)
    build(reference.parameters()).step()
    torch.testing.assert_close(objective.weight, reference.weight, atol=1e-4, rtol=0)


def test_float16_raises_when_unscaled_gradient_overflows(float16):
    objective = ScaledLoss()
    update = Updater(objective, OPTIMIZERS["sgd"](objective.parameters()))
    with pytest.raises(ShamisaError, match="not finite at step 11: gradient_norm"):
        for step in range(20):
            update(*make_batch(1e9, "cpu"), step)


@needs_cuda
def test_gpu_without_bfloat16_trains_in_float16(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation)
    objective = build_objective(tiny_config())
    dtypes = []
    objective.encoder.backbone.register_forward_hook(lambda module, inputs, output: dtypes.append(output.dtype))
    optimizer = build_optimizer(tiny_config(), objective)
    run(objective, build_batches(tiny_config(), photos), tmp_path, steps=12, optimizer=optimizer, device="cuda")
    assert set(dtypes) == {torch.float16}
    assert not all(record["overflow"] for record in RunFolder(tmp_path).records())


@needs_cuda
@pytest.mark.parametrize("preset", PRESETS)
def test_gpu_step_does_not_synchronize(photos, preset):
    config = tiny_config(preset)
    objective = build_objective(config).cuda()
    update = Updater(objective, build_optimizer(config, objective))
    batches = build_batches(config, photos)
    crops = batches.crop(0, pinned=True)
    update(*batches.distort(crops, torch.device("cuda")), 0).read()
    torch.cuda.set_sync_debug_mode("error")
    try:
        record = update(*batches.distort(crops, torch.device("cuda")), 1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert record.read()["gradient_norm"] > 0


@needs_cuda
@pytest.mark.parametrize("preset", ["paper", "slide-gpu"])
def test_prefetched_batches_survive_a_slow_consumer(photos, preset):
    batches = build_batches(tiny_config(preset), photos)
    device = torch.device("cuda")
    copies = []
    with contextlib.closing(batches.stream(range(8), device=device, workers=2)) as stream:
        for images, _ in stream:
            torch.cuda._sleep(10**8)
            copies.append(images.clone())
    for step, images in enumerate(copies):
        assert images.equal(batches.distort(batches.crop(step), device).images)


@on_each_device
def test_monitor_sees_the_weights_of_the_steps_it_requests(photos, tmp_path, device):
    class Monitor:
        def __init__(self):
            self.pass_counts = {}

        def needs_encoder(self, step):
            return step == 2

        def __call__(self, record, encoder):
            self.pass_counts[record["step"]] = int(encoder.projector[1].num_batches_tracked)

    monitor = Monitor()
    pretrain(photos, tmp_path, tiny_config(), device=device, monitors=[monitor])
    assert monitor.pass_counts == ({1: 2, 2: 2, 3: 4, 4: 4} if device == "cuda" else {1: 1, 2: 2, 3: 3, 4: 4})
    assert [record["step"] for record in RunFolder(tmp_path).records()] == [1, 2, 3, 4]
