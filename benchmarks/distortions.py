"""Each distortion that kornia, torchvision or albumentations also has, at its middle level, on one thread.

Every library gets the layout that it is fastest with: albumentations uint8 arrays, the others float batches.
"""

import argparse
import os

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as A
import cv2
import kornia
import numpy as np
import torch
import torchvision.transforms.v2.functional as V

from shamisa.distortions import DISTORTIONS
from shamisa.distortions.block_dct import tensor_jpeg
from shamisa.eval.report import markdown_table
from timing import PHOTOS, central_crops, milliseconds

CROPS = 5
MIDDLE_SEVERITY = 0.5
JPEG_QUALITY = 24

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--photos", default=PHOTOS)
options = parser.parse_args()
torch.set_num_threads(1)
cv2.setNumThreads(1)

arrays = central_crops(options.photos)[:CROPS]
uint8 = torch.from_numpy(np.stack(arrays)).permute(0, 3, 1, 2).contiguous()
x = uint8 / 255
quality = torch.full((len(arrays),), float(JPEG_QUALITY))


def each(transform):
    """albumentations takes one image at a time."""
    return lambda: [transform(image=array) for array in arrays]


PEERS = {
    "gaussian_blur": {
        "kornia": lambda: kornia.filters.gaussian_blur2d(x, (5, 5), (1.0, 1.0)),
        "torchvision": lambda: V.gaussian_blur(x, [5, 5], [1.0, 1.0]),
        "albumentations": each(A.GaussianBlur((5, 5), (1, 1), p=1)),
    },
    "lens_blur": {"albumentations": each(A.Defocus((4, 4), p=1))},
    "motion_blur": {
        "kornia": lambda: kornia.filters.motion_blur(x, 5, 30.0, 0.0),
        "albumentations": each(A.MotionBlur((5, 5), p=1)),
    },
    "hsv_saturation": {
        "kornia": lambda: kornia.enhance.adjust_saturation(x, 0.1),
        "torchvision": lambda: V.adjust_saturation(x, 0.1),
        "albumentations": each(A.HueSaturationValue(0, (-90, -90), 0, p=1)),
    },
    "color_shift": {"albumentations": each(A.ChromaticAberration(p=1))},
    "jpeg": {
        "kornia": lambda: kornia.enhance.jpeg_codec_differentiable(x, quality),
        "torchvision": lambda: V.jpeg(uint8, JPEG_QUALITY),
        "albumentations": each(A.ImageCompression(quality_range=(JPEG_QUALITY, JPEG_QUALITY), p=1)),
    },
    "white_noise": {
        "kornia": lambda: kornia.augmentation.RandomGaussianNoise(std=0.055, p=1)(x),
        "torchvision": lambda: V.gaussian_noise(x, sigma=0.055),
        "albumentations": each(A.GaussNoise((0.055, 0.055), p=1)),
    },
    "impulse_noise": {
        "kornia": lambda: kornia.augmentation.RandomSaltAndPepperNoise(0.01, p=1)(x),
        "albumentations": each(A.SaltAndPepper((0.01, 0.01), p=1)),
    },
    "multiplicative_noise": {"albumentations": each(A.MultiplicativeNoise(per_channel=True, elementwise=True, p=1))},
    "sensor_noise": {"albumentations": each(A.ISONoise(p=1))},
    "mean_shift_up": {
        "kornia": lambda: kornia.enhance.adjust_brightness(x, 0.115),
        "albumentations": each(A.RandomBrightnessContrast((0.115, 0.115), (0, 0), p=1)),
    },
    "brighten": {"torchvision": lambda: V.adjust_gamma(x, 0.7), "albumentations": each(A.RandomGamma((70, 70), p=1))},
    "darken": {"torchvision": lambda: V.adjust_gamma(x, 1.3), "albumentations": each(A.RandomGamma((130, 130), p=1))},
    "linear_contrast_up": {"albumentations": each(A.RandomToneCurve(p=1))},
    "range_compression": {
        "torchvision": lambda: V.adjust_contrast(x, 0.4),
        "albumentations": each(A.RandomBrightnessContrast((0, 0), (-0.6, -0.6), p=1)),
    },
    "jitter": {"albumentations": each(A.GlassBlur(max_delta=1, iterations=5, p=1))},
    "pixelate": {"albumentations": each(A.Downscale((0.7, 0.7), p=1))},
    "quantization": {
        "kornia": lambda: kornia.enhance.posterize(x, 4),
        "torchvision": lambda: V.posterize(x, 4),
        "albumentations": each(A.Posterize(4, p=1)),
    },
    "color_block": {"albumentations": each(A.CoarseDropout((6, 6), (32, 32), (32, 32), fill="random_uniform", p=1))},
    "patch_shuffle": {"albumentations": each(A.RandomGridShuffle((14, 14), p=1))},
    "oversharpen": {
        "kornia": lambda: kornia.filters.unsharp_mask(x, (13, 13), (6.0, 6.0)),
        "albumentations": each(A.UnsharpMask((13, 13), (6, 6), p=1)),
    },
}


def per_crop(work):
    return milliseconds(work, repeats=15) / len(arrays)


def ours_per_crop(name):
    return per_crop(lambda: DISTORTIONS[name](x, MIDDLE_SEVERITY, torch.Generator()))


def fastest(times):
    if not times:
        return None
    library = min(times, key=times.get)
    return f"{times[library]:.2f} ({library})"


table = {}
for name, peers in PEERS.items():
    times = {library: per_crop(work) for library, work in peers.items()}
    on_tensors = {library: time for library, time in times.items() if library != "albumentations"}
    table[name] = {
        "ours, ms": f"{ours_per_crop(name):.2f}",
        "fastest": fastest(times),
        "fastest on tensors": fastest(on_tensors),
    }
print(markdown_table(table))
print(f"our tensor JPEG: {per_crop(lambda: tensor_jpeg(x, quality)):.2f} ms")
print(f"our tensor JPEG 2000: {ours_per_crop('jpeg2000'):.2f} ms")
