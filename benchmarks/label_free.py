"""`fit --label-free` beside `default`, on folders of mixed quality and on domains far from photos.

    python benchmarks/label_free.py CLIVE biq-part --receipts receipts

A rated set is a mixed folder: the model adapts to every second picture without its score, and both halves are measured.
In a far domain it adapts to clean pictures, and is measured on others that are rated by their level of damage.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import shamisa
from far_domain import FAULTS, LEVELS, page
from pictures import scores
from shamisa.data import find_images, load_rated, read_image
from shamisa.eval import srcc
from shamisa.eval.report import markdown_table
from shamisa.train import adapt, fit_scorer

PICTURES_OF_A_DOMAIN = 40


def models(photos):
    default = shamisa.load()
    return {
        "default": default,
        "fit --label-free": adapt(default, photos),
        "every photo taken to be good": fit_scorer(default.features, photos=photos),
    }


def measure(scorers, pictures, ratings):
    return {name: srcc(scores(scorer.for_many_images(), pictures), ratings) for name, scorer in scorers.items()}


def mixed_folder(path):
    rated = load_rated(path)
    scorers = models(list(rated.paths[::2]))
    return {
        f"{rated.name}, the folder itself": measure(scorers, rated.paths[::2], rated.scores[::2]),
        f"{rated.name}, other pictures": measure(scorers, rated.paths[1::2], rated.scores[1::2]),
    }


def far_domain(pictures):
    damaged = []
    ratings = []
    for number, picture in enumerate(pictures[PICTURES_OF_A_DOMAIN:]):
        fault = FAULTS[number % len(FAULTS)]
        damaged += [fault(picture, level) for level in range(LEVELS)]
        ratings += [LEVELS - level for level in range(LEVELS)]
    return measure(models(pictures[:PICTURES_OF_A_DOMAIN]), damaged, ratings)


def receipt(path):
    picture = Image.fromarray(read_image(path))
    picture.thumbnail((900, 900))
    return picture


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("data", nargs="*", help="rated sets of photos")
parser.add_argument("--receipts", type=Path, help="a folder of at least 80 scans")
options = parser.parse_args()

table = {}
for path in options.data:
    table |= mixed_folder(path)
rng = np.random.default_rng(1)
table["made-up scans"] = far_domain([page(rng) for _ in range(2 * PICTURES_OF_A_DOMAIN)])
if options.receipts:
    chosen = rng.permutation(list(find_images(options.receipts)))[: 2 * PICTURES_OF_A_DOMAIN]
    table["receipts"] = far_domain(list(map(receipt, chosen)))
print(markdown_table(table))
