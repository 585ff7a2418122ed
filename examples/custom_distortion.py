"""Add a distortion with one decorator, and pre-train with it.

python examples/custom_distortion.py PHOTOS --out runs/vignette
"""

import argparse

import torch

from shamisa.distortions import Composer, register
from shamisa.train import PRESETS, override, pretrain, read_settings


@register(family="lens", levels=(0.1, 0.3, 0.5, 0.7, 0.95))
def vignette(images, strength, generator):
    """Darken the corners. `strength` is (B, 1, 1, 1), interpolated between the levels."""
    height, width = images.shape[-2:]
    y = torch.linspace(-1, 1, height, device=images.device)
    x = torch.linspace(-1, 1, width, device=images.device)
    towards_corner = (y[:, None] ** 2 + x**2) / 2
    return images * (1 - strength * towards_corner)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos")
parser.add_argument("--out", required=True)
parser.add_argument("--config", help="settings to lay over the cpu preset")
options = parser.parse_args()

distortions = [vignette, "gaussian_blur", "jpeg"]
print(Composer(distortions=distortions, levels=3).draw(items=1, seed=0))
config = override(PRESETS["cpu"], {"steps": 20, "engine": {"distortions": distortions}})
if options.config:
    config = override(config, read_settings(options.config))
pretrain(options.photos, options.out, config)
