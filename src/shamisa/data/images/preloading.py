"""Importing the lazily imported decoders before a fork.

A child that is forked while another thread imports a module inherits that module's lock, which is never released.
Importing the module in the forking thread waits for the other thread instead.
"""

import functools
import importlib
import importlib.util
import os

from PIL import Image

from shamisa.data.images.formats import pillow_formats

# imagecodecs imports each codec's extension module when one of its functions is first accessed.
_IMAGECODECS_FUNCTIONS = ("png_decode", "tiff_decode", "jpeg2k_decode", "jpegxl_decode")


@functools.cache
def register_decoder_preloading() -> None:
    """Import the decoders before each fork. A process that never forks imports only those that it uses."""
    if hasattr(os, "register_at_fork"):  # Windows has no fork.
        os.register_at_fork(before=_import_decoders)


@functools.cache
def _import_decoders() -> None:
    pillow_formats()
    Image.init()
    importlib.import_module("puremagic")
    imagecodecs = importlib.import_module("imagecodecs")
    for function_name in _IMAGECODECS_FUNCTIONS:
        getattr(imagecodecs, function_name)
    if importlib.util.find_spec("rawpy"):
        importlib.import_module("rawpy")
