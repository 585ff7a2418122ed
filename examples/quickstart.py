"""The whole job on scikit-image's sample photos, in about two minutes on two cores.

It pre-trains an encoder for a few steps, fits a head with no human score, and scores damaged copies of a photo that it
has not seen, beside the built-in model. With ratings, `fit_scorer(features, load_rated(TABLE))` fits to those.
"""

import argparse
import io
import tempfile
from pathlib import Path

import skimage.data
from PIL import Image, ImageEnhance, ImageFilter

import shamisa
from shamisa.models import build_features
from shamisa.train import PRESETS, fit_scorer, override, pretrain, read_settings

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=40)
parser.add_argument("--examples", type=int, default=320)
parser.add_argument("--config", type=Path, help="settings to lay over the cpu preset")
options = parser.parse_args()

config = override(PRESETS["cpu"], {"steps": options.steps})
if options.config:
    config = override(config, read_settings(options.config))

with tempfile.TemporaryDirectory() as temporary:
    photos = Path(temporary, "photos")
    photos.mkdir()
    for name in ("chelsea", "coffee", "rocket", "immunohistochemistry", "camera", "hubble_deep_field"):
        pixels = getattr(skimage.data, name)()
        Image.fromarray(pixels).save(photos / f"{name}.png")
    left_view, _, _ = skimage.data.stereo_motorcycle()
    Image.fromarray(left_view).save(photos / "motorcycle.png")

    print(f"Pre-training for {config.steps} steps...", flush=True)
    encoder = pretrain(photos, Path(temporary, "run"), config)
    print("Fitting a label-free head...", flush=True)
    ours = fit_scorer(build_features(encoder), photos=photos, examples=options.examples)

photo = Image.fromarray(skimage.data.astronaut())
jpeg = io.BytesIO()
photo.save(jpeg, "JPEG", quality=8)
pictures = {
    "as taken": photo,
    "slightly blurred": photo.filter(ImageFilter.GaussianBlur(1)),
    "blurred": photo.filter(ImageFilter.GaussianBlur(4)),
    "JPEG quality 8": Image.open(jpeg),
    "underexposed": ImageEnhance.Brightness(photo).enhance(0.2),
}

built_in = shamisa.load()
print(f"{'':18}{'built-in':>10}{'just trained':>14}")
for name, picture in pictures.items():
    print(f"{name:18}{built_in(picture).item():10.1f}{ours(picture).item():14.1f}")
