"""Run by test_processes.py under torchrun: library calls inside a user's own group, which has no CPU backend."""

import os
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch import nn

from shamisa import ShamisaError
from shamisa.data import RatedSet, Viewing
from shamisa.eval import Extractor
from shamisa.models import Branch, Features, LinearHead, Scorer
from shamisa.runtime import process_group, sharded_map
from shamisa.train import FinetuneSettings, RunFolder, build_batches, build_objective, build_optimizer, finetune, run
from tests.support import tiny_config


def initialize_group(device):
    if device.type == "cpu":
        dist.init_process_group("cuda:gloo")
        return
    # NCCL rejects two ranks on one GPU of one host. With distinct host IDs, they connect through loopback sockets.
    os.environ |= {"NCCL_HOSTID": f"rank-{os.environ['RANK']}", "NCCL_IB_DISABLE": "1"}
    torch.cuda.set_device(device)
    dist.init_process_group("nccl")


def build_features():
    return Features(Branch("tiny"), viewing=Viewing(48 * 48))


def list_scored_names(paths):
    features = build_features()
    zeros = torch.zeros(features(torch.zeros(1, 3, 48, 48)).shape[1])
    scorer = Scorer(features, LinearHead(centre=zeros, weight=zeros, bias=torch.zeros(())))
    return [path.name for path, _ in scorer.score_files(paths)]


def train_objective(objective, paths, output_directory, **options):
    config = tiny_config()
    optimizer = build_optimizer(config, objective)
    run(objective, build_batches(config, paths), output_directory, optimizer=optimizer, **options)


def train_on_all_ranks(paths, local_paths, output_directory, device):
    results = {"batch_sizes": []}

    def score_in_monitor(record, encoder):
        results["names_scored_in_monitor"] = list_scored_names(local_paths)

    objective = build_objective(tiny_config())
    objective.register_forward_pre_hook(lambda _, inputs: results["batch_sizes"].append(len(inputs[0])))
    train_objective(objective, paths, output_directory, steps=2, device=device, monitors=[score_in_monitor])
    results["weights"] = objective.encoder.state_dict()
    results["norm_types"] = [type(stage[1]).__name__ for stage in objective.encoder.backbone]
    return results


def train_on_this_rank(paths, output_directory):
    rated = RatedSet(name="local", paths=paths, scores=[1, 2, 3, 4], references=list("abcd"))
    settings = FinetuneSettings(steps=1, batch=2)
    finetune(build_features(), rated, settings=settings, check=False, out=output_directory)
    train_objective(build_objective(tiny_config()), paths, output_directory, steps=1, device="cpu", distributed=False)
    return {
        "finetune_steps": len(RunFolder(output_directory / "whole").records()),
        "run_steps": len(RunFolder(output_directory).records()),
    }


def main(directory, device):
    initialize_group(device)
    user_rank = dist.get_rank()
    paths = sorted(directory.glob("*.png"))
    local_paths = paths[4 * user_rank : 4 * user_rank + 4]
    with pytest.raises(RuntimeError) as cpu_collective_error:
        dist.all_reduce(torch.zeros(1))

    results = {"cpu_collective_error": str(cpu_collective_error.value), "scored_names": list_scored_names(local_paths)}
    results |= train_on_all_ranks(paths, local_paths, directory / "run", device)
    with process_group(device):
        results["sharded"] = list(sharded_map(lambda index: (index, user_rank), range(5)))
        # These counts are around the boundary between two rounds.
        for count in (126, 127, 128, 129, 300):
            assert list(sharded_map(abs, range(count))) == list(range(count))
        with pytest.raises(ShamisaError, match="every rank must pass the same inputs"):
            list_scored_names(local_paths)
        with pytest.raises(ShamisaError, match="every rank must pass the same inputs"):
            list(sharded_map(abs, range(128 + user_rank)))
    results["features"] = Extractor(nn.Flatten())(local_paths)
    results["local_batch_size"] = len(build_batches(tiny_config(), paths)[0].images)
    if user_rank == 0:
        results["rank_0_only"] = train_on_this_rank(local_paths, directory / "local")
    torch.save(results, directory / f"{user_rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), torch.device("cuda:0" if sys.argv[2] == "cuda" else "cpu"))
