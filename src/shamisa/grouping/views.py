"""Storage for the views of many images."""

import contextlib
import tempfile
import threading
from collections.abc import Iterator
from typing import IO

import numpy as np
import torch
from torch import Tensor

from shamisa.grouping.fingerprints import COLOUR_SIDE, SIDE, Thumbnails, decode_preview
from shamisa.inference.network import Result

# Previews are read only for candidate pairs, so beyond this total they are moved to a temporary file.
_MAX_PREVIEW_BYTES_IN_MEMORY = 128 * 2**20


class ViewStore:
    """Holds views in contiguous buffers: one array per view would take twice the memory.

    Args:
        preview_file: An empty binary file, which receives the encoded previews.

    Attributes:
        image_indices: The index of each view's image, in the order of the calls to :meth:`add_image`.
        long_sides: The longer side of each view, in pixels of its image.
    """

    def __init__(self, preview_file: IO[bytes]) -> None:
        self.image_indices: list[int] = []
        self.long_sides: list[int] = []
        self._grey = bytearray()
        self._colour = bytearray()
        self._preview_file = preview_file
        self._preview_offsets = [0]
        self._preview_lock = threading.Lock()

    def add_image(self, result: Result) -> None:
        """Append the views of one :func:`fingerprint`."""
        image_index = self.image_indices[-1] + 1 if self.image_indices else 0
        self.image_indices += [image_index] * len(result["view_shapes"])
        self.long_sides += result["view_shapes"].max(1).tolist()
        self._grey += result["view_grey"].tobytes()
        self._colour += result["view_colour"].tobytes()
        self._preview_file.write(result["view_previews"].tobytes())
        self._preview_offsets += (self._preview_offsets[-1] + result["view_preview_lengths"].cumsum()).tolist()

    def get_thumbnails(self) -> Thumbnails:
        """Return the thumbnails of all views, without a copy. No image can be added after that."""
        grey = np.frombuffer(self._grey, np.uint8).reshape(-1, 1, SIDE, SIDE)
        colour = np.frombuffer(self._colour, np.uint8).reshape(-1, 3, COLOUR_SIDE, COLOUR_SIDE)
        return Thumbnails(torch.from_numpy(grey), torch.from_numpy(colour))

    def read_preview(self, view_index: int) -> Tensor:
        """Return a view's grey preview as uint8 ``(1, 1, H, W)``. It is thread-safe."""
        start, end = self._preview_offsets[view_index : view_index + 2]
        with self._preview_lock:
            self._preview_file.seek(start)
            content = self._preview_file.read(end - start)
        return decode_preview(content)


@contextlib.contextmanager
def open_view_store() -> Iterator[ViewStore]:
    """Yield an empty store, and delete its temporary file on exit."""
    with tempfile.SpooledTemporaryFile(_MAX_PREVIEW_BYTES_IN_MEMORY) as preview_file:
        yield ViewStore(preview_file)
