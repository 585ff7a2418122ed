"""What SHAMISA adds to the built-in models' network: as a term beside the regression, and as a first phase.

    PYTHONPATH=examples python benchmarks/pretraining_gain.py unsplash biq-part tid-part mef h265 upscaled-part \\
        --pristine cid22 clic2025 --cameras cameras --work runs/models --pretrained runs/pretrained

`--work` is the folder of `examples/make_models.py`, which holds the same pictures and the teacher's view of them. The
training is shortened, and the network's own head is measured.
"""

import argparse
from pathlib import Path

import numpy as np

from distillation.bank import Bank
from distillation.measures import WHOLE
from distillation.pictures import all_makers
from distillation.recipe import distil
from make_models import teachers_labels
from shamisa.data import find_images, load_rated
from shamisa.eval import Extractor, srcc
from shamisa.eval.report import markdown_table
from shamisa.models import MOBILENET, SIGLIP, Branch, Features, load_encoder

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("photos")
parser.add_argument("data", nargs="+")
parser.add_argument("--pristine", nargs="+", required=True)
parser.add_argument("--cameras", required=True)
parser.add_argument("--work", type=Path, required=True)
parser.add_argument("--pretrained", help="a run of `shamisa pretrain`, for the first phase")
parser.add_argument("--steps", type=int, default=400)
options = parser.parse_args()

folders = (options.photos, options.pristine, options.cameras)
bank = Bank(options.work / "bank", all_makers(*(list(find_images(folder)) for folder in folders)))
labels, _ = teachers_labels(Features(Branch(SIGLIP), viewing=WHOLE), bank, options.work)
sets = [load_rated(path) for path in options.data]
# Each has a start and the weight of SHAMISA's term.
recipes = {"without": (MOBILENET, 0.0), "as a term": (MOBILENET, 0.01)}
if options.pretrained:
    recipes["as a first phase"] = (options.pretrained, 0.0)

for name, (start, weight) in recipes.items():
    encoder = load_encoder(start)
    heads = distil(
        encoder, bank, labels, options.work / f"{name}, {options.steps}", steps=options.steps, shamisa=weight
    )
    extract = Extractor(Features(Branch(encoder), viewing=WHOLE, tiles=heads.tiles))
    row = {rated.name: srcc(heads.score(extract(rated.paths)), rated.scores) for rated in sets}
    row["mean"] = np.mean(list(row.values()))
    print(markdown_table({name: row}), flush=True)
