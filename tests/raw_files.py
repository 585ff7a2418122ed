"""Synthetic RAW files, and the JPEGs that a camera writes next to them."""

import io

import numpy as np
import tifffile
from PIL import ExifTags, Image

from tests.support import photo

PREVIEW = photo(200).resize((300, 200))
CAMERA_MODEL = "Model T"


def encode_dng(image=PREVIEW, *, preview_size=(300, 200), orientation=1, level=20_000, capture_time=None):
    """The preview shows ``image``. The sensor data is a gray that is brighter on the left."""
    sensor = np.full((200, 300), level // 2, np.uint16)
    sensor[:, :150] = level
    file_tags = [(50706, "B", 4, (1, 4, 0, 0)), (274, "H", 1, orientation), (271, "s", 0, "Test")]
    file_tags.append((272, "s", 0, CAMERA_MODEL))
    sensor_tags = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50717, "H", 1, 65535)]
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream) as file:
        preview = np.asarray(image.resize(preview_size))
        file.write(
            preview,
            photometric="rgb",
            subfiletype=1,
            subifds=1,
            datetime=capture_time,
            extratags=file_tags,
            metadata=None,
        )
        file.write(sensor, photometric="cfa", extratags=sensor_tags, metadata=None)
    return stream.getvalue()


def encode_jpeg(image=PREVIEW, *, capture_time=None, camera_model=CAMERA_MODEL):
    exif = Image.Exif()
    if capture_time:
        exif[ExifTags.Base.Model] = camera_model
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = capture_time
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=90, exif=exif)
    return stream.getvalue()
