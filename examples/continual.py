"""Learn rated sets one after another, forwards and backwards, by every method, and compare what is forgotten.

    python examples/continual.py LIVE-rebuilt CLIVE --by-distortion jpeg jp2k gblur wn --out runs/continual
    python examples/continual.py LIVE CSIQ BID CLIVE KonIQ-10k KADID-10k --out runs/continual

The second is the paper's sequence. Every set is split once by reference: 70% to learn from and 20% to test on.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np
import torch
from scipy.stats import zscore

from shamisa.data import RatedSet, load_rated
from shamisa.eval import ContinualResult, Extractor, default_cache, protocol_splits
from shamisa.eval.figures import srcc_matrices
from shamisa.eval.report import Report, markdown_table
from shamisa.fitting import RidgePath, RunningSums
from shamisa.models import load_encoder, load_features, split_encoder
from shamisa.train import PairwiseLearner, PairwiseSettings, StableMaps, Task, learn_pairwise


class Parts(NamedTuple):
    """One task's images."""

    train: RatedSet
    test: RatedSet


def make_tasks(options):
    """Split each set. Tasks cut from one set share its test references."""
    tasks = []
    for number, rated in enumerate(map(load_rated, options.data)):
        split = protocol_splits(rated)[0]
        if number == 0 and options.by_distortion:
            masks = {kind: np.array(rated.distortions) == kind for kind in options.by_distortion}
        else:
            masks = {rated.name: np.ones(len(rated), dtype=bool)}
        for name, mask in masks.items():
            tasks.append(Parts(rated.subset(split.train & mask, name=name), rated.subset(split.test & mask)))
    return tasks


def closed_form(tasks, extract):
    """Give each ridge method's predictions[after task][on task], by its name."""
    train = [extract(task.train.paths) for task in tasks]
    test = [extract(task.test.paths) for task in tasks]

    sums = RunningSums.blank(train[0].shape[1])
    running = []
    for features, task in zip(train, tasks, strict=True):
        sums = sums.add(features, task.train.scores)
        head = sums.head()
        running.append([head(rows).numpy() for rows in test])

    # The same problem with every image at hand, and with no folding into slots.
    centred = torch.cat([features - features.mean(0) for features in train])
    targets = np.concatenate([zscore(task.train.scores) for task in tasks])
    alpha = sums.penalty * centred.square().sum(1).mean().item()
    weights = RidgePath(centred, targets).weights([alpha])[:, 0].float()
    joint = [(rows @ weights).numpy() for rows in test]
    return {"running sums (default)": running, "joint ridge, every feature": [joint] * len(tasks)}


class Pairwise:
    """The paper's learner and its baselines, on one cut of the encoder."""

    def __init__(self, tasks, options, *, plastic_stages):
        stable, self.plastic = split_encoder(load_encoder(options.encoder), plastic_stages=plastic_stages)
        extract = Extractor(StableMaps(stable, crop=options.crop), cache=default_cache())
        self.train = [Task.of(extract(task.train.paths), task.train) for task in tasks]
        self.test = [extract(task.test.paths) for task in tasks]
        self.settings = PairwiseSettings(epochs=options.epochs, head_steps=options.head_steps)

    def in_sequence(self, **changes):
        """Give predictions[after task][on task] for each way of choosing a head."""
        learner = PairwiseLearner(self.plastic, attrs.evolve(self.settings, **changes))
        predictions = {"adaptive": [], "oracle": [], "newest": []}
        for task in self.train:
            learner.learn(task)
            for choice, rows in predictions.items():
                rows.append(self.predict(learner, choice))
        return predictions

    def predict(self, learner, choice):
        if choice == "oracle":
            return [learner(maps, number).numpy() for number, maps in enumerate(self.test)]
        return [learner(maps, choice).numpy() for maps in self.test]

    def at_once(self, *tasks):
        """Give the predictions on every task of a learner that has seen only these, together."""
        learner = PairwiseLearner(self.plastic, self.settings)
        learner.learn(*tasks)
        return self.predict(learner, "adaptive")

    def with_baselines(self):
        """Give each method's predictions[after task][on task], by its name."""
        methods = {}
        for choice, predictions in self.in_sequence().items():
            methods[f"LwF, {choice} head"] = predictions
        for choice, predictions in self.in_sequence(remembering=0).items():
            methods[f"no regulariser, {choice} head"] = predictions
        methods["one fine-tuned head"] = self.in_sequence(head_per_task=False)["newest"]
        separate = [self.at_once(task)[number] for number, task in enumerate(self.train)]
        methods["separate models, oracle"] = [separate] * len(self.train)
        methods["joint pairwise learning"] = [self.at_once(*self.train)] * len(self.train)
        return methods


def pairwise_scorers(tasks, options, *, plastic_stages):
    """Give predictions[after task][on task] of the scorers that `shamisa learn --method pairwise` makes."""
    settings = PairwiseSettings(epochs=options.epochs, head_steps=options.head_steps)
    model = load_features(options.encoder)
    predictions = []
    for task in tasks:
        model = learn_pairwise(model, task.train, settings=settings, plastic_stages=plastic_stages).scorer
        predictions.append([Extractor(model)(each.test.paths).numpy() for each in tasks])
    return predictions


def every_method(tasks, options, *, forwards):
    main_cut, *other_cuts = options.plastic_stages
    methods = closed_form(tasks, Extractor(load_features(options.encoder), cache=default_cache()))
    methods["learn --method pairwise"] = pairwise_scorers(tasks, options, plastic_stages=main_cut)
    methods |= Pairwise(tasks, options, plastic_stages=main_cut).with_baselines()
    if forwards:
        for cut in other_cuts:
            predictions = Pairwise(tasks, options, plastic_stages=cut).in_sequence()
            methods[f"LwF, adaptive head, {cut} plastic stages"] = predictions["adaptive"]
    return methods


def compare(tasks, options, report, *, order):
    names = [task.train.name for task in tasks]
    table = {}
    matrices = {}
    for method, predictions in every_method(tasks, options, forwards=order == "forwards").items():
        result = ContinualResult(predictions, [task.test.scores for task in tasks])
        table[method] = result.measures()
        matrices[method] = result.matrix()
        if options.by_distortion:
            table[method]["pooled SRCC"] = result.pooled_srcc([names.index(kind) for kind in options.by_distortion])
    print(f"{order}: {', '.join(names)}\n{markdown_table(table)}", flush=True)
    report.add(f"In the order {', '.join(names)}", table=table, figures=[srcc_matrices(matrices, names)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--by-distortion", nargs="+", default=[], help="cut the first set into these tasks")
    parser.add_argument("--encoder", default="default", help="only its encoder is used, never its head")
    parser.add_argument("--plastic-stages", type=int, nargs="+", default=[2, 0, 3], help="the baselines use the first")
    parser.add_argument("--crop", type=int, default=256)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--head-steps", type=int, default=600)
    options = parser.parse_args()

    tasks = make_tasks(options)
    report = Report("Continual learning")
    compare(tasks, options, report, order="forwards")
    compare(list(reversed(tasks)), options, report, order="backwards")
    report.write(options.out / "report.html")


if __name__ == "__main__":
    main()
