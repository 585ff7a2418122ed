"""What makes the built-in models: the teacher's scores, the student's gradients, and the refining of the heads."""

import math

import numpy as np
import pytest
import tokenizers
import torch
from hypothesis import given
from sklearn.linear_model import Ridge

from distillation import prompts
from distillation.bank import Bank
from distillation.built_ins import Rated, held_out_results
from distillation.labels import FOCUS, SCORE, label
from distillation.measures import WHOLE
from distillation.originals import drawing_makers, photo_makers
from distillation.packing import with_rounded_centre
from distillation.refining import Evidence, Refinement
from distillation.relations import two_view_graph
from distillation.scene_batches import SceneBatches
from distillation.student import Student, regression_terms
from shamisa.data import RatedSet
from shamisa.models import Branch, Encoder, Features, LinearHead, pool_stages
from tests.support import normal, seeds

EMBEDDING_WIDTH = 768


def test_prompts_are_padded_on_the_right_to_64_tokens(tmp_path):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"[PAD]": 0, "a": 1, "photo": 2}, "[PAD]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    numbers = prompts.tokenize(["a photo", "photo"], tmp_path / "tokenizer.json")
    assert numbers.tolist() == [[1, 2] + [0] * 62, [2] + [0] * 63]


@pytest.fixture
def plain_words(monkeypatch):
    """A text tower whose first dimension is 1 for words of praise, -1 for blame and 0 for neither."""

    def embed_texts(texts):
        embeddings = torch.zeros(len(texts), EMBEDDING_WIDTH)
        for embedding, text in zip(embeddings, texts, strict=True):
            if "high" in text or "sharp" in text:
                embedding[0] = 1
            if "low" in text or "blurry" in text:
                embedding[0] = -1
        return embeddings

    monkeypatch.setattr(prompts, "embed_texts", embed_texts)


def test_the_teacher_prefers_a_photo_whose_embedding_is_near_the_words_of_praise(plain_words):
    embeddings = torch.zeros(2, EMBEDDING_WIDTH, 1, 1)
    embeddings[:, 0, 0, 0] = torch.tensor([0.3, -0.2])
    features = pool_stages([normal(0, 2, 5, 4, 4), embeddings])
    scores = prompts.scores_along(prompts.quality_direction(features.shape[1]), features)
    # Five of the prompts have such words, and their weights add up to 6.5. The pooling multiplies by 10.
    assert scores.tolist() == pytest.approx([19.5, -13], abs=1e-4)


@pytest.fixture(scope="module")
def bank(photos, tmp_path_factory):
    paths = sorted(photos.iterdir())
    makers = {
        "photos": photo_makers(paths, "photo", each=1),
        "disguised": photo_makers(paths[:2], "to be blurred", each=1),
        "drawings": drawing_makers(11),
    }
    return Bank(tmp_path_factory.mktemp("bank"), makers)


@pytest.fixture(scope="module")
def labels(bank):
    return label(bank, normal(0, 6, 20), opinions=torch.arange(6.0))


def test_damage_never_raises_a_label_and_a_mark_never_changes_one(bank, labels):
    scores = labels.values[..., SCORE]
    is_damaged = (bank.columns["kind"] >= 0) & scores.isfinite()
    assert is_damaged.sum() > 10
    assert (scores <= scores[:, :1] + 1e-4)[is_damaged].all()
    _, blurred, marked = labels.values[bank.is_from("to be blurred")].unbind(1)
    assert blurred.equal(marked) and (blurred[:, FOCUS] < 88).all()


def test_a_photos_level_follows_the_teachers_opinion(bank, labels):
    swapped = label(bank, normal(0, 6, 20), opinions=torch.arange(6.0).flip(0))
    gains = (labels.values - swapped.values)[:, 0, SCORE]
    assert (gains[:3] < 0).all() and (gains[3:6] > 0).all() and not gains[6:].any()


def test_a_scorer_made_of_the_students_heads_has_its_losses_and_its_gradients(bank, labels):
    batches = SceneBatches(bank, labels, scenes=len(bank))
    wholes, rows = batches.draw(0)
    student = Student(Encoder("tiny"), [batches.draw(1)])
    student.attention.data = normal(0, student.tile_width)
    heads = student.heads()
    features = Features(Branch(student.encoder), viewing=WHOLE, tiles=heads.tiles).requires_grad_()
    read = features.of_views(wholes, rows.tiles, rows.octaves)
    plain = regression_terms(torch.column_stack([head(read) for head in heads[1:]]), rows.labels)
    ours = student(wholes, rows).terms
    torch.testing.assert_close({name: ours[name] for name in plain}, plain, rtol=1e-3, atol=1e-4)

    our_gradients = torch.autograd.grad(ours["score"], list(student.encoder.parameters()))
    plain_gradients = torch.autograd.grad(plain["score"], list(features.parameters()))
    for our, theirs in zip(our_gradients, plain_gradients, strict=True):
        assert (our - theirs).norm() <= 0.01 * theirs.norm()


def test_the_graph_links_each_shots_two_views_most_strongly():
    graph = two_view_graph(kind=torch.tensor([-1, 0, 1, -1, 0, 0]), severity=torch.tensor([0, 0.3, 0.5, 0, 0.2, 0.9]))
    assert graph.argmax(1).tolist() == [*range(6, 12), *range(6)]


def test_only_a_broken_limit_moves_a_head_and_only_its_free_weights():
    start = LinearHead(centre=torch.zeros(3), weight=torch.ones(3), bias=50.0)
    limits = Evidence(torch.eye(3), torch.tensor([0.0, 5.0, 0.0]), weight=1000, teaches="limit")
    head = Refinement(start, [limits], scale=torch.tensor([1, 1, math.inf])).head()
    assert head.weight.tolist() == pytest.approx([0, 1, 1], abs=0.01)


def test_rounding_a_heads_centre_changes_no_score():
    head = LinearHead(centre=normal(0, 50), weight=normal(1, 6, 50), bias=normal(2, 6))
    torch.testing.assert_close(with_rounded_centre(head)(normal(3, 4, 50)), head(normal(3, 4, 50)), atol=1e-4, rtol=0)


@given(seeds)
def test_refining_is_weighted_ridge_regression_of_the_starts_errors_with_the_offsets_as_columns(seed):
    start = LinearHead(centre=normal(seed, 4), weight=normal(seed + 1, 4), bias=50.0)
    features = normal(seed + 2, 3, 10, 4)
    targets = 50 + normal(seed + 3, 3, 10)
    scale = 1 + normal(seed + 4, 4).abs()
    weights = (2.0, 0.5, 1.0)
    evidence = list(map(Evidence, features, targets, weights, ("order", "level", "difference")))
    head = Refinement(start, evidence, scale=scale).head(held_out=torch.arange(10) < 3)

    rows = torch.cat([features[0] - start.centre, features[1] - start.centre, features[2]])
    # The bias's column, and that of the first evidence's own offset.
    offsets = torch.tensor([[1.0, 1], [1, 0], [0, 0]]).repeat_interleave(10, 0)
    errors = targets.flatten() - rows @ start.weight - start.bias * offsets[:, 0]
    counts = torch.tensor(weights).repeat_interleave(10)
    counts[:3] = 0
    columns = torch.cat([rows / scale, offsets * 10**0.5], dim=1)
    literal = Ridge(1, fit_intercept=False).fit(columns, errors, sample_weight=counts).coef_
    np.testing.assert_allclose(head.weight, start.weight + torch.tensor(literal[:4]) / scale, atol=0.02)
    np.testing.assert_allclose(head.bias, 50 + literal[4] * 10**0.5, atol=0.02)


def test_the_held_out_figure_is_not_helped_by_the_scores_it_is_measured_on():
    start = LinearHead(centre=torch.zeros(300), weight=torch.zeros(300), bias=50.0)
    names = [str(number) for number in range(100)]
    noise = RatedSet(name="noise", paths=[__file__] * 100, scores=normal(3, 100).numpy(), references=names)
    features = normal(1, 100, 300)

    refinement = Refinement(start, [Evidence(features, normal(3, 100), 100, "order")], scale=torch.ones(300))
    assert np.corrcoef(refinement.head()(features), noise.scores)[0, 1] > 0.9
    [result] = held_out_results(refinement, [Rated(noise, features, 100)])
    assert abs(result["held_out_srcc"]) < 0.3
