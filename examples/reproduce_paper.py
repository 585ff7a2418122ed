"""Every table and figure of the SHAMISA paper, with the published values beside yours.

    python examples/reproduce_paper.py kadis700k/ref_imgs LIVE CSIQ TID2013 KADID FLIVE SPAQ --out runs/paper

It writes report.html, results.csv with a row for each seed and set, each table as CSV and each figure as PDF. Start it
with torchrun for several GPUs; `--preset cpu` fits two cores. Run it again to resume: finished runs and features are
reused.
"""

import argparse
import json

import torch

import paper_figures
import shamisa
from ablations import (
    ABLATIONS,
    FULL,
    UNTRAINED,
    ablation_table,
    add_arguments,
    announce,
    base_config,
    load_sets,
    measure,
    over_seeds,
    run_folder,
    say,
    train,
    untrained_encoder,
    variants,
)
from shamisa.data import PhotoCrops
from shamisa.eval import Extractor, FullReference, evaluate, full_reference_features
from shamisa.eval.report import Report
from shamisa.runtime import choose_device, process_group, rank, world_size

# SRCC from Naseri and Wang, arXiv 2603.13669.
PUBLISHED = {
    "SHAMISA": {"LIVE": 0.986, "CSIQ": 0.981, "TID2013": 0.904, "KADID-10k": 0.922, "FLIVE": 0.610, "SPAQ": 0.914},
    "ARNIQA": {
        "LIVE": 0.966,
        "CSIQ": 0.962,
        "TID2013": 0.880,
        "KADID-10k": 0.908,
        "FLIVE": 0.595,
        "SPAQ": 0.905,
        "CLIVE": 0.791,
    },
}
LEAST_TEST_IMAGES = 4
OVER_SEEDS = "Each figure of ours is the mean over the seeds, with their standard deviation if there are several."


def add_summary(report, options, config, photos):
    facts = {
        "shamisa": shamisa.__version__,
        "torch": torch.__version__,
        "processes": f"{world_size()} on {choose_device().type}",
        "preset": f"{options.preset}, changed by {options.config.name}" if options.config else options.preset,
        "backbone": f"{config.model.backbone}, from {'published' if config.model.pretrained else 'random'} weights",
        "training": f"{config.steps} steps of {config.batch_size} crops of {config.data.crop} pixels",
        "photos": str(len(photos)),
        "seeds": ", ".join(map(str, options.seeds)),
        "evaluation": f"the paper's protocol and splits, with crops of {options.crop} pixels",
    }
    report.add("This run", table={name: {"value": value} for name, value in facts.items()})


def add_accuracy(report, ours, untrained):
    table = {}
    for name, seeds in ours.items():
        table[name] = {
            "backbone SRCC": untrained[name].median("srcc"),
            "our SRCC": over_seeds([each.median("srcc") for each in seeds]),
            "our PLCC, raw": over_seeds([each.median("plcc") for each in seeds]),
            "our PLCC, logistic": over_seeds([each.median("plcc_logistic") for each in seeds]),
        }
        benchmark, _, _ = name.partition(" (")
        for model, published in PUBLISHED.items():
            if benchmark in published:
                table[name][f"{model}, published"] = published[benchmark]
    note = (
        f"Medians over the splits' test parts. {OVER_SEEDS} The backbone is measured with the weights that training "
        "starts from. Published figures are SRCC, and the paper's PLCC is the raw one."
    )
    at_edge = [name for name, seeds in ours.items() if any(each.evaluation.alpha_at_edge for each in seeds)]
    if at_edge:
        note += f" The ridge penalty was at the edge of the paper's grid on {', '.join(at_edge)}."
    report.add("No-reference accuracy", note=note, table=table)


def add_distortions(report, ours):
    for name, seeds in ours.items():
        srccs = [each.evaluation.per_distortion() for each in seeds]
        table = {}
        for kind, counts in seeds[0].evaluation.distortion_counts().items():
            table[kind] = {"images": counts["images"], "in a test part": counts["test_images"]}
            is_enough = counts["test_images"] >= LEAST_TEST_IMAGES
            table[kind]["our SRCC"] = over_seeds([each[kind] for each in srccs]) if is_enough else "too few"
        if table:
            report.add(f"{name} by distortion", table=table)


def add_transfer(report, ours):
    table = {source: dict.fromkeys(ours) for source in ours}
    for source, seeds in ours.items():
        for target in seeds[0].transfer:
            table[source][target] = over_seeds([each.transfer[target] for each in seeds])
    note = "SRCC, fitted on the row and tested on all of the column. The paper's are the 12 among the synthetic sets."
    report.add("Cross-dataset transfer", note=note, table=table)


def add_full_reference(report, encoders, sets, crop):
    table = {}
    for rated in sets:
        if not rated.reference_paths or not all(path.exists() for path in rated.reference_paths):
            continue
        say(f"Evaluating the full-reference extension on {rated.name}")
        results = []
        for encoder in encoders:
            extractor = Extractor(FullReference(encoder, crop=crop).embedding, cache=True)
            features = full_reference_features(extractor, rated.reference_paths, rated.paths)
            results.append(evaluate(features, rated, standardize=False))
        table[rated.name] = {
            "our SRCC": over_seeds([each.median("srcc") for each in results]),
            "our PLCC, raw": over_seeds([each.median("plcc") for each in results]),
        }
    note = "" if table else "None of these sets has its references' files, which a table's reference column can name."
    report.add("Full-reference extension", note=note, table=table)


def flattened(settings, prefix=""):
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, ", ".join(map(str, value)) if isinstance(value, list) else json.dumps(value)


def add_settings(report, run):
    settings = {key: value for key, value in run.stored_settings().items() if key not in ("seed", "fingerprints")}
    table = {key: {"value": value} for key, value in flattened(settings)}
    report.add("Settings", note="As the runs stored them.", table=table)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_arguments(parser)
    parser.add_argument("--ablations", action="store_true", help="run every ablation, each as long as the method")
    return parser.parse_args()


def main():
    options = parse_arguments()
    config = base_config(options)
    configs = variants(config, options.only or (ABLATIONS if options.ablations else []))
    sets = load_sets(options)
    photos = PhotoCrops(options.photos, size=config.data.crop)
    announce(options, configs)

    encoders = train(options, FULL, config)
    results = measure({UNTRAINED: untrained_encoder(config)} | encoders, sets, options, cross=len(sets) > 1)
    untrained = {}
    ours = {rated.name: [] for rated in sets}
    for each in results.measurements:
        if each.method == UNTRAINED:
            untrained[each.rated.name] = each
        else:
            ours[each.rated.name].append(each)

    report = Report("SHAMISA, reproduced")
    add_summary(report, options, config, photos)
    add_accuracy(report, ours, untrained)
    add_distortions(report, ours)
    if len(sets) > 1:
        add_transfer(report, ours)
    add_full_reference(report, encoders.values(), sets, options.crop)
    if len(configs) > 1:
        report.add("Ablations", note=f"Median test SRCC. {OVER_SEEDS}", table=ablation_table(options, configs, sets))

    # What is left needs no other process.
    if rank() == 0:
        say("Drawing the figures")
        seed = options.seeds[0]
        run = run_folder(options, FULL, seed)
        encoder = next(iter(encoders.values())).cpu()
        first = {name: seeds[0] for name, seeds in ours.items()}
        paper_figures.add_scatter_plots(report, first, seed)
        paper_figures.add_gmad(report, first[sets[-1].name], untrained[sets[-1].name], seed)
        paper_figures.add_embeddings(report, encoder, photos, seed)
        paper_figures.add_graphs(report, encoder, photos, config, run, seed)
        paper_figures.add_curves(report, run, seed)
        add_settings(report, run)
        report.write(options.out / "report.html")
        report.write_parts(options.out / "parts")
        (options.out / "results.csv").write_text(results.as_text("csv"), encoding="utf-8")
        say(f"Wrote {options.out / 'report.html'}, with results.csv and the folder parts beside it")


if __name__ == "__main__":
    with process_group(choose_device()):
        main()
