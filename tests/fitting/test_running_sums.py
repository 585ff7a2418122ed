import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from shamisa.fitting import RunningSums
from shamisa.models import LinearHead
from tests.support import normal, seeds

WIDTH = 12


def tasks(seed):
    """Three tasks' features and scores, which differ in size, in what matters and in their units."""
    made = []
    for number in range(3):
        features = normal(seed + number, 15 + 5 * number, WIDTH, dtype=torch.float64) + number
        scores = 10**number * (features[:, 0] + features[:, number + 1]) - 7 * number
        made.append((features, scores.numpy()))
    return made


def learned(sums, sequence):
    for features, scores in sequence:
        # Each task goes through the stored form, as it does between two runs of the command.
        sums = RunningSums.from_tensors(sums.add(features, scores).to_tensors())
    return sums


@given(seeds, st.permutations(range(3)), st.sampled_from([5, WIDTH]))
def test_running_sums_equal_joint_fitting_in_any_task_order(seed, order, slots):
    sequence = tasks(seed)
    blank = RunningSums.blank(WIDTH, slots=slots)
    folded = torch.cat([blank.fold(features - features.mean(0)) for features, _ in sequence]).numpy()
    targets = np.concatenate([20 * (scores - scores.mean()) / scores.std() for _, scores in sequence])
    joint = Ridge(0.3 * np.square(folded).sum(1).mean(), fit_intercept=False).fit(folded, targets)
    everything = torch.cat([features for features, _ in sequence])
    expected = 50 + joint.predict(blank.fold(everything - everything.mean(0)).numpy())

    head = learned(blank, [sequence[number] for number in order]).head(penalty=0.3)
    np.testing.assert_allclose(head(everything), expected, atol=1e-3)


@given(seeds, st.floats(0.01, 100), st.floats(-100, 100))
def test_from_a_fitted_head_neither_order_nor_a_tasks_units_matter(seed, gain, offset):
    (old, _), first, (features, scores) = tasks(seed)
    head = LinearHead(centre=old.mean(0), weight=10 * normal(seed, WIDTH), bias=50.0)
    sums = RunningSums.of_head(head, old, scale=torch.ones(WIDTH))
    assert sums.head().weight.equal(head.weight)

    one = learned(sums, [first, (features, scores)])
    other = learned(sums, [(features, gain * scores + offset), first])
    torch.testing.assert_close(one.head()(old), other.head()(old), atol=1e-3, rtol=0)


def test_what_is_stored_does_not_grow_with_tasks():
    def shapes(sums):
        return {name: tensor.shape for name, tensor in sums.to_tensors().items()}

    blank = RunningSums.blank(WIDTH)
    assert shapes(learned(blank, tasks(0))) == shapes(blank)
