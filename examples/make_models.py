"""Make the four built-in models. It takes about an hour of two cores and 30 GB, and goes on where it was stopped.

    torchrun --nproc-per-node 2 examples/make_models.py unsplash --pristine cid22 clic2025 --cameras cameras \\
        --rated CLIVE 3 --bfloat16 --work runs/models --out src/shamisa/models/files/weights

Each `--rated` has the weight of one of its images. It also runs under plain python. The model card has the method.
"""

import argparse
import copy
import functools
from pathlib import Path

import torch

from distillation import prompts
from distillation.bank import Bank, kept
from distillation.blanks import faults_with_blanks
from distillation.built_ins import HeadFitter, Rated, with_width
from distillation.focus_calibration import calibrate_focus_head
from distillation.focus_examples import FocusExamples, compute_focus_examples
from distillation.labels import is_judged_by_the_teacher, label
from distillation.map_examples import compute_map_examples
from distillation.material import gather
from distillation.measures import WHOLE
from distillation.packing import memory_of, round_weights, with_rounded_centre
from distillation.pictures import all_makers, fresh_makers
from distillation.reading import read_scenes
from distillation.recipe import distil
from shamisa.data import find_images, load_rated
from shamisa.eval import Extractor
from shamisa.fitting import Examples
from shamisa.models import MOBILENET, SIGLIP, Branch, Features, Scorer, load_encoder, save_scorer
from shamisa.runtime import process_group, rank
from shamisa.train import fit_map_head

# The package has room for the full number of slots in only one model's running sums.
SLOTS = {"default": 2048, "label-free": 1024, "large": 1024, "large-label-free": 1024}


def teachers_labels(teacher, bank, work):
    """Give every shot's labels, and the direction in which the teacher's features get better."""
    judged = is_judged_by_the_teacher(bank).nonzero()[:, 0]
    seen = read_scenes(teacher, bank, judged, work / "teacher-originals", shots=(0,))[:, 0]
    direction = kept(work / "direction.pt", prompts.quality_direction, seen.shape[1])
    return label(bank, seen, prompts.scores_along(direction, seen)), direction


def read_with_both(networks, work, name, *arguments, **options):
    """Put the small network's features of some scenes beside the teacher's."""
    parts = [read_scenes(each, *arguments, work / f"{whose}-{name}", **options) for whose, each in networks.items()]
    return torch.cat(parts, dim=2)


def write_model(name, features, fitted, other_heads, sample, options):
    """Write one model, whose heads are cut or widened to the width of ``sample``."""
    heads = {"head": fitted.head, **other_heads}
    heads = {role: with_rounded_centre(with_width(head, sample.shape[1])) for role, head in heads.items()}
    memory = memory_of(heads["head"], sample, slots=SLOTS[name])
    provenance = {"rated_sets": fitted.rated_sets, "steps": options.steps, "shamisa_weight": options.shamisa}
    # The others take their small network from default's file, and the large ones their teacher from its publisher.
    lenders = ["default", options.teacher][: len(features.branches)]
    borrows = {} if options.whole or name == "default" else dict(enumerate(lenders))
    scorer = Scorer(features, **heads, memory=memory, provenance=provenance)
    save_scorer(scorer, options.out / f"{name}.safetensors", borrows=borrows)
    print(name, *(f"{each['name']} {each['held_out_srcc']:.3f}" for each in fitted.rated_sets), flush=True)


def main(options, device):
    work = options.work
    photos = list(find_images(options.photos))
    pristine = list(find_images(options.pristine))
    cameras = list(find_images(options.cameras))
    sets = [(load_rated(path), float(weight)) for path, weight in options.rated]
    bank = Bank(work / "bank", all_makers(photos, pristine, cameras))
    fresh = Bank(work / "bank", fresh_makers(photos))

    # The large teacher rates the photos, and one small network learns from that and from the engine.
    teacher = Features(Branch(options.teacher), viewing=WHOLE).to(device)
    quick_teacher = copy.deepcopy(teacher).bfloat16() if options.bfloat16 else teacher
    labels, direction = teachers_labels(quick_teacher, bank, work)
    encoder = load_encoder(options.start)
    trained = distil(encoder, bank, labels, work / "student", steps=options.steps, shamisa=options.shamisa)
    small = Features(Branch(encoder), viewing=WHOLE, tiles=trained.tiles).to(device)
    round_weights(small)

    # Both networks, now frozen, read what the heads are fitted to.
    read = functools.partial(read_with_both, {"small": small, "teacher": quick_teacher}, work)
    material = gather(bank, labels, fresh, read)
    both = Features(*small.each_branch(), *teacher.each_branch(), viewing=WHOLE, tiles=small.tiles)
    rated = [Rated(each, Extractor(both, cache=True)(each.paths), weight) for each, weight in sets]
    cells = Examples(*kept(work / "map-examples.pt", lambda: tuple(compute_map_examples(small, photos, pristine))))
    focus_tensors = kept(work / "focus-examples.pt", lambda: tuple(compute_focus_examples(small, photos, cameras)))
    if rank() > 0:
        return

    fitter = HeadFitter(material, trained, direction)
    small_sample = material.sample[:, : len(trained.score.weight)]
    fault_head = faults_with_blanks(trained.faults, small, small_sample)
    other_heads = {
        "map_head": fit_map_head(cells, small),
        "fault_head": fault_head,
        "focus_head": calibrate_focus_head(trained.focus, fault_head, FocusExamples(*focus_tensors)),
    }
    write_model("default", small, fitter.fit(rated, large=False), other_heads, small_sample, options)
    write_model("label-free", small, fitter.fit(large=False), other_heads, small_sample, options)
    write_model("large", both, fitter.fit(rated, large=True), other_heads, material.sample, options)
    write_model("large-label-free", both, fitter.fit(large=True), other_heads, material.sample, options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path, help="unlabelled photos of mixed quality")
    parser.add_argument("--pristine", type=Path, nargs="+", required=True, help="folders of photos with no fault")
    parser.add_argument("--cameras", type=Path, required=True, help="full-size files as cameras wrote them")
    parser.add_argument("--rated", nargs=2, action="append", required=True, metavar=("DATA", "WEIGHT"))
    parser.add_argument(
        "--work", type=Path, required=True, help="a folder for this recipe's pictures, run and features"
    )
    parser.add_argument("--out", type=Path, required=True, help="the folder for the models")
    parser.add_argument("--whole", action="store_true", help="write files that work outside the package too")
    parser.add_argument("--start", default=MOBILENET, help="a backbone, or an encoder from pretrain")
    parser.add_argument("--teacher", default=SIGLIP)
    parser.add_argument("--bfloat16", action="store_true", help="the teacher reads the training pictures in it")
    parser.add_argument("--steps", type=int, default=3800)
    parser.add_argument("--shamisa", type=float, default=0.01, help="the weight of its objective beside the regression")
    with process_group() as chosen:
        main(parser.parse_args(), chosen)
