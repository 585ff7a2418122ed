import torch
from hypothesis import given
from scipy import stats

from shamisa.distortions.tensors import normal
from tests.support import generator, seeds


@given(seeds)
def test_quick_noise_is_normal_and_differs_from_draw_to_draw(seed):
    source = generator(seed)
    first, second = (normal((2, 10_001), source, torch.empty(0)).flatten() for _ in range(2))
    assert stats.kstest(first, "norm").statistic < 0.02
    correlations = torch.corrcoef(torch.stack([first, second, first.roll(1)]))
    assert correlations.triu(1).abs().max() < 0.04
