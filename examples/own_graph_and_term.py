"""Pre-train with a graph and a loss term of your own. Run it again to resume, or under torchrun for several GPUs.

python examples/own_graph_and_term.py PHOTOS --out runs/mine
"""

import argparse

import torch.nn.functional as F
from torch import nn

from shamisa.graphs import without_loops
from shamisa.train import (
    PRESETS,
    RunFolder,
    build_batches,
    build_objective,
    build_optimizer,
    build_schedule,
    override,
    read_settings,
    run,
)

MILD_SEVERITY = 0.1
SEVERITY_WEIGHT = 10


def mild_damage(h, rows):
    """A graph is any (N, N) weights of 0 or more. This one links all nearly clean rows, whatever was done to them."""
    mild = (rows.severity < MILD_SEVERITY).float()
    return without_loops(mild[:, None] * mild)


class Severity(nn.Module):
    """A term is any scalar. This one has weights, which are trained and saved with the rest."""

    def __init__(self, width):
        super().__init__()
        self.readout = nn.Linear(width, 1)
        nn.init.zeros_(self.readout.weight)
        nn.init.zeros_(self.readout.bias)

    def forward(self, h, z, rows):
        predicted = self.readout(z)[:, 0]
        return SEVERITY_WEIGHT * F.mse_loss(predicted, rows.severity)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("--out", required=True)
    parser.add_argument("--config", help="settings to lay over the cpu preset")
    options = parser.parse_args()

    config = PRESETS["cpu"]
    if options.config:
        config = override(config, read_settings(options.config))
    severity = Severity(config.model.projector_outputs)
    objective = build_objective(config, graphs={"mild": mild_damage}, terms={"severity": severity})
    run(
        objective,
        build_batches(config, options.photos),
        options.out,
        steps=config.steps,
        optimizer=build_optimizer(config, objective),
        schedule=build_schedule(config),
        resume=True,
    )
    last = RunFolder(options.out).records()[-1]
    print(f"weight/mild {last['weight/mild']:.3f}, loss/severity {last['loss/severity']:.3f}")
