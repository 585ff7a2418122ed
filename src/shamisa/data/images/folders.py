"""Finding the images under a folder."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from shamisa.data.arguments import AnyPath, as_path
from shamisa.data.images.formats import HEAD_BYTES, starts_as_an_image
from shamisa.data.images.raw import RAW_SUFFIXES
from shamisa.data.images.raw_pairs import find_paired_rendition
from shamisa.data.images.reading import UnreadableImageError

Paths = AnyPath | Iterable[AnyPath]
"""One file or folder, or several."""

IMAGE_SUFFIXES = RAW_SUFFIXES | {
    *(".jfif", ".jpe", ".jpeg", ".jpg", ".mpo", ".j2c", ".j2k", ".jp2", ".jpf", ".jpx", ".jxl"),
    *(".apng", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".heic", ".heif", ".hif"),
    *(".pbm", ".pgm", ".pnm", ".ppm"),
    ".image",  # WebDataset's key for a picture in any format.
    *(".dcm", ".dds", ".exr", ".hdr", ".ico", ".jxr", ".pcx", ".psd", ".qoi", ".svg", ".tga", ".xcf"),
}
"""The suffixes of image files. Formats that cannot be read are among them, so that those are reported."""

UNREAD_ARCHIVE_SUFFIXES = frozenset({".zip", ".7z", ".rar", ".parquet", ".arrow", ".tfrecord", ".tfrecords"})
"""The suffixes of archives that often hold images, and are not read."""

# What Windows, macOS and network drives leave in a folder, in lower case.
_CLUTTER = frozenset({"thumbs.db", "__macosx", "@eadir", "$recycle.bin"})

_OnError = Callable[[UnreadableImageError], None]


def each_path(paths: Paths) -> Iterator[Path]:
    """Each as a ``Path``. One path stands for a list of one, and not for its letters."""
    if isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable):
        paths = [paths]
    return (as_path(path, "paths") for path in paths)


def _raise(error: UnreadableImageError) -> None:
    raise error


def find_images(paths: Paths, *, on_error: _OnError = _raise) -> Iterator[Path]:
    """Yield the files among ``paths`` as given, and the images under its folders in order of name.

    Hidden entries and other systems' clutter are passed over. Links are followed, but no folder is entered twice.
    A file in a folder counts as an image if its suffix or its content says so, unless it is a RAW file
    next to a JPEG or HEIC of the same stem whose metadata or preview agrees with it.

    Args:
        paths: A file or a folder, or several, each as a ``str`` or any ``os.PathLike``.
        on_error: Is told of each folder that cannot be listed. By default the error is raised.

    Yields:
        Each file's path as soon as it is found. It is not validated, so it may yet prove unreadable.

    Raises:
        ShamisaError: If one of ``paths`` is not a path.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     for name in ("b.jpg", "a.png", "notes.txt", ".hidden.png"):
        ...         pathlib.Path(folder, name).touch()
        ...     [path.name for path in find_images(folder)]
        ['a.png', 'b.jpg']
    """
    entered: set[Path] = set()
    for given in each_path(paths):
        if given.is_dir():
            for found in walk(given, entered):
                if isinstance(found, UnreadableImageError):
                    on_error(found)
                elif is_image(found):
                    yield found
        else:
            yield given


def is_passed_over(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or is another system's clutter."""
    return name.startswith(".") or name.lower() in _CLUTTER


def walk(folder: Path, entered: set[Path], *, follow_links: bool = True) -> Iterator[Path | UnreadableImageError]:
    """Yield all that lies under a folder and is no folder, in order of name. It adds to the ``entered`` folders."""
    real_folder = folder.resolve()
    if real_folder in entered:
        return
    entered.add(real_folder)
    try:
        with os.scandir(folder) as entries:
            names = sorted(entry.name for entry in entries)
    except OSError as error:
        yield UnreadableImageError(folder, str(error.strerror))
        return
    for name in names:
        if is_passed_over(name):
            continue
        path = folder / name
        if not follow_links and os.path.islink(path):  # noqa: PTH114
            continue
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where access is denied)
            yield from walk(path, entered, follow_links=follow_links)
        else:
            yield path


def is_image(path: Path) -> bool:
    """Whether something that was found in a folder is an image, by its suffix or its first bytes."""
    if not can_be_opened(path) or find_paired_rendition(path):
        return False
    return path.suffix.lower() in IMAGE_SUFFIXES or starts_as_an_image(head_of(path))


def can_be_opened(path: Path) -> bool:
    """A pipe or a device would block the reader. A dangling link only fails, and is then reported."""
    return os.path.isfile(path) or not os.path.exists(path)  # noqa: PTH110, PTH113


def head_of(path: Path) -> bytes:
    """A file's first bytes, or none if it cannot be read."""
    try:
        with path.open("rb") as stream:
            return stream.read(HEAD_BYTES)
    except OSError:
        return b""
