"""SLIDE-IQA's testbed: train four encoders at equal compute, and probe them on damage inside boxes.

    python examples/local_damage.py TRAINING_PHOTOS TEST_PHOTOS --out runs/local [--rated DATA ...]

The two folders must hold different photos. Finished runs are reused.
"""

import argparse
from pathlib import Path

from shamisa.data import PhotoCrops, load_rated
from shamisa.distortions import PAPER_DISTORTIONS
from shamisa.eval import (
    CONDITIONS,
    PROBE_CLASSES,
    Extractor,
    default_cache,
    embed_images,
    evaluate,
    make_probe_set,
    probe_accuracies,
    vif_agreement,
)
from shamisa.eval.figures import tsne_plots
from shamisa.eval.report import Report, markdown_table
from shamisa.models import Branch, Encoder, Features, load_encoder
from shamisa.train import PRESETS, override, pretrain, read_settings

# A SLIDE step costs about this many SHAMISA steps on as many crops, because its momentum encoder runs too.
SLIDE_COST = 1.3
# The condition on which features are compared with VIF, and drawn.
SHOWN = "25-50%"
LOCAL_GRAPH = read_settings(Path(__file__).with_name("local_graph.toml"))


def variants(size, steps, changes):
    """Give each variant's configuration, by its name."""
    slide = override(PRESETS[f"slide-{size}"], {"steps": steps} if steps else {})
    longer = {"steps": round(slide.steps * SLIDE_COST)}
    same_start = {
        "model": {"backbone": slide.model.backbone, "keep_pretrained": 0},
        "engine": {"distortions": PAPER_DISTORTIONS},
    }
    configs = {
        "SHAMISA, global distortions": override(PRESETS[size], longer | same_start),
        "SLIDE without exclusion": override(slide, {"slide": {"gamma": 1}}),
        "SLIDE": slide,
        "local graph (ours)": override(override(slide, LOCAL_GRAPH), longer),
    }
    return {name: override(config, changes) for name, config in configs.items()}


def probe_sets(folder, *, crop, per_class, seed):
    photos = PhotoCrops(folder, size=crop)
    return {condition: make_probe_set(photos, condition, per_class=per_class, seed=seed) for condition in CONDITIONS}


def probe(encoders, options, report):
    """Report how well a linear probe on each encoder names the distortion."""
    train = probe_sets(options.photos, crop=options.crop, per_class=options.per_class, seed=0)
    test = probe_sets(options.test_photos, crop=options.crop, per_class=options.per_class * 2 // 3, seed=1)
    table = {}
    for name, encoder in encoders.items():
        accuracies = probe_accuracies(encoder, train=train, test=test)
        table[name] = {
            each: f"{100 * accuracies['global'][each]:.1f} / {100 * accuracies['matching'][each]:.1f}"
            for each in CONDITIONS
        }
        table[name]["SRCC with VIF"] = vif_agreement(encoder, test[SHOWN])
    print(markdown_table(table))
    report.add("Probe accuracy", note="Per cent, with the probe trained on global / on matching damage.", table=table)

    _, classes = test[SHOWN].present.nonzero(as_tuple=True)
    kinds = [PROBE_CLASSES[number].name for number in classes]
    for name in ("untrained", "SLIDE"):
        features = embed_images(encoders[name], test[SHOWN].images)
        report.add(f"t-SNE on {SHOWN} masks: {name}", figures=[tsne_plots(features, kinds=kinds)])


def two_branches(perceptual, options, report):
    """Report how well each branch, and both together, predict human scores."""
    semantic = load_encoder(options.semantic)
    extract = Extractor(Features(Branch(perceptual), Branch(semantic, halvings=[1])), cache=default_cache())
    # Each channel gives a mean and a deviation.
    width = 2 * sum(perceptual.stage_widths)
    columns = {"perceptual (SLIDE)": slice(width), "semantic": slice(width, None), "both": slice(None)}
    table = {name: {} for name in columns}
    for rated in map(load_rated, options.rated):
        features = extract(rated.paths)
        for name, own in columns.items():
            table[name][rated.name] = evaluate(features[:, own], rated).median()
    print(markdown_table(table))
    report.add("Two branches", note="Median test SRCC under the default protocol.", table=table)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("test_photos", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--rated", type=Path, nargs="*", default=[], help="rated sets for the two-branch model")
    parser.add_argument(
        "--semantic", default="vit_small_patch14_dinov2.lvd142m", help="or vit_small_patch16_dinov3.lvd1689m"
    )
    parser.add_argument("--size", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--config", type=Path, help="settings to lay over every variant")
    parser.add_argument("--per-class", type=int, default=60, help="probe training images per class and condition")
    parser.add_argument("--crop", type=int, default=128, help="the probe images' size")
    options = parser.parse_args()

    changes = read_settings(options.config) if options.config else {}
    configs = variants(options.size, options.steps, changes)
    start = configs["SLIDE"].model
    encoders = {"untrained": Encoder(start.backbone, pretrained=start.pretrained).eval()}
    for number, (name, config) in enumerate(configs.items()):
        encoders[name] = pretrain(options.photos, options.out / f"variant-{number}", config, resume=True).cpu()
    report = Report("Localized degradations")
    probe(encoders, options, report)
    if options.rated:
        two_branches(encoders["SLIDE"], options, report)
    report.write(options.out / "report.html")


if __name__ == "__main__":
    main()
