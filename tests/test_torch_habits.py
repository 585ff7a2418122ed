"""Blocks behave as torch users expect."""

import copy
import io
import pickle

import attrs
import pytest
import torch

import shamisa
from shamisa import distortions, graphs, losses, models
from shamisa.eval import Extractor, FiveCropFeatures
from shamisa.train import PRESETS, RunningSums
from tests.support import as_floats, normal, photo

BLOCKS = {
    "distortions": distortions.DISTORTIONS.values,
    "changed distortion": lambda: attrs.evolve(distortions.DISTORTIONS["jpeg"], levels=(90, 1)),
    "composer": distortions.Composer,
    "local composer": distortions.LocalComposer,
    "plan": lambda: distortions.Composer().draw(items=1, seed=0),
    "local plan": lambda: distortions.LocalComposer().draw(images=4, seed=0),
    "loss": losses.GraphVICReg,
    "presets": PRESETS.values,
}
MODULES = {
    "transform": distortions.RandomDamage,
    "prototypes": lambda: graphs.Prototypes(width=4),
    "hypernetwork": lambda: graphs.HypernetworkMerger(graphs=2),
    "adjacency": lambda: graphs.LearnableAdjacency(rows=2),
    "projector": lambda: models.Projector(inputs=4, hidden=4),
    "timm encoder": lambda: models.Encoder("test_resnet", pretrained=False),
    "paper features": lambda: FiveCropFeatures(models.Encoder("tiny")),
    "scorer": shamisa.load,
}


@pytest.mark.parametrize("build", BLOCKS.values(), ids=BLOCKS)
def test_a_frozen_block_pickles_to_its_equal(build):
    assert pickle.loads(pickle.dumps(build())) == build()


@pytest.mark.parametrize("build", MODULES.values(), ids=MODULES)
def test_a_module_goes_through_torch_save_whole(build):
    torch.save(module := build(), stream := io.BytesIO())
    loaded = torch.load(io.BytesIO(stream.getvalue()), weights_only=False)
    assert repr(loaded) == repr(module)
    torch.testing.assert_close(loaded.state_dict(), module.state_dict(), atol=0, rtol=0)


def test_an_extractor_and_running_sums_pickle(photos):
    parts = Extractor(models.build_features("tiny")), RunningSums.blank(3)
    extractor, sums = pickle.loads(pickle.dumps(parts))
    assert extractor(str(photos / "0.png")).equal(parts[0]([photos / "0.png"])) and sums.gram.equal(parts[1].gram)


def batch(count):
    return torch.cat([as_floats(photo(96, number)) for number in range(count)])


@pytest.mark.parametrize(
    ("dtype", "tolerance", "for_maps"),
    [(torch.bfloat16, 1, 1), (torch.float16, 0.15, 0.15), (torch.float64, 0.01, 0.01)],
)
def test_the_scorer_follows_a_change_of_precision(scorer, dtype, tolerance, for_maps):
    converted = copy.deepcopy(scorer).to(dtype)
    expected = scorer(photo()).item()
    assert converted([photo(), batch(1).to(dtype)]).tolist() == pytest.approx([expected] * 2, abs=tolerance)
    maps = [shamisa.quality_map(each, photo()).mean().item() for each in (scorer, converted)]
    assert maps[1] == pytest.approx(maps[0], abs=for_maps)


def test_the_scorer_exports_with_a_batch_of_any_size(scorer):
    program = torch.export.export(scorer, (batch(2),), dynamic_shapes=({0: torch.export.Dim("batch")},)).module()
    for count in (1, 3):
        torch.testing.assert_close(program(batch(count)), scorer(batch(count)), atol=0.01, rtol=0)


KINDS = torch.arange(8) % 2
RATIOS = torch.ones(8)
LOSSES = {
    "graph VICReg": lambda z: losses.GraphVICReg()(z, graphs.nearest_neighbour_graph(z, neighbours=2)).total,
    "VICReg": lambda z: losses.vicreg(z[:4], z[4:]).total,
    "covariance": losses.covariance_penalty,
    "transport": lambda z: losses.transport_alignment(
        z.log_softmax(1), z.softmax(1), graphs.transport_graph(z.log_softmax(1))
    ),
    "contrast": lambda z: losses.bounded_contrast(
        z, z, query_kind=KINDS, key_kind=KINDS, query_ratio=RATIOS, key_ratio=RATIOS
    ),
    "fidelity": lambda z: losses.fidelity(losses.thurstone_probability(z), RATIOS[:, None] / 2),
}


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_a_loss_has_the_same_gradient_under_torch_func(loss):
    batches = normal(0, 2, 8, 5)
    expected = torch.stack([torch.autograd.grad(loss(z.requires_grad_()), z)[0] for z in map(torch.clone, batches)])
    torch.testing.assert_close(torch.func.grad(loss)(batches[0]), expected[0], atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(torch.func.vmap(torch.func.grad(loss))(batches), expected, atol=1e-4, rtol=1e-4)
