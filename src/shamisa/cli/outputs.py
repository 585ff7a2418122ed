"""Refusing a bad output path before the work starts, and knowing a command's own earlier output."""

import contextlib
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from shamisa.errors import ShamisaError


def is_same_file(first: Path, second: Path) -> bool:
    """Say whether two paths lead to one existing file."""
    return first.exists() and second.exists() and first.samefile(second)


def check_output(out: Path, *, overwrite: bool, suffixes: Sequence[str] = ()) -> None:
    """Refuse a path that cannot be written, has none of the ``suffixes``, or holds a file that is to be kept."""
    if out.is_dir():
        raise ShamisaError(f"{out} is a folder; name a file")
    if suffixes and out.suffix.lower() not in suffixes:
        raise ShamisaError(f"{out} must end in one of {', '.join(suffixes)}")
    folder = next(parent for parent in out.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise ShamisaError(f"cannot write {out}: {folder} is not a writable folder")
    if out.exists() and not overwrite:
        raise ShamisaError(f"{out} exists; add --overwrite to replace it, or choose another name")


class OwnOutput:
    """A picture or a page, which may replace only what the same command wrote there, and only if that is unchanged.

    The record is kept in the cache folder, because not every format can carry a mark, and editors would keep one.
    """

    def __init__(
        self, out: Path, command: str, *, overwrite: bool, suffixes: Sequence[str], inputs: Iterable[Path] = ()
    ) -> None:
        from shamisa.runtime.cache_folder import default_cache

        self._out = out
        self._overwrite = overwrite
        self._suffixes = suffixes
        record_name = hashlib.sha256(os.fsencode(f"{command} {out.resolve()}")).hexdigest()
        self._record = default_cache() / "outputs" / record_name
        if not overwrite and any(is_same_file(out, path) for path in inputs):
            raise ShamisaError(f"{out} is this command's input; add --overwrite to replace it, or choose another name")
        self._check()

    @contextlib.contextmanager
    def writing(self) -> Iterator[Path]:
        """Check the path again, give it to be written, and then record what it holds."""
        self._check()
        yield self._out
        with contextlib.suppress(OSError):  # Without the record, the next run only asks for --overwrite.
            self._record.parent.mkdir(parents=True, exist_ok=True)
            self._record.write_bytes(self._digest())

    def _check(self) -> None:
        check_output(self._out, overwrite=self._overwrite or self._is_ours(), suffixes=self._suffixes)

    def _is_ours(self) -> bool:
        if not self._out.is_file() or not os.access(self._record, os.R_OK):
            return False
        return self._record.read_bytes() == self._digest()

    def _digest(self) -> bytes:
        with self._out.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").digest()
