import attrs
import pytest
import torch
from torch.overrides import TorchFunctionMode

from shamisa import ShamisaError
from shamisa.models import Encoder
from shamisa.train import PRESETS, build_objective, build_optimizer, build_schedule, override, read_settings
from shamisa.train.loop import updates
from shamisa.train.loop.memory import checkpoint_activations, fit_in_memory
from tests.support import ROOT, first_batch, on_each_device, tiny_config

ABLATIONS = read_settings(ROOT / "examples" / "ablations.toml")
CONFIGS = {name: tiny_config(name) for name in PRESETS} | {
    "adjacency": tiny_config(graphs={"merger": "adjacency", "factors": {"same_type": 1}}),
    "local graph": tiny_config("slide-cpu", **read_settings(ROOT / "examples" / "local_graph.toml")),
    **{name: tiny_config("paper", **changes) for name, changes in ABLATIONS.items()},
}


def updater(config, **parts):
    objective = build_objective(config, **parts)
    return updates.Updater(objective, build_optimizer(config, objective))


@on_each_device
@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_every_trainable_parameter_gets_a_finite_gradient(photos, config, device):
    objective = build_objective(config).to(device)
    objective(*first_batch(photos, config, device)).total.backward()
    trainable = {name: parameter.grad for name, parameter in objective.named_parameters() if parameter.requires_grad}
    assert [name for name, gradient in trainable.items() if gradient is None or not gradient.isfinite().all()] == []


@pytest.mark.parametrize(("preset", "as_released"), [("paper", True), ("cpu", False)])
def test_the_paper_preset_has_the_releases_gradient_paths_and_the_cpu_preset_the_described_ones(
    photos, preset, as_released
):
    relations = build_objective(CONFIGS[preset]).relations
    _, rows = first_batch(photos, CONFIGS[preset])
    graphs = relations.relation_graphs(torch.rand(len(rows), 16, requires_grad=True), rows)
    assert graphs["k"].requires_grad == graphs["o"].requires_grad == as_released
    assert {parameter.requires_grad for parameter in relations.merger.parameters()} == {not as_released}


def test_the_paper_preset_is_the_released_configuration():
    paper = PRESETS["paper"]
    assert paper.batch_size == 252
    assert paper.data.crop == 224
    assert paper.steps == 70_000
    assert paper.model.backbone == "resnet50.tv_in1k"
    assert paper.graphs.factors.used() == {
        "rd": 0.8039,
        "dd": 0.1790,
        "rr": 0.5766,
        "s": 0.6011,
        "k": 0.2087,
        "o": 0.3670,
    }
    assert attrs.astuple(paper.transport) == (32, 0.1, 0.05, 6, 8, False)
    rates = [paper.optimizer.rate * build_schedule(paper)(step) for step in (0, 35_000, 70_000)]
    assert rates == pytest.approx([1.5e-3, (1.5e-3 + 1e-6) / 2, 1e-6])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"graphs": {"detatch": True}}, "detatch"),
        ({"graphs": {"detach": "false"}}, "graphs.detach"),
        ({"steps": 2.5}, "steps"),
        ({"data": {"items": 0}}, "items"),
        ({"data": 3}, "data"),
        ({"model": {"backbone": 3}}, "model.backbone"),
        ({"graphs": {"merger": "fixd"}}, "graphs.merger"),
        ({"graphs": {"merger": print}}, "graphs.merger"),
        ({"engine": {"distortions": "jpeg"}}, "not a list"),
        ({"local": {"area": [0.5]}}, "local.area"),
        ({"method": "slide"}, "local.enabled"),
        ({"engine": {"distortions": ["jpg"]}}, "did you mean jpeg"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, message):
    with pytest.raises(ShamisaError, match=message):
        override(PRESETS["cpu"], settings)


class HostReads(TorchFunctionMode):
    """Counts the calls that would wait for a GPU."""

    NAMES = frozenset(
        {
            "item",
            "tolist",
            "numpy",
            "cpu",
            "__bool__",
            "__float__",
            "__int__",
            "__index__",
            "nonzero",
            "unique",
            "masked_select",
        }
    )

    def __init__(self, *, on_host):
        self.count = 0
        self.on_host = set(map(id, on_host))

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in self.NAMES and id(args[0]) not in self.on_host:
            self.count += 1
        if function.__name__ == "__getitem__":
            index = args[1] if isinstance(args[1], tuple) else args[1:]
            if any(isinstance(part, torch.Tensor) and part.dtype == torch.bool for part in index):
                self.count += 1
        return function(*args, **(kwargs or {}))


def counting_reads(optimizer):
    # AdamW keeps its step counters on the host, whatever the device.
    return HostReads(on_host=[state.get("step") for state in optimizer.state.values()])


@pytest.mark.parametrize("preset", PRESETS)
def test_unfused_step_reads_the_device_once(photos, preset):
    update = updater(CONFIGS[preset])
    batch = first_batch(photos, CONFIGS[preset])
    update(*batch, 0)
    with counting_reads(update.optimizer) as reads:
        update(*batch, 1)
    assert reads.count == 1


def test_a_weight_that_turns_negative_is_refused_within_those_reads_and_before_any_update(photos):
    weights = iter([1.0, 1.0, -1.0])
    update = updater(CONFIGS["cpu"], graphs={"mine": lambda h, rows: h.new_full((len(h), len(h)), next(weights))})
    batch = first_batch(photos, CONFIGS["cpu"])
    update(*batch, 0)
    update(*batch, 1)
    before = [parameter.clone() for parameter in update.objective.parameters()]
    with counting_reads(update.optimizer) as reads, pytest.raises(ShamisaError, match=r"'mine' has a weight that"):
        update(*batch, 2)
    assert reads.count == 1
    assert all(map(torch.equal, before, update.objective.parameters()))


@pytest.mark.parametrize("preset", ["paper", "slide-gpu"])
def test_making_a_batch_never_reads_the_device(photos, preset):
    assert first_batch(photos, CONFIGS[preset], "meta")[0].is_meta


def test_the_momentum_encoder_follows_the_trained_one(photos):
    config = CONFIGS["slide-cpu"]
    update = updater(config)
    objective = update.objective
    before = next(objective.encoder.parameters()).clone()
    update(*first_batch(photos, config), 0)
    expected = before.lerp(next(objective.encoder.parameters()), 1 - config.slide.momentum)
    assert next(objective.momentum_encoder.parameters()).equal(expected) and not expected.equal(before)


def test_activation_checkpointing_changes_no_weight(photos, monkeypatch):
    def always_checkpoint(encoders, images, **memory):
        checkpoint_activations(encoders[0])
        return True

    plain = updater(CONFIGS["paper"])
    recomputing = updater(CONFIGS["paper"])
    batch = first_batch(photos, CONFIGS["paper"])
    plain(*batch, 0)
    monkeypatch.setattr(updates, "fit_in_memory", always_checkpoint)
    recomputing(*batch, 0)
    torch.testing.assert_close(recomputing.objective.state_dict(), plain.objective.state_dict(), atol=0, rtol=0)


def test_the_paper_step_is_checkpointed_or_refused_where_it_would_not_fit():
    def recomputes(gigabytes):
        images = torch.empty(252, 3, 224, 224, device="meta")
        return fit_in_memory(
            [Encoder("resnet50", pretrained=False)], images, state=10**9 // 2, available=gigabytes * 10**9
        )

    assert not recomputes(40) and recomputes(16)
    with pytest.raises(ShamisaError, match="GB"):
        recomputes(4)
