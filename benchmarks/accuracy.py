"""Any model's SRCC on rated sets, with no fitting, and how far its score moves with what is not damage.

    python benchmarks/accuracy.py biq-part tid-part mef h265 flive-part upscaled-part --also CLIVE

A set that the model was fitted to shows its cross-validated figure, in brackets, if the model's file has one.
"""

import argparse

import numpy as np
from PIL import Image, ImageOps

import shamisa
from pictures import CHANGES, scores, unseen_photos
from shamisa.data import load_rated
from shamisa.eval import Extractor, srcc
from shamisa.eval.report import markdown_table
from timing import PHOTOS


def accuracy(scorer, rated):
    """The SRCC on one set, and its cell in the table."""
    fitted = {each["name"]: each for each in scorer.provenance.get("rated_sets", ())}
    held_out = fitted.get(rated.name, {}).get("held_out_srcc")
    if held_out is not None:
        return held_out, f"({held_out:.3f})"
    features = Extractor(scorer.features, cache=True)(rated.paths)
    value = srcc(scorer.score_features(features), rated.scores)
    return value, f"{value:.3f}, fitted" if rated.name in fitted else f"{value:.3f}"


def accuracy_row(scorer, averaged, others):
    row = {}
    values = []
    for rated in averaged:
        value, row[rated.name] = accuracy(scorer, rated)
        values.append(value)
    if values:
        row["mean"] = np.mean(values)
    for rated in others:
        _, row[rated.name] = accuracy(scorer, rated)
    return row


def shifts(scorer, pictures):
    """The mean shift of the score under each change, and in brackets the mean of its absolute value."""
    column = {}
    before = {}
    for name, (prepare, change, least, most) in CHANGES.items():
        prepared = [prepare(picture) for picture in pictures]
        if prepare not in before:
            before[prepare] = scores(scorer, prepared)
        each_shift = scores(scorer, map(change, prepared)) - before[prepare]
        shift = each_shift.mean()
        column[name] = f"{shift:+.1f} ({np.abs(each_shift).mean():.1f})"
        if not least <= shift <= most:
            column[name] += ", too far"
    for width, height in ((480, 480), (768, 512)):
        wider = [ImageOps.fit(picture, (width + 1, height), Image.LANCZOS) for picture in pictures]
        exact = [picture.crop((0, 0, width, height)) for picture in wider]
        shift = (scores(scorer, wider) - scores(scorer, exact)).mean()
        column[f"one more pixel at {width} x {height}"] = f"{shift:+.1f}"
    return column


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("data", nargs="*", help="the rated sets whose mean is wanted")
parser.add_argument("--also", nargs="+", default=[], help="rated sets to show beside the mean")
parser.add_argument("--models", nargs="+", default=["default", "label-free"])
parser.add_argument("--photos", default=PHOTOS, help="good photos that the models were not trained on")
options = parser.parse_args()

averaged = [load_rated(path) for path in options.data]
others = [load_rated(path) for path in options.also]
pictures = unseen_photos(options.photos)
accuracies = {}
changes = {}
for model in options.models:
    scorer = shamisa.load(model)
    accuracies[model] = accuracy_row(scorer, averaged, others)
    for change, shift in shifts(scorer.for_many_images(), pictures).items():
        changes.setdefault(change, {})[model] = shift
if averaged or others:
    print(markdown_table(accuracies), end="\n\n")
print(markdown_table(changes))
