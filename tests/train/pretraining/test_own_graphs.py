"""What a graph of one's own can see, and how strongly it counts."""

import pytest
import torch
from hypothesis import given

from shamisa import ShamisaError
from shamisa.distortions import Composer, LocalComposer, describe_local_plan, describe_plan
from shamisa.models import Encoder
from shamisa.runtime.signals import TrainingInterrupted
from shamisa.train import build_batches, build_objective, build_optimizer, row_graphs, run
from tests.support import first_batch, seeds, tiny_config


@given(seeds)
def test_a_row_knows_the_severity_of_each_of_its_distortions(seed):
    plan = Composer(compositions=2, levels=3).draw(items=2, seed=seed)
    compositions = [composition for item in plan.items for composition in item]
    rows = describe_plan(plan, views=2)
    for damage, number, level in zip(rows.damage, rows.composition, rows.level, strict=True):
        steps = compositions[number].steps if number >= 0 else []
        expected = {step.distortion: step.severities[level % len(step.severities)] for step in steps}
        found = {kind: severity for kind, severity in zip(plan.kinds, damage.tolist(), strict=True) if severity >= 0}
        assert found == pytest.approx(expected)


def test_a_row_with_several_boxes_knows_them_all():
    plan = LocalComposer(multiple_share=1).draw(images=16, seed=0)
    rows = describe_local_plan(plan, height=32, width=32)
    assert (rows.damage >= 0).sum(1).tolist() == list(map(len, plan.images))


def test_a_factor_multiplies_an_own_graph(photos):
    config = tiny_config()
    batch = first_batch(photos, config)
    with_factor = build_objective(config, graphs={"mine": row_graphs.same_type}, factors={"mine": 3})
    by_hand = build_objective(config, graphs={"mine": lambda h, rows: 3 * row_graphs.same_type(h, rows)})
    plain = build_objective(config, graphs={"mine": row_graphs.same_type})
    assert with_factor(*batch).total == by_hand(*batch).total != plain(*batch).total
    at_zero = build_objective(config, graphs={"mine": row_graphs.same_type}, factors={"mine": 0})
    assert at_zero(*batch).total == build_objective(config)(*batch).total


@pytest.mark.parametrize(("factors", "message"), [({"other": 1}, "no graph of yours"), ({"mine": -1}, "0 or more")])
def test_a_factor_that_cannot_be_used_is_refused(factors, message):
    with pytest.raises(ShamisaError, match=message):
        build_objective(tiny_config(), graphs={"mine": row_graphs.same_type}, factors=factors)


def test_a_graph_that_asks_for_the_images_gets_them(photos):
    seen = []

    def graph(h, rows, images):
        seen.append(images)
        return torch.ones(len(h), len(h))

    images, rows = first_batch(photos, tiny_config())
    build_objective(tiny_config(), graphs={"mine": graph})(images, rows)
    assert seen[0].equal(images)


def test_the_adjacency_with_a_content_graph_resumes_to_the_same_weights(photos, tmp_path):
    def train(out, stop_at=None):
        def stop(record, encoder):
            if record["step"] == stop_at:
                raise TrainingInterrupted(15, stop_at)

        config = tiny_config(graphs={"merger": "adjacency"})
        content = row_graphs.SimilarContent(Encoder("tiny-vit", pooling="class-token"))
        objective = build_objective(config, graphs={"content": content})
        options = {"optimizer": build_optimizer(config, objective), "checkpoint_every": 1, "monitors": [stop]}
        run(objective, build_batches(config, photos), out, steps=4, resume=True, **options)
        return objective

    whole = train(tmp_path / "whole")
    with pytest.raises(TrainingInterrupted):
        train(tmp_path / "broken", stop_at=3)
    torch.testing.assert_close(train(tmp_path / "broken").state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert whole.relations.merger.offsets.any()
    content = whole.train().relations.graphs["content"].encoder
    assert not content.training
    torch.testing.assert_close(content.state_dict(), Encoder("tiny-vit").state_dict(), rtol=0, atol=0)
