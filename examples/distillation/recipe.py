"""How the built-in models' network is trained."""

import functools
import os

import torch

from distillation.bank import Bank
from distillation.labels import Labels
from distillation.scene_batches import SceneBatches
from distillation.student import Heads, Student
from shamisa.models import Encoder
from shamisa.train import run, warm_cosine

# The first stages take a third of a step's time to train, and hold almost none of the weights.
_FROZEN = ("conv_stem.", "bn1.", "blocks.0.", "blocks.1.")
_FIRST_BATCHES = 60
_HEAD_RATE = 1e-2
_PROJECTOR_RATE = 3e-4
_WARMUP_STEPS = 60
_MOST_WARMUP_SHARE = 0.15


def distil(
    encoder: Encoder,
    bank: Bank,
    labels: Labels,
    out: str | os.PathLike[str],
    *,
    steps: int,
    shamisa: float = 0.0,
    scenes: int = 6,
    rate: float = 3e-4,
    seed: int = 0,
) -> Heads:
    """Train ``encoder`` in place to give the bank's labels, and return its heads. It resumes from ``out``."""
    encoder.projector = None
    for name, parameter in encoder.backbone.named_parameters():
        if name.startswith(_FROZEN):
            parameter.requires_grad_(False)
    other_batches = SceneBatches(bank, labels, scenes, seed + 1)
    torch.manual_seed(seed)
    student = Student(encoder, map(other_batches.draw, range(min(_FIRST_BATCHES, steps))), shamisa=shamisa)
    groups = [
        {"params": [parameter for parameter in encoder.parameters() if parameter.requires_grad], "lr": rate},
        {"params": [student.weight, student.bias, student.attention], "lr": _HEAD_RATE},
        {"params": [student.imitation, student.imitation_bias], "lr": _HEAD_RATE},
    ]
    if student.relations:
        groups.append({"params": student.relations.parameters(), "lr": _PROJECTOR_RATE})
    run(
        student,
        SceneBatches(bank, labels, scenes, seed),
        out,
        steps=steps,
        optimizer=torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0, fused=True),
        schedule=functools.partial(warm_cosine, steps=steps, warmup=min(_MOST_WARMUP_SHARE, _WARMUP_STEPS / steps)),
        settings={"seed": seed, "scenes": scenes, "bank": len(bank), "shamisa": shamisa},
        resume=True,
        workers=1,
    )
    return student.heads()
