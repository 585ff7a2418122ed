"""The files that belong to an image: its paired RAW file, and the sidecars that editors and phones write."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from shamisa.data.arguments import AnyPath, as_path
from shamisa.data.images.folders import IMAGE_SUFFIXES, UNREAD_ARCHIVE_SUFFIXES, is_image, is_passed_over
from shamisa.data.images.raw import is_named_raw
from shamisa.data.images.shards import is_shard

# darktable numbers the sidecars of a picture's further versions.
_VERSION = re.compile(r"_\d\d(?=\.\w+\.xmp$)", re.IGNORECASE)
# Backup tools and downloaders append these to a name. The file may be a RAW file that its content does not identify.
_RENAMED_IMAGE = re.compile(
    rf"({'|'.join(map(re.escape, sorted(IMAGE_SUFFIXES)))})([_~][^.]*|\.~?\d+~?|\.(bak|old|orig))$", re.IGNORECASE
)


def with_companions(pictures: Iterable[AnyPath], *, scored: Iterable[AnyPath] = ()) -> Iterator[Path]:
    """Yield each image, followed by its paired RAW file and its sidecars.

    A sidecar has the image's name with another or an additional suffix. A file that gets its own row is never a
    companion, and neither is an archive. Where several images share a stem, such as a JPEG and a PNG, their common
    companions are yielded only if all are in ``pictures``, so that an image that stays does not lose them.

    Args:
        pictures: Image files.
        scored: Files that were scored by name. A RAW file among them is an image even if it is paired with a JPEG.

    Yields:
        Each file once.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     for name in ("a.jpg", "a.jpg.json", "a.xmp", "b.xmp"):
        ...         Path(directory, name).touch()
        ...     [path.name for path in with_companions([Path(directory, "a.jpg")])]
        ['a.jpg', 'a.jpg.json', 'a.xmp']
    """
    families = Families(as_path(path, "scored") for path in scored)
    listed_image_counts: Counter[tuple[Path, str]] = Counter()
    yielded: set[Path] = set()
    for given in pictures:
        image = as_path(given, "pictures")
        if image in yielded:
            continue
        family = families.get_family(image)
        stem = image.stem.casefold()
        listed_image_counts[image.parent, stem] += image in family.images
        is_last_of_stem = listed_image_counts[image.parent, stem] == family.image_counts[stem]
        for path in (image, *family.list_companions(image, include_shared=is_last_of_stem)):
            if path not in yielded:
                yielded.add(path)
                yield path


class Family:
    """Files of one directory with related names, divided into images and their companions.

    Attributes:
        images: The files that get their own row.
        image_counts: The number of ``images`` for each case-folded stem.
    """

    def __init__(self, sidecar_names: dict[Path, str], images: set[Path]) -> None:
        self.images = images
        self.image_counts = Counter(image.stem.casefold() for image in images)
        self._companions_by_name: defaultdict[str, list[Path]] = defaultdict(list)
        self._companions_by_stem: defaultdict[str, list[Path]] = defaultdict(list)
        owner_names = {path.name for path in sidecar_names if path.suffix and (path in images or is_named_raw(path))}
        for path, sidecar_name in sidecar_names.items():
            if path in images or _may_contain_images(path):
                continue
            owner = Path(Path(sidecar_name).stem)
            if owner.name in owner_names:
                self._companions_by_name[owner.name].append(path)
            else:
                has_two_suffixes = owner.suffix.lower() in IMAGE_SUFFIXES and not is_named_raw(path)
                self._companions_by_stem[(owner.stem if has_two_suffixes else owner.name).casefold()].append(path)

    def list_companions(self, image: Path, *, include_shared: bool) -> list[Path]:
        """Return the files that extend the name of ``image``, and optionally those that only share its stem."""
        companions = list(self._companions_by_name.get(image.name, ()))
        if include_shared and image in self.images:
            for path in self._companions_by_stem.get(image.stem.casefold(), ()):
                companions += [path, *self._companions_by_name.get(path.name, ())]
        return sorted(companions, key=lambda path: path.name)


class Families:
    """Finds the companions of images. Each directory is listed once, and each file is classified at most once.

    Args:
        scored: Files that count as images even if a search of their directory would give them no row.
    """

    def __init__(self, scored: Iterable[Path] = ()) -> None:
        self._scored_raw_files = {_resolve_directory(path) for path in scored if is_named_raw(path)}
        self._listings: dict[Path, dict[str, dict[Path, str]]] = {}
        self._families: dict[tuple[Path, str], Family] = {}

    def of(self, picture: Path) -> list[Path]:
        """Return ``picture`` and its companions, including those that it shares with other images."""
        return [picture, *self.get_family(picture).list_companions(picture, include_shared=True)]

    def get_family(self, image: Path) -> Family:
        """Return the family of ``image``."""
        directory = image.parent
        prefix = _get_name_prefix(image.name)
        if directory not in self._listings:
            self._listings[directory] = _list_by_prefix(directory)
        if (directory, prefix) not in self._families:
            sidecar_names = self._listings[directory].pop(prefix, {})
            self._families[directory, prefix] = Family(sidecar_names, set(filter(self._has_row, sidecar_names)))
        return self._families[directory, prefix]

    def _has_row(self, path: Path) -> bool:
        return is_image(path) or (is_named_raw(path) and _resolve_directory(path) in self._scored_raw_files)


def _list_by_prefix(directory: Path) -> dict[str, dict[Path, str]]:
    """Group the files of ``directory`` by name prefix. Each maps to its name without darktable's version number."""
    try:
        with os.scandir(directory) as entries:
            files = [entry for entry in entries if not os.path.isdir(entry)]  # noqa: PTH112 (it never raises)
    except OSError:  # A directory may let its files be read, and not be listed.
        return {}
    names = {entry.name for entry in files if not is_passed_over(entry.name)}
    listing: dict[str, dict[Path, str]] = {}
    for name in names:
        first_version = _VERSION.sub("", name)
        # A picture's own name may end in two digits too.
        is_a_version = Path(name).stem not in names and Path(first_version).stem in names
        sidecar_name = first_version if is_a_version else name
        listing.setdefault(_get_name_prefix(sidecar_name), {})[directory / name] = sidecar_name
    return listing


def _get_name_prefix(name: str) -> str:
    """``IMG_1.CR2``, ``img_1.xmp`` and ``IMG_1.CR2.xmp`` have the same prefix."""
    return name.partition(".")[0].casefold()


def _resolve_directory(path: Path) -> Path:
    return Path(os.path.realpath(path.parent), path.name)


def _may_contain_images(path: Path) -> bool:
    is_archive = path.suffix.lower() in UNREAD_ARCHIVE_SUFFIXES or is_shard(path)
    return is_archive or _RENAMED_IMAGE.search(path.name) is not None
