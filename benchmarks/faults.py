"""Is the main fault named rightly?

All damage here is made outside our engine.
"""

import argparse
import itertools
from collections import Counter

import numpy as np

import shamisa
from pictures import DAMAGE, unseen_photos
from shamisa.eval.report import markdown_table
from shamisa.models import FAULTS
from shamisa.runtime import parallel_map
from timing import PHOTOS

# Plainly visible levels, in the order in which two faults are applied.
PLAIN = {
    "blur": [("Gaussian blur", 2), ("box blur", 5), ("enlargement", 4)],
    "low_contrast": [("low contrast", 0.4), ("low contrast", 0.25)],
    "underexposure": [("underexposure", 0.35), ("underexposure", 0.2)],
    "overexposure": [("overexposure", 2.2), ("overexposure", 3)],
    "noise": [("noise", 16), ("noise", 32)],
    "compression": [("JPEG", 12), ("JPEG", 7), ("JPEG", 4)],
}


def clipping(picture, share):
    """A fixed gain only brightens a night scene, so this one follows the photo."""
    dimmest_to_clip = np.quantile(np.max(picture, axis=2), 1 - share)
    brighten, _ = DAMAGE["overexposure"]
    return brighten(picture, max(1.5, 255 / max(1, dimmest_to_clip)))


DAMAGE["clipping"] = (clipping, ())
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--photos", default=PHOTOS, help="good photos that the model was not trained on")
parser.add_argument("--model", default="default")
options = parser.parse_args()
pictures = unseen_photos(options.photos)
scorer = shamisa.load(options.model).for_many_images()


def diagnoses(*damage):
    def one(picture):
        for name, level in damage:
            apply, _ = DAMAGE[name]
            picture = apply(picture, level)
        return scorer.diagnose(picture)[0]

    return list(parallel_map(one, pictures))


def shares(found):
    counts = Counter(each["fault"] or "none" for each in found)
    return {name: f"{counts[name] / len(found):.0%}" if counts[name] else "" for name in ("none", *FAULTS)}


table = {"none": shares(diagnoses())}
table |= {kind: shares([each for damage in PLAIN[kind] for each in diagnoses(damage)]) for kind in FAULTS}
table["overexposure that clips a third of the picture"] = shares(diagnoses(("clipping", 0.33)))
table |= {f"{name} {level}": shares(diagnoses((name, level))) for name, level in (("JPEG 2000", 100), ("WebP", 0))}
print(markdown_table(table), end="\n\n")
table = {}
for kinds in itertools.combinations(PLAIN, 2):
    if not all("exposure" in kind for kind in kinds):
        found = diagnoses(*(PLAIN[kind][0] for kind in kinds))
        both = np.mean([set(sorted(FAULTS, key=each.get)[-2:]) == set(kinds) for each in found])
        table[" and ".join(kinds)] = shares(found) | {"both are the largest": f"{both:.0%}"}
print(markdown_table(table))
