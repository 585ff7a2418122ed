"""Fine-tuning against a head on the frozen network, on each of a set's five held-out folds.

python benchmarks/finetuning.py CLIVE [--encoder NAME] [--steps N]
"""

import argparse
import time

import numpy as np

from shamisa.data import load_rated
from shamisa.eval import Extractor, Measurement, Split, default_cache, paired_test, srcc
from shamisa.fitting import held_out_folds
from shamisa.models import load_features
from shamisa.train import FinetuneSettings, finetune, fit_scorer

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("data")
parser.add_argument("--encoder", default="default")
parser.add_argument("--steps", type=int)
options = parser.parse_args()

rated = load_rated(options.data)
features = load_features(options.encoder)
settings = FinetuneSettings(steps=options.steps)
ways = {
    "frozen": lambda known: fit_scorer(features, known, cache=default_cache()),
    "fine-tuned": lambda known: finetune(features, known, settings=settings, check=False, cache=default_cache()),
}
folds = [fold.numpy() for fold in held_out_folds(rated.references)]
splits = [Split(train=~held, validation=np.zeros_like(held), test=held) for held in folds]

measurements = []
for name, train in ways.items():
    predictions = np.zeros(len(rated))
    for number, held in enumerate(folds, 1):
        start = time.perf_counter()
        scorer = train(rated.subset(~held))
        seconds = time.perf_counter() - start
        predictions[held] = Extractor(scorer)(rated.subset(held).paths)
        print(
            f"{name}, fold {number}: {srcc(predictions[held], rated.scores[held]):.3f}, in {seconds:.0f} s", flush=True
        )
    measurements.append(Measurement.as_it_is(name, rated, predictions, splits))
    print(f"{name}, all folds together: {srcc(predictions, rated.scores):.3f}", flush=True)
print(f"p for the medians of the folds: {paired_test(measurements)[1].p:.3g}")
