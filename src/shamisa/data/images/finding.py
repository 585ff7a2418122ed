"""Finding every picture that some paths stand for: loose files and the members of shards alike."""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from shamisa.data.arguments import as_path, path_text
from shamisa.data.images.folders import UNREAD_ARCHIVE_SUFFIXES, Paths, can_be_opened, each_path, is_image, walk
from shamisa.data.images.raw_pairs import find_paired_rendition
from shamisa.data.images.reading import UnreadableImageError
from shamisa.data.images.shards import Source, is_shard, read_shard

_log = logging.getLogger(__name__)

_MOST_CONTAINERS_NAMED = 20
_DIGEST_BYTES = 12

Found = Source | UnreadableImageError


class SourceFinder:
    """Turns paths into sources. A file that a folder leads to is passed over if it has been reached before.

    Args:
        once: Pass over such a file even where it is named itself, and a RAW file that is in one list with its JPEG.
        follow_links: Whether the links that a folder holds count.
        warns: Log the files that may hold pictures in a format that is not read.
    """

    def __init__(self, *, once: bool = False, follow_links: bool = True, warns: bool = True) -> None:
        self._follow_links = follow_links
        self._once = once
        self._warnings_left = _MOST_CONTAINERS_NAMED if warns else 0
        self._reached: set[bytes] = set()

    def __call__(self, paths: Paths) -> Iterator[Found]:
        """Yield the files among ``paths`` as they were given, the images under its folders, and its shards' members.

        A folder that cannot be listed and a shard that is damaged give an error in their place.
        """
        if isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable):
            paths = [as_path(paths, "sources")]
        named = set(each_path(paths)) if self._once and isinstance(paths, list) else set()
        for given in paths:
            path = as_path(given, "sources")
            if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where access is denied)
                yield from self._under(path)
            elif named and find_paired_rendition(path) in named:
                continue
            elif self._is_new(path) or not self._once:
                yield from read_shard(path) if is_shard(path) else [given]

    def _under(self, folder: Path) -> Iterator[Found]:
        for path in walk(folder, entered=set(), follow_links=self._follow_links):
            if isinstance(path, UnreadableImageError):
                if self._is_new(Path(path.path)):
                    yield path
            elif is_shard(path):
                if can_be_opened(path) and self._is_new(path):
                    yield from read_shard(path)
            elif is_image(path):
                if self._is_new(path):
                    yield path
            elif path.suffix.lower() in UNREAD_ARCHIVE_SUFFIXES:
                self._warn_of(path)

    def _warn_of(self, path: Path) -> None:
        if not self._warnings_left:
            return
        self._warnings_left -= 1
        more = "" if self._warnings_left else ". Further such files are not named"
        _log.warning("%s was passed over: of archives, only tar files are read%s", path_text(path), more)

    def _is_new(self, path: Path) -> bool:
        """Note a file by its name in its real folder. One that has since been rewritten is new."""
        try:
            status = path.stat()
            folder = path.parent.stat()
        except (OSError, ValueError):  # The reader meets the same error, and names its cause.
            facts: tuple[object, ...] = (str(path),)
        else:
            facts = (folder.st_dev, folder.st_ino, path.name, status.st_ino, status.st_size, status.st_mtime_ns)
        digest = hashlib.blake2b(ascii(facts).encode(), digest_size=_DIGEST_BYTES).digest()
        is_new = digest not in self._reached
        self._reached.add(digest)
        return is_new
