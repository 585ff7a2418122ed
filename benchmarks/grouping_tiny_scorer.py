"""A scorer with one layer, for benchmarks in which scoring only costs time. As a script, it runs the CLI with it."""

import torch

import shamisa.cli
import shamisa.models as models
from shamisa.data import Viewing


def build_tiny_scorer(*arguments, **options):
    torch.manual_seed(0)
    encoder = models.Encoder(torch.nn.Conv2d(3, 4, 8, stride=8))
    features = models.Features(models.Branch(encoder), viewing=Viewing(size="native"))
    head = models.LinearHead(centre=torch.zeros(8), weight=torch.ones(8), bias=50)
    return models.Scorer(features, head)


if __name__ == "__main__":
    models.load = build_tiny_scorer
    shamisa.cli.main()
