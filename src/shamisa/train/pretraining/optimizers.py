"""The factories of the optimizer and its schedule."""

import functools
import math
from collections.abc import Callable

import torch
from torch import nn
from torch.optim import Optimizer

from shamisa.graphs import LearnableAdjacency
from shamisa.models.networks.encoder import Encoder
from shamisa.train.pretraining.config import Config

_ADJACENCY_FACTOR = 0.1
_SECOND_MOMENT_DECAY = 0.999


def build_optimizer(config: Config, objective: nn.Module) -> Optimizer:
    """Build the recipe's optimizer over the parameters that need a gradient.

    Args:
        config: Its ``optimizer`` is used.
        objective: The backbones of its encoders learn at ``rate``, a learnable adjacency at a tenth of that, and all
            else at ``head_factor`` times it.

    Returns:
        SGD or AdamW, with a group for each rate.

    Example:
        >>> from shamisa.train import override
        >>> config = override(Config(), {"optimizer": {"rate": 0.5, "head_factor": 4}})
        >>> objective = nn.Sequential(Encoder(nn.Conv2d(3, 8, 3)), nn.Linear(8, 1))
        >>> [group["lr"] for group in build_optimizer(config, objective).param_groups]
        [0.5, 2.0]
    """
    settings = config.optimizer
    by_factor: dict[float, list[nn.Parameter]] = {}
    for parameter, factor in _rate_factors(objective, settings.head_factor).items():
        if parameter.requires_grad:
            by_factor.setdefault(factor, []).append(parameter)
    groups = [{"params": parameters, "lr": factor * settings.rate} for factor, parameters in by_factor.items()]
    if settings.kind == "sgd":
        return torch.optim.SGD(groups, momentum=settings.momentum, weight_decay=settings.weight_decay)
    betas = (settings.momentum, _SECOND_MOMENT_DECAY)
    return torch.optim.AdamW(groups, betas=betas, weight_decay=settings.weight_decay)


def _rate_factors(objective: nn.Module, head_factor: float) -> dict[nn.Parameter, float]:
    factors = dict.fromkeys(objective.parameters(), head_factor)
    for module in objective.modules():
        if isinstance(module, Encoder):
            factors |= dict.fromkeys(module.backbone.parameters(), 1.0)
        elif isinstance(module, LearnableAdjacency):
            factors[module.offsets] = _ADJACENCY_FACTOR
    return factors


def warm_cosine(step: int, *, steps: int, warmup: float = 0.0, final: float = 0.0) -> float:
    r"""Give a factor on the rate that warms up linearly and falls along a cosine.

    .. math:: \min\left(1, \frac{t + 1}{\max(1, wT)}\right) \left(f + (1 - f) \frac{1 + \cos(\pi t / T)}{2}\right)

    Args:
        step: t, counted from 0.
        steps: T, the length of the run.
        warmup: w, the share of the steps over which the factor rises.
        final: f, where it ends.

    Returns:
        The factor, which is in [0, 1] if ``final`` is.

    Example:
        >>> [round(warm_cosine(step, steps=100, warmup=0.1), 2) for step in (0, 9, 50, 100)]
        [0.1, 0.98, 0.5, 0.0]
    """
    warmed = min(1.0, (step + 1) / max(1.0, warmup * steps))
    decayed = final + (1 - final) * (1 + math.cos(math.pi * step / steps)) / 2
    return warmed * decayed


def build_schedule(config: Config) -> Callable[[int], float]:
    """Build the recipe's schedule: :func:`warm_cosine` with its values.

    Args:
        config: Its ``steps`` and ``optimizer`` are used.

    Returns:
        A function from the step, counted from 0, to a factor on the optimizer's rates.

    Example:
        >>> schedule = build_schedule(Config(steps=100))
        >>> round(schedule(0), 2), round(schedule(50), 2)
        (1.0, 0.5)
    """
    settings = config.optimizer
    final = settings.final_rate / settings.rate
    return functools.partial(warm_cosine, steps=config.steps, warmup=settings.warmup, final=final)
