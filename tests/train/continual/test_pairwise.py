import pytest
import torch

from shamisa import ShamisaError
from shamisa.eval import srcc
from shamisa.train import PairwiseLearner, PairwiseSettings, Task
from tests.support import normal


def task_that_looks_like(number, *, direction):
    maps = 0.3 * normal(number, 48, 6, 1, 1)
    maps[:, number] += 1
    return Task(maps, direction * maps[:, 5, 0, 0], torch.zeros(48))


# The tasks look different, and want opposite things of one feature.
FIRST = task_that_looks_like(0, direction=1)
SECOND = task_that_looks_like(1, direction=-1)


def after_the_first_task(**changes):
    torch.manual_seed(0)
    settings = PairwiseSettings(head_steps=150, head_rate=0.05, rate=0.03, centroids=4, **changes)
    learner = PairwiseLearner(torch.nn.Conv2d(6, 16, 1), settings)
    learner.learn(FIRST)
    return learner


@pytest.mark.parametrize(("head_per_task", "remembers"), [(True, True), (False, False)])
def test_gated_heads_keep_a_task_that_one_fine_tuned_head_forgets(head_per_task, remembers):
    learner = after_the_first_task(head_per_task=head_per_task)
    learner.learn(SECOND)
    assert srcc(learner(SECOND.maps), SECOND.scores) > 0.8
    assert (srcc(learner(FIRST.maps), FIRST.scores) > 0.8) == remembers


def test_learning_without_forgetting_holds_the_old_head_still():
    def drift(remembering):
        learner = after_the_first_task(remembering=remembering)
        before = learner(SECOND.maps, head=0)
        learner.learn(SECOND)
        return (learner(SECOND.maps, head=0) - before).std()

    assert drift(remembering=10) < drift(remembering=0) / 2


def test_a_learner_with_no_task_says_so():
    with pytest.raises(ShamisaError, match="learn a task first"):
        PairwiseLearner(torch.nn.Identity())(FIRST.maps)
