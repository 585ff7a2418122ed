"""`learn` beside `fit` on a domain far from photos: 40 made-up document scans, rated by their level of damage.

It also gives how much `learn` then forgets, on rated sets of photos.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

import shamisa
from pictures import DAMAGE, noise
from shamisa.data import RatedSet, load_rated
from shamisa.eval import Extractor, default_cache, srcc
from shamisa.train import fit_scorer, learn

LEVELS = 4
# Each takes a page and a level of damage, from 0 for none.
FAULTS = [
    lambda page, level: page.filter(ImageFilter.GaussianBlur(0.6 * level)),
    lambda page, level: noise(page, 9 * level),
    lambda page, level: ImageEnhance.Contrast(page).enhance(1 - 0.22 * level),
    lambda page, level: DAMAGE["JPEG"][0](page, (95, 25, 10, 4)[level]),
]


def page(rng):
    """Draw lines of made-up text on paper that is nearly white."""
    font_size = int(rng.integers(11, 22))
    paper = int(rng.integers(225, 256))
    yellowing = int(rng.integers(20))
    bottom = int(rng.integers(250, 660))
    picture = Image.new("RGB", (500, 700), (paper, paper, paper - yellowing))
    for top in range(40, bottom, int(1.5 * font_size)):
        line = "".join(rng.choice(list("etaoinshrdlucm    "), 900 // font_size))
        ImageDraw.Draw(picture).text((35, top), line, (25, 25, 30), font_size=font_size)
    return picture


def scans(folder, seed, pages):
    """Write each page at every level of one fault, and rate it by that level."""
    rng = np.random.default_rng(seed)
    paths = []
    scores = []
    references = []
    for number in range(pages):
        clean = page(rng)
        fault = FAULTS[number % len(FAULTS)]
        for level in range(LEVELS):
            path = Path(folder, f"{seed}-{number}-{level}.png")
            fault(clean, level).save(path, compress_level=1)
            paths.append(path)
            scores.append(LEVELS - level)
            references.append(str(number))
    return RatedSet(name="scans", paths=paths, scores=scores, references=references)


def one_draw(start, photos, folder, seed):
    """Give the SRCC of each method on new scans and on each set of photos, by a label for the two."""
    train = scans(folder, seed, pages=10)
    test = scans(folder, seed + 1, pages=24)
    scorers = {"as it is": start, "learn": learn(start, train).scorer, "fit": fit_scorer(start.features, train)}
    results = {}
    for rated, features in [(test, Extractor(start.features)(test.paths)), *photos]:
        for method, scorer in scorers.items():
            results[f"{rated.name}, {method}"] = srcc(scorer.score_features(features), rated.scores)
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", help="rated sets of photos")
    parser.add_argument("--model", default="default")
    options = parser.parse_args()

    start = shamisa.load(options.model)
    extract = Extractor(start.features, cache=default_cache())
    photos = [(rated, extract(rated.paths)) for rated in map(load_rated, options.data)]
    with tempfile.TemporaryDirectory() as folder:
        draws = [one_draw(start, photos, folder, seed) for seed in (2, 4, 6)]
    for label in draws[0]:
        values = np.array([draw[label] for draw in draws])
        print(f"{label}: mean {values.mean():.3f} of {values.round(3)}")
