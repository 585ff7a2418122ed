"""The figures of reproduce_paper.py. Each shows the run of one seed, and says which."""

import numpy as np
import torch

from shamisa.distortions import DISTORTIONS, PAPER_DISTORTIONS
from shamisa.eval import figures, gmad_pairs
from shamisa.train import RelationalLoss, build_batches, override

GMAD_BINS = 10
IMAGES_AT_ONCE = 16
PHOTOS_PER_DISTORTION = 40


def in_own_units(values, rated):
    """A DMOS is negated when it is read, so that higher is better."""
    return -values if rated.is_negated else values


def add_scatter_plots(report, measurements, seed):
    points = {}
    for name, measurement in measurements.items():
        rated = measurement.rated
        test, predicted = next(measurement.test_parts())
        points[name] = (in_own_units(predicted, rated), in_own_units(rated.scores[test], rated))
    lower_is_better = [name for name, measurement in measurements.items() if measurement.rated.is_negated]
    plots = figures.scatter_plots(points, lower_is_better=lower_is_better)
    report.add("Predictions and human scores", note=f"Seed {seed}, on the first split's test images.", figures=[plots])


def add_gmad(report, ours, untrained, seed):
    rows, our_scores = next(ours.test_parts())
    _, untrained_scores = next(untrained.test_parts())
    test = ours.rated.subset(rows)
    scores = {"ours": our_scores, "the backbone": untrained_scores}
    bins = min(GMAD_BINS, len(test) // 2)
    better = "lower" if test.is_negated else "higher"
    for defender, attacker in (("ours", "the backbone"), ("the backbone", "ours")):
        pairs = gmad_pairs(defender=scores[defender], attacker=scores[attacker], bins=bins)
        gap = np.mean([test.scores[pair.best] - test.scores[pair.worst] for pair in pairs])
        verdict = f"{abs(gap):.3g} {'better' if gap >= 0 else 'worse'}"
        note = (
            f"Seed {seed}, on {test.name}, where {better} scores are better. On average, people rate the attacker's "
            f"best picture {verdict} than its worst. Every other bin is shown."
        )
        pictures = figures.gmad_pictures(pairs[::2], test.paths, in_own_units(test.scores, test))
        report.add(f"gMAD: {attacker} attacks {defender}", note=note, figures=[pictures])


@torch.no_grad()
def add_embeddings(report, encoder, photos, seed):
    """Every point has a photo of its own, as far as they last, so that content cannot form the clusters."""
    count = min(PHOTOS_PER_DISTORTION, len(photos))
    generator = torch.Generator().manual_seed(0)
    features = []
    kinds = []
    severities = []
    for number, name in enumerate(PAPER_DISTORTIONS):
        # Each photo gives a crop at full size and then one at half size.
        crops = photos.views(range(number * count, (number + 1) * count))[::2] / 255
        severity = torch.rand(count, generator=generator)
        damaged = DISTORTIONS[name](crops, severity, generator)
        features += [encoder(piece) for piece in damaged.split(IMAGES_AT_ONCE)]
        kinds += [name] * count
        severities.append(severity)
    plots = figures.tsne_plots(torch.cat(features), kinds=kinds, severities=torch.cat(severities))
    shown = min(len(kinds), len(photos))
    note = f"Seed {seed}, on {len(kinds)} crops of {shown} training photos, each with one distortion."
    report.add("t-SNE of h", note=note, figures=[plots])


@torch.no_grad()
def add_graphs(report, encoder, photos, config, run, seed):
    if config.method != "shamisa":
        return
    images, rows = build_batches(override(config, {"seed": seed}), photos)[0]
    h = torch.cat([encoder(piece) for piece in images.split(IMAGES_AT_ONCE)])
    relations = RelationalLoss(config, width=encoder.width)
    relations.load_state_dict(run.checkpoint_weights("relations"))
    graphs = relations.relation_graphs(h, rows)
    pictures = {f"G_{name}": graph for name, graph in graphs.items()}
    pictures["merged"] = relations.merger(list(graphs.values())).graph
    note = f"Seed {seed}, on one batch after training."
    report.add("Relation graphs", note=note, figures=[figures.graph_pictures(pictures)])


def add_curves(report, run, seed):
    curves = figures.training_curves(run.records())
    report.add("Training curves and diagnostics", note=f"Seed {seed}.", figures=[curves])
