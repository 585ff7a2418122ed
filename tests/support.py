"""Inputs that several test modules make."""

import functools
import os
import tomllib
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import torch
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from torch import nn

from shamisa.data import as_tensor, read_image
from shamisa.distortions import Composer, describe_plan
from shamisa.models import register_backbone
from shamisa.train import PRESETS, build_batches, override

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("SHAMISA_TEST_DATA", ROOT.parent / "shared" / "data"))
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the third-party data in ../shared")
needs_cuda = pytest.mark.cuda
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])

seeds = st.integers(0, 2**31)

TINY_TOML = """
steps = 4
data = { crop = 32, items = 2, photos = 2 }
engine = { compositions = 2, levels = 2 }
model = { backbone = "tiny", projector_hidden = 16, projector_outputs = 8 }
"""


@register_backbone("tiny")
def tiny(pretrained):
    def stage(inputs, outputs):
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.SiLU())

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return nn.Sequential(stage(3, 8), stage(8, 12), stage(12, 16))


class _TinyViT(nn.Module):
    """Returns tokens, with the class token first."""

    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 8, 16, stride=16)
        self.class_token = nn.Parameter(torch.randn(1, 1, 8))
        self.block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)

    def forward(self, images):
        patches = self.patches(images).flatten(2).mT
        return self.block(torch.cat([self.class_token.expand(len(images), -1, -1), patches], dim=1))


@register_backbone("tiny-vit")
def tiny_vit(pretrained):
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return _TinyViT()


def tiny_config(preset="cpu", **changes):
    return override(override(PRESETS[preset], tomllib.loads(TINY_TOML)), changes)


def first_batch(photos, config, device="cpu"):
    return next(build_batches(config, photos).stream([0], device=torch.device(device), workers=1))


def generator(seed=0, device="cpu"):
    return torch.Generator(device).manual_seed(seed)


def normal(seed, *shape, dtype=torch.float32):
    return torch.randn(shape, generator=generator(seed), dtype=dtype)


def drawn_rows(seed):
    return describe_plan(Composer(compositions=2, levels=3).draw(items=2, seed=seed), views=4)


@functools.cache
def sample_photos():
    """Colour photos that no built-in model was trained on."""
    arrays = [
        skimage.data.astronaut(),
        skimage.data.coffee(),
        skimage.data.chelsea(),
        skimage.data.stereo_motorcycle()[0],
    ]
    return [Image.fromarray(array) for array in arrays]


def photo(size=96, number=0):
    """A different square crop for each number."""
    source = sample_photos()[number % 4]
    offset = 40 + 13 * (number // 4)
    return source.crop((offset + 60, offset, offset + 60 + size, offset + size))


def as_floats(picture):
    return as_tensor(np.array(picture)) / 255


def gb82_crops():
    paths = sorted((SHARED / "photos" / "gb82").glob("*.webp"))
    return torch.cat([as_tensor(read_image(path))[..., 176:400, 176:400] for path in paths]).contiguous() / 255


def psnr(first, second):
    return min(60.0, -10 * (first - second).square().mean().log10().item())


def expected_objective(device="cpu"):
    return {
        name: torch.from_numpy(value).to(device)
        for name, value in np.load(SHARED / "expected" / "objective.npz").items()
    }


def write_rated(folder, damage=lambda picture, level: picture.filter(ImageFilter.GaussianBlur(level * 0.7)), first=0):
    """Ten pictures at four levels of damage, and their table."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = ["image,mos,reference,std"]
    for number in range(first, first + 10):
        for level in range(4):
            damage(photo(64, number), level).save(folder / f"p{number}_{level}.png")
            lines.append(f"p{number}_{level}.png,{4.5 - level + number / 100:.2f},p{number},0.5")
    (folder / "labels.csv").write_text("\n".join(lines) + "\n")
    return folder / "labels.csv"
