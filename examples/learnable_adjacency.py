"""The simplest form of the method: VICReg whose invariance term is weighted by a learnable adjacency.

    python examples/learnable_adjacency.py PHOTOS --out runs/adjacency

The adjacency starts from two graphs: rows with one distortion, and rows whose content a frozen ViT finds alike. Run it
again to resume.
"""

import argparse

from shamisa.models import MOBILENET, Encoder
from shamisa.train import (
    PRESETS,
    RunFolder,
    build_batches,
    build_objective,
    build_optimizer,
    build_schedule,
    override,
    row_graphs,
    run,
)

WIDTH = 64
SETTINGS = {
    "data": {"items": 1},
    "engine": {"compositions": 4, "longest": 1},
    "model": {"projector_outputs": WIDTH},
    "graphs": {
        "factors": {"rd": 0, "dd": 0, "rr": 0, "s": 0, "k": 0, "o": 0, "same_type": 1},
        "merger": "adjacency",
        # Squared distances are about 2 WIDTH, so this penalty keeps each offset within about a quarter.
        "merger_penalty": WIDTH,
    },
    # The variance term halves each group's hinge, so 50 here is the usual 25.
    "loss": {"invariance": 1, "variance": 50, "covariance": 25, "transport": 0, "normalization": "pairs"},
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("photos")
parser.add_argument("--out", default="runs/adjacency")
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--backbone", default=MOBILENET)
parser.add_argument("--content", default="vit_small_patch14_dinov2.lvd142m", help="the frozen content backbone")
parser.add_argument("--pooling", default="class-token", help="the content backbone's; last suits one that is no ViT")
options = parser.parse_args()

config = override(PRESETS["cpu"], SETTINGS)
config = override(config, {"steps": options.steps, "model": {"backbone": options.backbone}})
content = row_graphs.SimilarContent(Encoder(options.content, pooling=options.pooling), threshold=0.7)
objective = build_objective(config, graphs={"content": content})
run(
    objective,
    build_batches(config, options.photos),
    options.out,
    steps=config.steps,
    optimizer=build_optimizer(config, objective),
    schedule=build_schedule(config),
    settings={"content": [options.content, options.pooling]},
    resume=True,
)
last = RunFolder(options.out).records()[-1]
print(f"step {last['step']}: loss {last['loss/total']:.3f}, mean squared offset {last['loss/merger']:.3g}")
