"""The ridge protocol, 100 alphas on 10 splits, beside scikit-learn's own path over many alphas.

Our time includes every metric. scikit-learn's includes only fitting and predicting.

With ``--crops``, the features resemble those of the paper's protocol on a large set with one image per reference.
scikit-learn is then skipped; to compare two checkouts, run this script with each one's ``src`` as PYTHONPATH.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import Ridge

from shamisa.data import RatedSet
from shamisa.eval import ALPHAS, evaluate, reference_splits, srcc
from timing import show

LATENT_FACTORS = 30
# As many as LIVE has.
REFERENCES = 29
WARM_UP_WIDTH = 64
# The standard deviation along the k-th principal direction is proportional to k ** -SPECTRUM_EXPONENT.
SPECTRUM_EXPONENT = 0.7


def synthetic_set(images, width):
    """Noisy features of a few latent factors, ``(images, width)``, and scores that follow the first factor."""
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(images, LATENT_FACTORS))
    signal = latent @ rng.normal(size=(LATENT_FACTORS, width))
    features = (signal + 3 * rng.normal(size=(images, width))) / 400
    scores = latent[:, 0] + 0.3 * rng.normal(size=images)
    references = [str(image % REFERENCES) for image in range(images)]
    return features, RatedSet(name="synthetic", paths=[Path()] * images, scores=scores, references=references)


def generate_crop_features(image_count, crop_count, width):
    """Return float32 features ``(image_count, crop_count, width)`` with a power-law spectrum, and their rated set.

    Like the paper's features, they are non-negative and of about unit length, and an image's crops are correlated.
    """
    rng = np.random.default_rng(0)
    deviations = np.arange(1, width + 1, dtype=np.float32) ** -SPECTRUM_EXPONENT
    mixing = deviations[:, None] * rng.standard_normal((width, width), dtype=np.float32)
    latent = rng.standard_normal((image_count, width), dtype=np.float32)
    features = np.empty((image_count, crop_count, width), dtype=np.float32)
    for crop_index in range(crop_count):
        crop_latent = latent + 0.5 * rng.standard_normal(latent.shape, dtype=np.float32)
        activations = np.maximum(crop_latent @ mixing + 1, 0)
        features[:, crop_index] = activations / np.linalg.norm(activations, axis=1, keepdims=True)
    scores = latent @ deviations + rng.normal(size=image_count)
    references = [str(index) for index in range(image_count)]
    return features, RatedSet(name="synthetic", paths=[Path()] * image_count, scores=scores, references=references)


def time_crop_protocol(image_count, crop_count, width):
    features, rated = generate_crop_features(image_count, crop_count, width)
    start, cpu_start = time.perf_counter(), time.process_time()
    evaluation = evaluate(features, rated, standardize=False)
    show({"ours, s": time.perf_counter() - start, "ours, CPU s": time.process_time() - cpu_start})
    print(f"alpha: {evaluation.alpha:.10g}\nSRCC: {evaluation.median():.10f}")


def predict_with_every_alpha(x, y, train):
    """scikit-learn's predictions for all images, ``(alphas, images)``."""
    # With a copy of the targets for each alpha, one decomposition serves them all.
    targets = np.tile(y[train, None], len(ALPHAS))
    return Ridge(ALPHAS, solver="svd").fit(x[train], targets).predict(x).T


def median_srcc(predictions, y, parts):
    """For each alpha, the median over the splits of the SRCC on one part of each."""
    by_split = []
    for by_alpha, part in zip(predictions, parts, strict=True):
        by_split.append([srcc(predicted[part], y[part]) for predicted in by_alpha])
    return np.median(by_split, axis=0)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--images", type=int, default=779)
parser.add_argument("--width", type=int, default=4096)
parser.add_argument("--crops", type=int, help="train on this many crops per image")
options = parser.parse_args()
if options.crops:
    time_crop_protocol(options.images, options.crops, options.width)
    raise SystemExit

x, rated = synthetic_set(options.images, options.width)
y = rated.scores
splits = reference_splits(rated.references)

# Both load their libraries on the first call.
evaluate(torch.from_numpy(x[:, :WARM_UP_WIDTH]), rated)
Ridge().fit(x[:, :WARM_UP_WIDTH], y)

start = time.perf_counter()
ours = evaluate(torch.from_numpy(x), rated, standardize=False)
our_seconds = time.perf_counter() - start

start = time.perf_counter()
predictions = [predict_with_every_alpha(x, y, split.train) for split in splits]
their_seconds = time.perf_counter() - start

validation_srcc = median_srcc(predictions, y, [split.validation for split in splits])
test_srcc = median_srcc(predictions, y, [split.test for split in splits])
best = validation_srcc.argmax()
show(
    {
        "ours, s": our_seconds,
        "scikit-learn, s": their_seconds,
        "speed-up": their_seconds / our_seconds,
        "difference in alpha": abs(ours.alpha - ALPHAS[best]),
        "difference in SRCC": abs(ours.median() - test_srcc[best]),
    }
)
