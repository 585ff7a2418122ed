"""The engine's time per crop for the paper's batch as training makes it, on one thread, beside JPEG 2000 in Pillow."""

import argparse
import functools
import io

import torch
from PIL import Image

from shamisa.train import PRESETS, build_batches
from timing import PHOTOS, central_crops, elapsed, show

# The paper's batch. Its 12 clean crops are not counted.
DISTORTED_CROPS_PER_BATCH = 240
COMPOSITIONS_PER_BATCH = 8

# The authors' engine takes this many round trips for a crop.
AUTHORS_RATIO = 1.76
JPEG2000_RATIO = 45


def jpeg2000_round_trips(pictures):
    for picture in pictures:
        stream = io.BytesIO()
        picture.save(stream, "JPEG2000", quality_mode="rates", quality_layers=[JPEG2000_RATIO])
        Image.open(stream).load()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--photos", default=PHOTOS)
parser.add_argument("--batches", type=int, default=16, help=f"each has {COMPOSITIONS_PER_BATCH} compositions")
parser.add_argument("--json", action="store_true")
options = parser.parse_args()
torch.set_num_threads(1)
config = PRESETS["paper"]
batches = build_batches(config, options.photos)
pictures = [Image.fromarray(crop) for crop in central_crops(options.photos, config.data.crop)]

engine_ms = 0.0
codec_ms = 0.0
for step in range(options.batches):
    crops = batches.crop(step)
    # Interleaved, so that a busy machine slows both alike.
    engine_ms += elapsed(functools.partial(batches.distort, crops, torch.device("cpu")))
    codec_ms += elapsed(functools.partial(jpeg2000_round_trips, pictures))

per_crop = engine_ms / (DISTORTED_CROPS_PER_BATCH * options.batches)
round_trip = codec_ms / (len(pictures) * options.batches)
figures = {
    "ms_per_crop": per_crop,
    "jpeg2000_round_trip_ms": round_trip,
    "ratio": per_crop / round_trip,
    "times_the_authors": AUTHORS_RATIO * round_trip / per_crop,
    "compositions": COMPOSITIONS_PER_BATCH * options.batches,
}
show(figures, as_json=options.json)
