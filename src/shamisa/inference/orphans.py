"""Deleting the cache entries that earlier releases wrote, which no key leads to any more."""

import contextlib
import re
from pathlib import Path

# The folder may be one of the user's own, so only files with the very names that we wrote count.
_ORPHAN = re.compile(
    r"scores/[0-9a-f]+-[01]\.sqlite(-wal|-shm)?"
    r"|features/[0-9a-f]+/[0-9a-f]{64}\.safetensors"
    r"|features-1/[0-9a-f]+/[0-9a-f]{64}\.npy"
)
_PLACES = ("scores/*", "features/*/*", "features-1/*/*")


def delete_orphans(folder: Path) -> None:
    """Delete them, and the folders that this leaves empty. What cannot be deleted stays."""
    for place in _PLACES:
        with contextlib.suppress(OSError):
            orphans = [path for path in folder.glob(place) if _ORPHAN.fullmatch(path.relative_to(folder).as_posix())]
            for path in orphans:
                path.unlink(missing_ok=True)
            _delete_empty_parents(orphans, within=folder)


def _delete_empty_parents(paths: list[Path], *, within: Path) -> None:
    parents = {parent for path in paths for parent in path.parents if within in parent.parents}
    # A folder sorts before what is in it.
    for parent in sorted(parents, reverse=True):
        if not any(parent.iterdir()):
            parent.rmdir()
