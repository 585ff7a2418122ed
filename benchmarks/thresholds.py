"""What a threshold means: in each band of scores, the share of a rated set's pictures that people rated poor."""

import argparse
import itertools

from shamisa import load
from shamisa.data import load_rated
from shamisa.eval import Extractor, default_cache
from shamisa.eval.report import markdown_table
from shamisa.models import squash

BAND_EDGES = (0, 30, 40, 50, 60, 70, 100)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("--poor", type=float, required=True, help="the human score under which a picture counts as poor")
parser.add_argument("--model", default="default")
options = parser.parse_args()

rated = load_rated(options.data)
scorer = load(options.model)
features = Extractor(scorer.features, cache=default_cache())(rated.paths)
scores = squash(scorer.head(features)).numpy()

table = {}
for low, high in itertools.pairwise(BAND_EDGES):
    in_band = (low <= scores) & (scores < high)
    is_poor = rated.scores[in_band] < options.poor
    share = f"{is_poor.mean():.0%}" if in_band.any() else None
    table[f"{low} to {high}"] = {"pictures": len(is_poor), "rated poor": share}
print(markdown_table(table))
