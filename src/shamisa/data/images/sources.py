"""Reading a file or a shard's member once, for both its digest and its pixels."""

import hashlib
import math
import os
import stat
import time
from pathlib import Path

from shamisa.data.arguments import as_path
from shamisa.data.images.capture_times import capture_time
from shamisa.data.images.raw import is_named_raw
from shamisa.data.images.reading import Pixels, read_image
from shamisa.data.images.shards import Member, Source

# A file's times move in steps of up to this, so they cannot vouch for one that changed more recently.
_SETTLED_SECONDS = 2.5
# A larger file is seldom a picture. It is left to the decoder, which can refuse it from its first bytes.
_MOST_BYTES_HELD = 2**28


class OpenSource:
    """One source, whose bytes are read when they are first needed.

    Attributes:
        stamp: Stands for a file's place, size and times, and needs no reading. It is None where those cannot vouch
            for the content: for a shard's member, for a file that has only just changed, and for what is no file.
    """

    def __init__(self, source: Source) -> None:
        self._content: bytes | None = None
        self._status: os.stat_result | None = None
        if isinstance(source, Member):
            self._name: str | os.PathLike[str] = str(source)
            self._content = source.content
        else:
            self._name = source
            self._status = _status_of_file(source)
        self.stamp = _stamp(self._name, self._status)

    @property
    def size(self) -> int:
        """The number of its bytes, or 0 for what is no file."""
        return self._status.st_size if self._status else len(self._content or b"")

    def digest(self) -> bytes | None:
        """Return a digest of all that decides the picture, or None if the source's bytes cannot be held."""
        content = self._read()
        if content is None:
            return None
        # A RAW file's suffix is all that tells it from a TIFF.
        is_raw = is_named_raw(Path(self._name))
        return hashlib.sha256(content).digest() + (b"raw" if is_raw else b"")

    def decode(self) -> Pixels:
        """Return the picture as :func:`read_image` does."""
        content = self._read()
        return read_image(self._name if content is None else content, name=self._name)

    def capture_time(self) -> float:
        """Return when the picture was taken, in seconds by the camera's clock, or NaN if its file does not say."""
        content = self._read()
        return math.nan if content is None else capture_time(content)

    def is_as_stamped(self) -> bool:
        """Say whether the file is still the one that ``stamp`` stands for. It is true where there is no stamp."""
        return self.stamp is None or self.stamp == _stamp(self._name, _status_of_file(self._name))

    def _read(self) -> bytes | None:
        if self._content is None and self._status and self._status.st_size <= _MOST_BYTES_HELD:
            try:
                self._content = Path(self._name).read_bytes()
            except OSError:  # The decoder meets the same error, and names its cause.
                return None
        return self._content


def _status_of_file(path: str | os.PathLike[str]) -> os.stat_result | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (making a Path takes longer than asking)
    except (OSError, ValueError):  # The decoder meets the same error, and names its cause.
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _stamp(path: str | os.PathLike[str], status: os.stat_result | None) -> bytes | None:
    if status is None or time.time() - max(status.st_mtime, status.st_ctime) < _SETTLED_SECONDS:
        return None
    facts = (
        str(as_path(path, "path").absolute()),
        status.st_ino,
        status.st_size,
        status.st_mtime_ns,
        status.st_ctime_ns,
    )
    return hashlib.sha256(ascii(facts).encode()).digest()
