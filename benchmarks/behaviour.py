"""Do worse pictures score lower? All damage here is made outside our engine."""

import argparse

import numpy as np
from PIL import Image

import shamisa
from pictures import DAMAGE, scores, unseen_photos
from shamisa.eval.report import markdown_table
from timing import PHOTOS


def ladders(scorer, pictures):
    """For each kind of damage, the share of steps that lower the score."""
    clean = scores(scorer, pictures)
    column = {}
    gaps = []
    for name, (damage, levels) in DAMAGE.items():
        ladder = [clean]
        for level in levels:
            damaged = [damage(picture, level) for picture in pictures]
            ladder.append(scores(scorer, damaged))
        lowers = np.diff(ladder, axis=0) < 0
        column[f"{name} {', '.join(map(str, levels))}"] = f"{lowers.mean():.0%}"
        for ruined, score in zip(damaged[:3], ladder[-1], strict=False):
            gaps.append(abs(shamisa.quality_map(scorer, ruined).median().item() - score))
    large = (picture.resize((picture.width * 6, picture.height * 6), Image.LANCZOS) for picture in pictures)
    column["mean score of the clean photos"] = f"{clean.mean():.1f}"
    column["the same, enlarged 6 times"] = f"{scores(scorer, large).mean():.1f}"
    column["widest gap from a ruined picture's score to its map's median"] = f"{max(gaps):.1f}"
    return column


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--photos", default=PHOTOS, help="photos that the models were not trained on")
parser.add_argument("--models", nargs="+", default=["default", "label-free"])
options = parser.parse_args()

pictures = unseen_photos(options.photos)
table = {}
for model in options.models:
    scorer = shamisa.load(model).for_many_images()
    for row, value in ladders(scorer, pictures).items():
        table.setdefault(row, {})[model] = value
print(markdown_table(table))
