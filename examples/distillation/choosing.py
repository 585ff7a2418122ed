"""Which scenes the heads are fitted to. The teacher is too slow to read them all."""

import torch
from torch import Tensor

from distillation.bank import Bank
from distillation.shots import KINDS

_ONE_ORDINARY_IN = 12
_ONE_OTHER_IN = 6
_ONE_HARD_IN = 2
_LEAST_OCTAVES_IF_LARGE = 0.5


def usual_scenes(bank: Bank) -> Tensor:
    """Give the numbers of a sample of every kind of scene."""
    return _is_usual(bank).nonzero()[:, 0]


def hard_scenes(bank: Bank) -> Tensor:
    """Give the numbers of further scenes, of the kinds that a head gets wrong unless it is held to them."""
    is_hard = bank.is_from("to be blurred", "to be crushed") | has_clean_copy(bank) | is_overexposed(bank).any(1)
    is_drawn = torch.arange(len(bank)) % _ONE_HARD_IN == 1
    return (is_hard & is_drawn & ~_is_usual(bank)).nonzero()[:, 0]


def has_clean_copy(bank: Bank) -> Tensor:
    """Mark the scenes whose second shot is a large original's smaller copy, boolean ``(N,)``."""
    of_original, of_second, _ = bank.columns["octaves"].unbind(1)
    is_undamaged = bank.columns["kind"][:, 1] < 0
    return is_undamaged & (of_second < of_original) & (of_original > _LEAST_OCTAVES_IF_LARGE)


def is_overexposed(bank: Bank) -> Tensor:
    """Mark the shots whose first damage is overexposure, boolean ``(N, 3)``."""
    return bank.columns["kind"] == KINDS.index("overexposure")


def _is_usual(bank: Bank) -> Tensor:
    one_in = torch.where(bank.is_from("photo", "pristine"), _ONE_ORDINARY_IN, _ONE_OTHER_IN)
    return torch.arange(len(bank)) % one_in == 0
