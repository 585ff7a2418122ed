"""Judging features and scorers: metrics, splits, protocols, probes and full-reference measures."""

from shamisa.eval.agreement import agreement
from shamisa.eval.benchmarking import benchmark
from shamisa.eval.extraction import Extractor
from shamisa.eval.five_crop import FiveCropFeatures, FullReference, full_reference_features
from shamisa.eval.forgetting import ContinualResult
from shamisa.eval.gmad import GmadPair, gmad_pairs
from shamisa.eval.measurements import Measurement
from shamisa.eval.metrics import fit_logistic, krcc, logistic_plcc, plcc, rmse, srcc
from shamisa.eval.probes import (
    CONDITIONS,
    PROBE_CLASSES,
    ProbeSet,
    embed_images,
    make_probe_set,
    probe_accuracies,
    vif_agreement,
)
from shamisa.eval.protocols import Evaluation, evaluate
from shamisa.eval.reference_metrics import color_error, gmsd, mdsi, reference_likeness, reference_score, vif
from shamisa.eval.results import Results
from shamisa.eval.significance import Certainty, paired_test
from shamisa.eval.split_files import read_splits, save_splits
from shamisa.eval.splits import Split, checked_splits, protocol_splits, reference_splits
from shamisa.eval.traces import trace_of
from shamisa.fitting import ALPHAS, Examples, RidgePath, choose_alpha, fit_head, join_examples, rated_examples
from shamisa.runtime.cache_folder import default_cache

__all__ = [
    "ALPHAS",
    "CONDITIONS",
    "PROBE_CLASSES",
    "Certainty",
    "ContinualResult",
    "Evaluation",
    "Examples",
    "Extractor",
    "FiveCropFeatures",
    "FullReference",
    "GmadPair",
    "Measurement",
    "ProbeSet",
    "Results",
    "RidgePath",
    "Split",
    "agreement",
    "benchmark",
    "checked_splits",
    "choose_alpha",
    "color_error",
    "default_cache",
    "embed_images",
    "evaluate",
    "fit_head",
    "fit_logistic",
    "full_reference_features",
    "gmad_pairs",
    "gmsd",
    "join_examples",
    "krcc",
    "logistic_plcc",
    "make_probe_set",
    "mdsi",
    "paired_test",
    "plcc",
    "probe_accuracies",
    "protocol_splits",
    "rated_examples",
    "read_splits",
    "reference_likeness",
    "reference_score",
    "reference_splits",
    "rmse",
    "save_splits",
    "srcc",
    "trace_of",
    "vif",
    "vif_agreement",
]
