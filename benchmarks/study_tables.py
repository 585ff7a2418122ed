"""Print the tables of the study from the results that study.py wrote.

python benchmarks/study_tables.py benchmarks/study.jsonl
"""

import argparse
from pathlib import Path

import numpy as np

from shamisa.eval.report import markdown_table
from study import METHODS, RATES, UNTRAINED, best_rate, mean_validation, read_results


def over_seeds(values):
    if len(values) == 1:
        return f"{values[0]:.3f}"
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}"


def table_of(results, figures_of):
    """A row for each method, with each of the figures that ``figures_of`` finds in a run's line."""
    table = {}
    for method in (UNTRAINED, *METHODS):
        runs = [figures_of(line) for line in results if line["stage"] == "final" and line["method"] == method]
        if runs:
            table[method] = {name: over_seeds([run[name] for run in runs]) for name in runs[0]}
    return markdown_table(table)


def with_mean(figures):
    return figures | {"mean": np.mean(list(figures.values()))}


def transfers_to_each_set(line):
    """By target, the mean SRCC of the heads that were fitted on each other set."""
    by_target = {name: [] for name in line["transfer"]}
    for of_source in line["transfer"].values():
        for target, srcc in of_source.items():
            by_target.setdefault(target, []).append(srcc)
    return with_mean({f"to {target}": np.mean(srccs) for target, srccs in by_target.items() if srccs})


def tuning_table(results):
    table = {method: dict.fromkeys(f"{rate:g}" for rate in RATES) for method in METHODS}
    for line in results:
        if line["stage"] == "tuning":
            table[line["method"]][f"{line['rate']:g}"] = float(mean_validation(line))
    for method, row in table.items():
        row["chosen"] = f"{best_rate(method, results):g}"
    return markdown_table(table)


def tables(results):
    return {
        "SRCC": table_of(results, lambda line: with_mean(line["srcc"])),
        "PLCC": table_of(results, lambda line: with_mean(line["plcc"])),
        "Transfer": table_of(results, transfers_to_each_set),
        "Tuning": tuning_table(results),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    for title, table in tables(read_results(parser.parse_args().results)).items():
        print(f"{title}\n\n{table}\n")
