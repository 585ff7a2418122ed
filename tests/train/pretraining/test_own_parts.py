"""An object that is passed in is used as it is, or refused with the reason."""

import pickle
import re

import attrs
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from shamisa import ShamisaError
from shamisa.distortions import Composer, Distortion, LocalComposer
from shamisa.graphs import FixedMerger, HypernetworkMerger, Merged
from shamisa.losses import GraphVICReg
from shamisa.models import Encoder, load_encoder
from shamisa.train import RelationalLoss, RunFolder, build_batches, build_objective, override, pretrain, row_graphs, run
from tests.support import as_floats, first_batch, tiny_config


class Graph(nn.Module):
    def __init__(self):
        super().__init__()
        self.sharpness = nn.Parameter(torch.ones(()))

    def forward(self, h, rows):
        return torch.exp(-self.sharpness * (rows.severity[:, None] - rows.severity).abs())


class Pooling(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(7, 5)

    def forward(self, stages):
        return self.mix(stages[-1].amax((2, 3)))


def size(h, z, rows):
    return z.square().mean()


def train(objective, batches, out, steps=3, **options):
    run(objective, batches, out, steps=steps, optimizer=torch.optim.AdamW(objective.parameters()), **options)
    return RunFolder(out).records()


def test_every_part_of_ones_own_is_trained_and_logged(photos, tmp_path, caplog):
    config = tiny_config()
    parts = nn.ModuleList([nn.Conv2d(3, 7, 3), Pooling(), Graph(), HypernetworkMerger(graphs=7)])
    backbone, pooling, graph, merger = parts
    before = [parameter.clone() for parameter in parts.parameters()]
    objective = build_objective(
        config, encoder=Encoder(backbone, pooling=pooling), graphs={"mine": graph}, terms={"mine": size}, merger=merger
    )
    records = train(objective, build_batches(config, photos), tmp_path)
    assert {"weight/mine", "weight/k", "loss/mine", "loss/merger"} <= set(records[0])
    # More than weight decay alone would do.
    assert min((now - then).abs().max() for now, then in zip(parts.parameters(), before, strict=True)) > 1e-4
    assert RunFolder(tmp_path).checkpoint_weights("encoder.backbone")["weight"].equal(backbone.weight)
    assert "register_backbone" in caplog.text


def test_a_built_in_graph_is_a_function_of_h_and_rows_like_any_other(photos):
    nothing = {"factors": dict.fromkeys(["rd", "dd", "rr", "s", "k", "o"], 0)}
    by_name = build_objective(override(tiny_config(graphs=nothing), {"graphs": {"factors": {"s": 1}}}))
    as_object = build_objective(tiny_config(graphs=nothing), graphs={"mine": row_graphs.same_level})
    batch = first_batch(photos, tiny_config())
    assert by_name(*batch).total == as_object(*batch).total


def test_a_merger_may_be_a_function_that_gives_one_graph(photos):
    loss = build_objective(tiny_config(), merger=lambda graphs: 0 * graphs[0])(*first_batch(photos, tiny_config()))
    assert loss.terms["invariance"] == 0


class Doubled(GraphVICReg):
    def __call__(self, z, graph, **options):
        return super().__call__(z, graph, **options).plus("extra", z.new_tensor(2.0), weight=1)


def test_objects_in_a_configuration_survive_later_changes(photos):
    merger = FixedMerger(weights=[1, 0, 0, 0, 0, 0])
    backbone = nn.Conv2d(3, 4, 3)
    blackout = Distortion("blackout", "mine", lambda images, parameter, generator: 0 * images)
    config = tiny_config(
        loss=Doubled(), graphs={"merger": merger}, model={"backbone": backbone}, engine={"distortions": [blackout]}
    )
    config = override(config, {"loss": {"variance": 1}, "graphs": {"kappa": 1}, "model": {"projector_hidden": 4}})
    objective = build_objective(config)
    images, rows = first_batch(photos, config)
    assert objective.encoder.backbone is backbone and objective.relations.merger is merger
    assert not images[~rows.clean].any()
    assert objective(images, rows).terms["extra"] == 2


@pytest.mark.parametrize("preset", ["cpu", "paper"])
def test_the_learnable_adjacency_learns_under_any_preset_and_its_penalty_counts(photos, preset):
    config = tiny_config(preset, graphs={"merger": "adjacency"})
    objective = build_objective(config)
    loss = objective(*first_batch(photos, config))
    loss.total.backward()
    assert objective.relations.merger.offsets.grad.any() and loss.weights["merger"] > 0


@pytest.mark.parametrize(
    ("preset", "parts", "message"),
    [
        ("cpu", {"encoder": nn.Conv2d(3, 3, 1)}, "wrap a module"),
        ("cpu", {"graphs": [row_graphs.same_type]}, "by name"),
        ("cpu", {"graphs": {"k": row_graphs.same_type}}, "a graph named 'k'"),
        ("cpu", {"graphs": {"mine": lambda h, rows: h}}, "'mine' must be a tensor of 40 x 40"),
        ("cpu", {"graphs": {"mine": lambda h, rows: torch.eye(40).numpy()}}, "torch tensor .* not .*numpy.ndarray"),
        ("cpu", {"terms": {"mine": lambda h, z, rows: z}}, "'mine' must be a scalar"),
        ("cpu", {"terms": {"variance": size}}, "already has a term"),
        ("cpu", {"merger": FixedMerger(weights=[1, 1])}, "built for 2 graphs, and is given 6"),
        ("cpu", {"graphs": {"mine": lambda h, rows: -torch.eye(40)}}, "'mine' has a weight that is negative"),
        ("cpu", {"graphs": {"mine": lambda h, rows: torch.eye(40) * torch.nan}}, "'mine' has a weight that"),
        ("cpu", {"graphs": {"mine": lambda h, rows: torch.full((40, 40), torch.inf)}}, "'mine' has a weight that"),
        ("cpu", {"merger": FixedMerger(weights=[1, -9, 1, 1, 1, 1])}, "merger's graph has a weight that is negative"),
        ("cpu", {"merger": lambda graphs: graphs[0] * torch.nan}, "merger's graph has a weight that"),
        ("cpu", {"merger": lambda graphs: graphs[0][0]}, "merger's graph must be a tensor of 40 x 40"),
        ("cpu", {"merger": lambda graphs: Merged(graphs[0], torch.ones(1), torch.ones(()))}, "1 weights for 6 graphs"),
        ("slide-cpu", {"graphs": {"mine": row_graphs.same_type}}, "no graphs"),
    ],
)
def test_a_part_that_cannot_be_used_is_refused(photos, preset, parts, message):
    with pytest.raises(ShamisaError, match=message):
        build_objective(tiny_config(preset), **parts)(*first_batch(photos, tiny_config(preset)))


@pytest.mark.parametrize("objects", [{"loss": Doubled()}, {"graphs": {"merger": FixedMerger(weights=[1])}}])
def test_the_slide_method_refuses_objects_in_its_settings_that_it_would_not_use(objects):
    with pytest.raises(ShamisaError, match="no graphs, merger or graph loss"):
        build_objective(tiny_config("slide-cpu", **objects))


def test_a_misspelt_merger_is_refused():
    with pytest.raises(ShamisaError, match="did you mean fixed"):
        RelationalLoss(tiny_config(), width=4, merger="fixd")


def test_a_graph_may_be_boolean(photos):
    batch = first_batch(photos, tiny_config())
    as_bool = build_objective(tiny_config(), graphs={"mine": lambda h, rows: row_graphs.same_type(h, rows) > 0})
    as_float = build_objective(tiny_config(), graphs={"mine": row_graphs.same_type})
    assert as_bool(*batch).total == as_float(*batch).total


def test_features_that_diverge_are_not_blamed_on_a_graph(photos, tmp_path):
    objective = build_objective(tiny_config())
    nn.init.constant_(objective.encoder.backbone[0][0].weight, torch.nan)
    with pytest.raises(ShamisaError, match="not finite at step 1"):
        train(objective, build_batches(tiny_config(), photos), tmp_path)


def test_an_encoders_width_follows_a_new_pooling():
    encoder = Encoder(nn.Conv2d(3, 7, 3))
    assert encoder.width == 7
    encoder.pooling = Pooling()
    assert encoder.width == 5


def test_a_folder_its_paths_and_datasets_of_its_images_give_the_same_batches(photos):
    paths = sorted(photos.iterdir())
    pictures = [Image.open(path).copy() for path in paths]
    labelled = TensorDataset(torch.cat([as_floats(picture) for picture in pictures]), torch.arange(6))
    for form in (paths, list(map(str, paths)), photos.glob("*.png"), pictures, labelled):
        assert first_batch(form, tiny_config())[0].equal(first_batch(photos, tiny_config())[0])


@pytest.mark.parametrize(("composer", "count"), [(Composer(compositions=1, levels=5), 48), (LocalComposer(), 8)])
def test_batches_follow_the_composer_given(photos, tmp_path, composer, count):
    config = tiny_config(graphs={"factors": {"same_type": 1}})
    objective = build_objective(config, terms={"rows": lambda h, z, rows: h.new_tensor(len(rows))})
    records = train(objective, build_batches(config, photos, composer), tmp_path, steps=1)
    assert records[0]["loss/rows"] == count


class Regression(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Flatten(), nn.Dropout(0.1), nn.Linear(12, 1))
        nn.init.zeros_(self[2].weight)
        nn.init.zeros_(self[2].bias)

    def forward(self, images, rows):
        return (super().forward(images)[:, 0] - rows).square().mean()


def brightness(step):
    images = torch.rand(16, 3, 2, 2, generator=torch.Generator().manual_seed(step))
    return images, images.mean((1, 2, 3))


def test_any_module_trains_on_any_function_of_the_step_and_resumes(tmp_path):
    def crash(record, _):
        assert record["step"] < 25, "crashed"

    whole = Regression()
    resumed = Regression()
    records = train(whole, brightness, tmp_path / "whole", steps=40)
    assert records[-1]["loss/total"] < records[0]["loss/total"] / 2
    with pytest.raises(AssertionError, match="crashed"):
        train(Regression(), brightness, tmp_path / "broken", steps=40, checkpoint_every=10, monitors=[crash])
    assert train(resumed, brightness, tmp_path / "broken", steps=40, resume=True) == records
    assert resumed[2].weight.equal(whole[2].weight)


def test_what_the_loop_cannot_train_or_resume_is_refused(photos, tmp_path):
    with pytest.raises(ShamisaError, match="DataLoader cannot be resumed"):
        train(Regression(), DataLoader([1]), tmp_path)
    with pytest.raises(ShamisaError, match="parameters that the objective lacks"):
        run(Regression(), brightness, tmp_path, steps=1, optimizer=torch.optim.SGD(Regression().parameters()))
    with pytest.raises(ShamisaError, match="a Loss or a scalar"):
        train(nn.Bilinear(2, 2, 1), lambda step: (torch.ones(3, 2), torch.ones(3, 2)), tmp_path)
    config = tiny_config()
    train(build_objective(config), build_batches(config, photos), tmp_path)
    with pytest.raises(ShamisaError, match=re.escape("own.terms was None and is now ['mine']")):
        train(build_objective(config, terms={"mine": size}), build_batches(config, photos), tmp_path, resume=True)


def test_a_run_goes_on_from_a_trained_encoder_and_blends_back_to_it(photos, tmp_path):
    def go_on(keep):
        config = tiny_config(steps=1, model={"keep_pretrained": keep})
        return pretrain(photos, tmp_path / str(keep), config, encoder=load_encoder("default"))

    start = load_encoder("default").backbone.conv_stem.weight
    free = go_on(keep=0)
    held = go_on(keep=1)
    assert 0 < (free.backbone.conv_stem.weight - start).abs().max() < 1e-3
    assert held.backbone.conv_stem.weight.equal(start)
    with pytest.raises(ShamisaError, match=r"own\.encoder"):
        pretrain(photos, tmp_path / "0", tiny_config(steps=1, model={"keep_pretrained": 0}), resume=True)


@pytest.mark.parametrize("preset", ["cpu", "paper", "slide-cpu"])
def test_objectives_and_batches_pickle(photos, preset):
    config = attrs.evolve(tiny_config(preset), seed=3)
    parts = (config, build_objective(config, terms={"mine": size}), build_batches(config, photos))
    copies = pickle.loads(pickle.dumps(parts))

    def first_loss(config, objective, batches):
        return objective(*next(batches.stream([0], device=torch.device("cpu"), workers=1))).total

    assert first_loss(*copies) == first_loss(*parts)
