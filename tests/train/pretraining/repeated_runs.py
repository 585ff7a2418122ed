"""Run by test_processes.py under torchrun: a complete run, an interrupted one, its resumption, and a failing one."""

import atexit
import json
import os
import signal
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist

from shamisa.train import TrainingInterrupted, run


class Regression(torch.nn.Linear):
    def __init__(self):
        super().__init__(1, 1, bias=False)
        torch.nn.init.zeros_(self.weight)

    def forward(self, inputs, targets):
        return (super().forward(inputs) - targets).square().mean()


class FailingRegression(Regression):
    def forward(self, inputs, targets):
        raise RuntimeError("failure in forward")


def make_batch(step):
    inputs = torch.arange(4.0)[:, None] + step
    return inputs, 2 * inputs


def train_weight(objective, output_directory, **options):
    optimizer = torch.optim.SGD(objective.parameters(), lr=0.01)
    run(objective, make_batch, output_directory, steps=3, optimizer=optimizer, device="cpu", **options)
    return objective.weight.item()


def interrupt_rank_1(record, objective):
    if dist.get_rank() == 1:
        signal.raise_signal(signal.SIGTERM)


def write_report(report, path):
    thread_names = [thread.read_text() for thread in Path("/proc/self/task").glob("*/comm")]
    path.write_text(json.dumps(report | {"gloo_threads_at_exit": [name for name in thread_names if "gloo" in name]}))


def main(output_directory):
    report = {}
    # Exit handlers run in reverse order, so this one follows the library's.
    atexit.register(write_report, report, output_directory / f"{os.environ['RANK']}.json")
    with mock.patch.object(dist, "init_process_group", wraps=dist.init_process_group) as initialize:
        report["uninterrupted_weight"] = train_weight(Regression(), output_directory / "uninterrupted")
        with pytest.raises(TrainingInterrupted):
            train_weight(Regression(), output_directory / "resumed", monitors=[interrupt_rank_1])
        report["resumed_weight"] = train_weight(Regression(), output_directory / "resumed", resume=True)
    report["initialization_count"] = initialize.call_count
    # torchrun terminates the slower rank when the faster one exits, which would prevent its report.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    train_weight(FailingRegression(), output_directory / "failed")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
