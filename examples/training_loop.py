"""A hand-written training loop from the blocks, with nothing from shamisa.train.

python examples/training_loop.py PHOTOS --out encoder.safetensors
"""

import argparse

import torch

from shamisa import graphs
from shamisa.data import PhotoCrops
from shamisa.distortions import Composer, apply_plan
from shamisa.losses import GraphVICReg, transport_alignment
from shamisa.models import MOBILENET, Encoder, Projector, save_encoder

TEMPERATURE = 0.1

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos")
parser.add_argument("--out", required=True)
parser.add_argument("--steps", type=int, default=100)
parser.add_argument("--backbone", default=MOBILENET)
options = parser.parse_args()

torch.manual_seed(0)
photos = PhotoCrops(options.photos, size=96)
composer = Composer(compositions=6, levels=3, longest=3)
encoder = Encoder(options.backbone)
projector = Projector(inputs=encoder.width, hidden=512, outputs=64, batch_norm=True)
prototypes = graphs.Prototypes(width=encoder.width)
merger = graphs.HypernetworkMerger(graphs=4)
criterion = GraphVICReg(invariance=25, variance=50, covariance=2, transport=20, energy=0, normalization="weight")
trained = torch.nn.ModuleList([encoder, projector, prototypes, merger])
optimizer = torch.optim.AdamW(trained.parameters(), lr=5e-4)

for step in range(options.steps):
    views = photos.views([2 * step, 2 * step + 1]) / 255  # Two photos, each at two scales.
    plan = composer.draw(items=1, seed=0, step=step)
    images, rows = apply_plan(plan, views[None])
    h = encoder(images)
    logits = prototypes(h)
    log_p = (logits / TEMPERATURE).log_softmax(1)

    same_level = graphs.same_level_graph(composition=rows.composition, level=rows.level, scale=rows.view % 2)
    same_composition = graphs.distorted_distorted_graph(composition=rows.composition, severity=rows.severity)
    neighbours = graphs.nearest_neighbour_graph(h.detach(), neighbours=4)
    same_prototypes = graphs.transport_graph(log_p.detach())
    # The factors are the cpu preset's. The graphs of features get small ones, because at first they link by content.
    merged = merger([2 * same_level, 0.5 * same_composition, 0.05 * neighbours, 0.05 * same_prototypes])

    transport = transport_alignment(log_p, graphs.sinkhorn_assignments(logits), same_level)
    loss = criterion(projector(h), merged.graph, transport=transport)
    loss = loss.plus("merger", merged.penalty, weight=3)

    optimizer.zero_grad()
    loss.total.backward()
    optimizer.step()
    print(step, {name: round(term.item(), 3) for name, term in loss.terms.items()})

save_encoder(encoder, options.out)
