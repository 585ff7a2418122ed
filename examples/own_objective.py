"""Train an objective of your own, with the loop's devices, processes, log and resuming.

python examples/own_objective.py PHOTOS --out runs/kinds
"""

import argparse

import torch
import torch.nn.functional as F
from torch import nn

from shamisa.losses import Loss
from shamisa.models import MOBILENET, Encoder
from shamisa.train import PRESETS, RunFolder, build_batches, override, run

# The features have unit length, so a new linear layer's outputs are too small to serve as logits.
LOGIT_SCALE = 20


class NameTheDamage(nn.Module):
    """Classify each crop's distortion. The attribute `encoder` is what the run writes as encoder.safetensors."""

    def __init__(self, encoder, kinds):
        super().__init__()
        self.encoder = encoder
        self.classifier = nn.Linear(encoder.width, 1 + kinds)

    def forward(self, images, rows):
        logits = LOGIT_SCALE * self.classifier(self.encoder(images))
        targets = rows.kind + 1  # Clean rows have kind -1.
        accuracy = (logits.argmax(1) == targets).float().mean()
        # A scalar would do. A Loss also names its terms for the log.
        return Loss({"kind": F.cross_entropy(logits, targets)}, {"kind": 1.0}, measures={"accuracy": accuracy})


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos")
parser.add_argument("--out", required=True)
parser.add_argument("--steps", type=int, default=100)
parser.add_argument("--backbone", default=MOBILENET)
options = parser.parse_args()

torch.manual_seed(0)
config = override(PRESETS["cpu"], {"engine": {"longest": 1}})
objective = NameTheDamage(Encoder(options.backbone), kinds=len(config.engine.distortions))
optimizer = torch.optim.AdamW(objective.parameters(), lr=5e-4)
batches = build_batches(config, options.photos)
run(objective, batches, options.out, steps=options.steps, optimizer=optimizer)
last = RunFolder(options.out).records()[-1]
print(f"accuracy {last['accuracy']:.2f}")
