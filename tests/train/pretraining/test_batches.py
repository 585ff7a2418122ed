"""Training's batches are the engine's, and an objective refuses those that it cannot learn from."""

import pytest
import torch

from shamisa import ShamisaError
from shamisa.distortions import Composer, LocalComposer, Plan, apply_local_plan, apply_plan
from shamisa.graphs import FixedMerger
from shamisa.losses import GraphVICReg
from shamisa.train import BatchSource, Relations, build_batches, build_objective, pretrain, row_graphs, run
from tests.support import TINY_TOML, first_batch, generator, tiny_config

EMPTY_GRAPHS = r"every metadata graph \(rd, dd, rr, s\) is empty.*graphs\.factors\.local"


def first_of(batches):
    return next(batches.stream([0], device=torch.device("cpu"), workers=1))


def assert_joined(shares, whole):
    assert torch.cat([share.images for share in shares]).equal(whole.images)
    for name, column in whole.rows.columns().items():
        assert torch.cat([getattr(share.rows, name) for share in shares]).equal(column), name


def test_a_training_batch_is_what_apply_plan_makes_of_its_views(photos):
    batches = build_batches(tiny_config(), photos)
    views = batches.photos.views(range(4)).unflatten(0, (2, 4)) / 255
    assert isinstance(batches, BatchSource)
    assert_joined([first_of(batches)], apply_plan(batches.composer.draw(items=2, seed=0), views))


@pytest.mark.parametrize("preset", ["cpu", "slide-cpu"])
def test_training_batches_are_channels_last(photos, preset):
    images, _ = first_batch(photos, tiny_config(preset))
    assert images.is_contiguous(memory_format=torch.channels_last)


def test_shares_of_a_plan_join_to_its_batch():
    plan = Composer(compositions=3, levels=2).draw(items=2, seed=0)
    views = torch.rand(2, 2, 3, 16, 16, generator=generator())
    shares = [
        apply_plan(plan, views[:1], share=slice(0, 2)),
        apply_plan(plan, views, share=slice(2, 4), channels_last=True),
        apply_plan(plan, views[1:], share=slice(4, None)),
    ]
    assert_joined(shares, apply_plan(plan, views))


def test_shares_of_a_local_plan_join_to_its_batch():
    plan = LocalComposer(distortions=["white_noise", "jitter", "darken"], per_kind=3).draw(images=12, seed=0)
    clean = torch.rand(12, 3, 16, 16, generator=generator())
    shares = [
        apply_local_plan(plan, clean[:4], parts=3, share=slice(0, 1)),
        apply_local_plan(plan, clean[4:], parts=3, share=slice(1, 3)),
    ]
    assert_joined(shares, apply_local_plan(plan, clean, parts=3))


def test_an_item_without_compositions_gives_its_clean_views():
    views = torch.rand(1, 2, 3, 4, 4)
    assert apply_plan(Plan(((),), ()), views).images.equal(views[0])


def test_a_share_or_a_cut_that_cannot_be_made_is_refused():
    for share in (slice(1, 1), slice(0, 4, 2)):
        with pytest.raises(ShamisaError, match="consecutive parts"):
            apply_plan(Composer().draw(items=1, seed=0), torch.rand(1, 2, 3, 16, 16), share=share)
    with pytest.raises(ShamisaError, match="equal parts"):
        apply_local_plan(LocalComposer().draw(images=4, seed=0), torch.rand(4, 3, 16, 16), parts=3)


def test_severities_that_a_distortion_would_clamp_are_refused(photos):
    with pytest.raises(ShamisaError, match="range of severities"):
        build_batches(tiny_config("slide-cpu", local={"severity": [1, 5]}), photos)


def test_local_batches_are_refused_by_graphs_of_compositions_in_any_loop(photos, tmp_path):
    batches = build_batches(tiny_config(), photos, LocalComposer())
    objective = build_objective(tiny_config())
    with pytest.raises(ShamisaError, match=EMPTY_GRAPHS):
        run(objective, batches, tmp_path, steps=1, optimizer=torch.optim.SGD(objective.parameters()), device="cpu")
    images, rows = first_of(batches)
    with pytest.raises(ShamisaError, match=EMPTY_GRAPHS):
        objective(images, rows)
    by_hand = Relations({"mine": row_graphs.same_level}, FixedMerger(weights=[1]), GraphVICReg())
    with pytest.raises(ShamisaError, match=r"\(mine\) is empty"):
        by_hand(torch.eye(8), torch.eye(8), rows)


def test_so_is_local_damage_from_a_file_of_settings_before_anything_is_written(cli, photos, tmp_path):
    (tmp_path / "local.toml").write_text(TINY_TOML + "local.enabled = true")
    result = cli("pretrain", photos, "--out", tmp_path / "run", "--config", tmp_path / "local.toml")
    assert result.status != 0 and "graphs.factors.local" in result.err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("others", "warnings"), [(0, 0), (1, 1)])
def test_local_batches_train_with_the_local_graph_and_other_empty_ones_are_named(
    photos, tmp_path, caplog, others, warnings
):
    factors = dict.fromkeys(["rd", "dd", "rr", "s"], others) | {"local": 1}
    pretrain(photos, tmp_path, tiny_config(steps=1, local={"enabled": True}, graphs={"factors": factors}))
    assert caplog.text.count("leaves these graphs empty: rd, dd, rr, s") == warnings


def test_beside_a_graph_of_ones_own_the_refusal_advises_dropping_the_empty_graphs(photos):
    graphs = {"mine": lambda h, rows: row_graphs.same_type(h, rows)}
    batch = first_of(build_batches(tiny_config(), photos, LocalComposer()))
    with pytest.raises(ShamisaError, match="a graph of your own, setting those four factors to 0 is enough"):
        build_objective(tiny_config(), graphs=graphs)(*batch)
    config = tiny_config(graphs={"factors": dict.fromkeys(["rd", "dd", "rr", "s"], 0)})
    assert build_objective(config, graphs=graphs)(*batch).total.isfinite()


def test_a_lone_graph_that_needs_more_photos_is_refused(photos):
    config = tiny_config(data={"photos": 1}, graphs={"factors": {"rd": 0, "dd": 0, "rr": 0}})
    with pytest.raises(ShamisaError, match=r"\(s\) is empty.*more photos"):
        build_objective(config)(*first_batch(photos, config))


def test_the_slide_method_takes_whole_image_compositions_only_without_exclusion(photos):
    batch = first_of(build_batches(tiny_config("slide-cpu"), photos, Composer(compositions=1, levels=2)))
    with pytest.raises(ShamisaError, match=r"use a LocalComposer, or set slide\.gamma = 1"):
        build_objective(tiny_config("slide-cpu"))(*batch)
    assert build_objective(tiny_config("slide-cpu", slide={"gamma": 1}))(*batch).total > 0


def test_rows_without_a_twin_at_the_other_scale_log_no_distance(photos):
    config = tiny_config(graphs={"factors": {"local": 1}})
    loss = build_objective(config)(*first_of(build_batches(config, photos, LocalComposer())))
    assert loss.measures["h/scale_distance"] == 0
