"""Run by test_processes.py, alone and under torchrun: saves one step's results, and what processes decide."""

import copy
import sys

import torch

from shamisa import ShamisaError
from shamisa.models import MOBILENET, Encoder
from shamisa.runtime import process_group, rank
from shamisa.runtime.batch_norm import share_batch_statistics
from shamisa.train import build_objective, build_optimizer, pretrain
from shamisa.train.loop.memory import _saved_bytes_per_image, fit_in_memory
from shamisa.train.loop.updates import Updater
from tests.support import first_batch, tiny_config

CONFIGS = {
    "paper": tiny_config("paper"),
    "uneven shares": tiny_config("cpu", data={"items": 1}, engine={"compositions": 3}),
    "slide": tiny_config("slide-cpu", data={"photos": 6}, local={"per_kind": 4}),
    "vicreg": tiny_config("vicreg-cpu", engine={"clean_share": 0.0}),
    "arniqa": tiny_config("arniqa-cpu", engine={"clean_share": 0.0}),
    "a graph of the images": tiny_config("cpu"),
}


def alike_in_brightness(h, rows, images):
    brightness = images.mean((1, 2, 3)) + rows.damage.mean(1)
    return (-(brightness[:, None] - brightness).abs()).exp()


def one_step(photos):
    results = {}
    for name, config in CONFIGS.items():
        # In float32, the order of summation alone moves these gradients by 2e-5.
        graphs = {"brightness": alike_in_brightness} if name == "a graph of the images" else {}
        objective = build_objective(config, graphs=graphs).double()
        images, rows = first_batch(photos, config)
        Updater(objective, build_optimizer(config, objective))(images.double(), rows, 0)
        gradients = [parameter.grad.flatten() for parameter in objective.parameters() if parameter.requires_grad]
        results[f"{name} gradients"] = torch.cat(gradients)
        results[f"{name} statistics"] = torch.cat([buffer.flatten() for buffer in objective.encoder.buffers()])
    return results


def memory_decisions():
    """Only the second process is short of memory: first a little, then wholly."""
    images = torch.zeros(4, 3, 64, 64)
    plain = Encoder(MOBILENET, pretrained=False)
    shared = Encoder(MOBILENET, pretrained=False)
    decisions = []
    share_batch_statistics(shared, images.device)
    for available in (int(1.3 * 4 * _saved_bytes_per_image(plain, images)) + 1000, 0):
        try:
            free = available if rank() else 10**12
            decisions.append(fit_in_memory([copy.deepcopy(shared)], images, state=0, available=free))
        except ShamisaError:
            decisions.append("refused")
    return decisions


def blended_own_module(photos, out):
    """Each process builds other weights. All of the way back is to the first one's, from which all trained."""
    torch.manual_seed(rank())
    module = torch.nn.Conv2d(3, 4, 3)
    built = module.weight.detach().clone()
    config = tiny_config(steps=1, model={"keep_pretrained": 1})
    pretrain(photos, out, config, encoder=Encoder(module, pretrained=True), device="cpu")
    return {"built": built, "blended": module.weight.detach()}


if __name__ == "__main__":
    photos, out = sys.argv[1:]
    with process_group(torch.device("cpu")):
        results = one_step(photos) | {"memory": memory_decisions()} | blended_own_module(photos, f"{out}/run")
        torch.save(results, f"{out}/{rank()}.pt")
