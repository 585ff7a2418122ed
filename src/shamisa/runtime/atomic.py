"""Writing a file whole or not at all."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a stream whose content replaces a file once it is all on the disk.

    A failure leaves the file as it was, and a replaced file keeps its permissions.

    Args:
        path: The file to write. Missing folders are made.

    Yields:
        A binary stream.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     with atomic_write(Path(folder, "note")) as stream:
        ...         stream.writelines([b"whole"])
        ...     Path(folder, "note").read_bytes()
        b'whole'
    """
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as stream:
            if target.exists():
                _copy_permissions(target, partial)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _copy_permissions(original: Path, copy: Path) -> None:
    shutil.copymode(original, copy)
    status = original.stat()
    # Not everyone may give a file away, nor on Windows. The group goes first, because more may change that.
    with contextlib.suppress(OSError, AttributeError):
        os.chown(copy, -1, status.st_gid)
        os.chown(copy, status.st_uid, -1)
