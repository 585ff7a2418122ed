"""Fitting linear heads to features: ridge regression, folds, one common scale, and running sums."""

from shamisa.fitting.examples import Examples, join_examples, rated_examples
from shamisa.fitting.feature_tables import feature_scale
from shamisa.fitting.folds import cross_validate, held_out_folds
from shamisa.fitting.heads import choose_alpha, fit_head
from shamisa.fitting.ridge import ALPHAS, RidgePath, solve_ridge
from shamisa.fitting.running_sums import RunningSums
from shamisa.fitting.scale import Scale, rescale

__all__ = [
    "ALPHAS",
    "Examples",
    "RidgePath",
    "RunningSums",
    "Scale",
    "choose_alpha",
    "cross_validate",
    "feature_scale",
    "fit_head",
    "held_out_folds",
    "join_examples",
    "rated_examples",
    "rescale",
    "solve_ridge",
]
