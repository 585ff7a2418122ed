"""One model's results by each picture's content, kept from one run to the next."""

import contextlib
import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import safetensors.numpy

from shamisa.data.images.sources import OpenSource
from shamisa.inference.network import Result
from shamisa.inference.orphans import delete_orphans
from shamisa.inference.store import Store
from shamisa.runtime.cache_folder import CacheChoice, cache_folder, cache_limit
from shamisa.runtime.threads import parallel_map

_STORE_NAME = "results.sqlite"


class ResultCache:
    """A model's view of the cache. All models share one store, and so one limit on its size.

    The store holds two kinds of entry: a picture's digest under its file's stamp, and a result under the digests of
    the model and the picture. So a file that is unchanged is not read, and one that was moved is not computed.

    Args:
        folder: Where the store is kept.
        model: The model's part of each key, from :func:`model_key`.
    """

    def __init__(self, folder: Path, model: bytes) -> None:
        self._model = model
        self._store = Store(folder / _STORE_NAME, limit=cache_limit())
        delete_orphans(folder)

    def key_by_reading(self, source: OpenSource) -> bytes | None:
        """Return the key of this model's result for a picture, or None if the picture cannot have one."""
        return self._key(self._read_digest(source))

    def key_if_unchanged(self, source: OpenSource) -> bytes | None:
        """Return what :meth:`key_by_reading` did if the file is unchanged since then, and else None."""
        return self._key(self._known_digest(source))

    def digest_of(self, source: OpenSource) -> bytes | None:
        """Return the digest of a picture's content. A file that is unchanged since it was last met is not read."""
        return self._known_digest(source) or self._read_digest(source)

    def get(self, key: bytes) -> Result | None:
        """Return the result that was put under a key, with its numbers as NumPy arrays."""
        stored = self._store.get(key)
        return None if stored is None else safetensors.numpy.load(stored)

    def put(self, key: bytes, result: Result) -> None:
        """Keep a result that holds only numbers and arrays."""
        arrays = {name: np.asarray(value) for name, value in result.items()}
        self._store.put(key, safetensors.numpy.save(arrays))

    def close(self) -> None:
        """Write what is pending, and let go of the file until the next use."""
        self._store.close()

    def _known_digest(self, source: OpenSource) -> bytes | None:
        return self._store.get(source.stamp) if source.stamp else None

    def _read_digest(self, source: OpenSource) -> bytes | None:
        digest = source.digest()
        if digest and source.stamp and source.is_as_stamped():
            self._store.put(source.stamp, digest)
        return digest

    def _key(self, digest: bytes | None) -> bytes | None:
        return None if digest is None else hashlib.sha256(self._model + digest).digest()


def file_digests(paths: Iterable[Path], choice: CacheChoice) -> list[bytes]:
    """Give the digests of some files' contents, from the cache where it has them. Very large files have none."""
    folder = cache_folder(choice)
    sources = map(OpenSource, paths)
    if folder is None:
        return list(filter(None, parallel_map(OpenSource.digest, sources)))
    with contextlib.closing(ResultCache(folder, model=b"")) as cache:
        return list(filter(None, parallel_map(cache.digest_of, sources)))
