"""What a model file keeps of a rated set, so that it can tell when it meets the same images again."""

import heapq
import logging
from collections.abc import Mapping
from typing import Any

from torch import nn

from shamisa.data.ratings.benchmarks import BENCHMARKS
from shamisa.data.ratings.rated_set import RatedSet
from shamisa.inference.cache import file_digests
from shamisa.models.networks.encoder import Encoder
from shamisa.runtime.cache_folder import CacheChoice
from shamisa.runtime.processes import rank

# A set that has a fiftieth of an earlier one's files has one of so many, 99 times in 100.
_FILES_IN_A_SAMPLE = 256
_DIGITS = 12

_log = logging.getLogger(__name__)


def trace_of(rated: RatedSet, cache: CacheChoice = None) -> dict[str, Any]:
    """Give a set's entry for a model's provenance: its name, its size, and short digests of some of its files.

    Args:
        rated: The set.
        cache: As for :class:`Extractor`. It spares reading the files again.

    Returns:
        JSON values. The ``sample`` covers up to 256 files, and tells nothing of what they show.

    Example:
        >>> from shamisa.data import RatedSet
        >>> trace_of(RatedSet(name="one", paths=[__file__], scores=[1], references=["a"]))["images"]
        1
    """
    sample = heapq.nsmallest(_FILES_IN_A_SAMPLE, _digests(rated, cache))
    return {"name": rated.name, "images": len(rated), "sample": " ".join(sample)}


def seen_before(rated: RatedSet, provenance: Mapping[str, Any], cache: CacheChoice) -> Mapping[str, Any] | None:
    """Find the entry of a set that a model learned from and that shares files with this one, under any names."""
    entries: list[Mapping[str, Any]] = [*provenance.get("rated_sets", ()), *provenance.get("learned_sets", ())]
    digests = _digests(rated, cache) if entries else set()
    for entry in entries:
        if not digests.isdisjoint(entry.get("sample", "").split()):
            return entry
        # A benchmark's mirrors may differ in their bytes. Many tables have one name, so theirs is the last resort.
        name_must_do = "sample" not in entry or rated.name in BENCHMARKS
        if name_must_do and entry["name"] == rated.name:
            return entry
    return None


def warn_if_network_has_seen(rated: RatedSet, module: nn.Module, name: str, cache: CacheChoice) -> bool:
    """Warn if an encoder within a module was trained on a set's ratings, and return whether one was."""
    entries = [entry for part in module.modules() if isinstance(part, Encoder) for entry in part.learned_from]
    seen = seen_before(rated, {"rated_sets": entries}, cache)
    if seen and rank() == 0:
        _log.warning(
            "%s was trained on ratings of these images, as the set %s, so no part of %s is held out from it and these "
            "figures flatter it",
            name,
            seen["name"],
            rated.name,
        )
    return seen is not None


def provenance_after(provenance: Mapping[str, Any], *learned: dict[str, Any]) -> dict[str, Any]:
    """A model's provenance once it has learned more, from any sets. Earlier figures no longer hold."""
    after = dict(provenance)
    after["learned_sets"] = [*after.get("learned_sets", ()), *learned]
    if "rated_sets" in after:
        after["rated_sets"] = [_without_figures(entry) for entry in after["rated_sets"]]
    return after


def _without_figures(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if not key.endswith("_srcc") and key != "held_out_images"}


def _digests(rated: RatedSet, cache: CacheChoice) -> set[str]:
    return {digest.hex()[:_DIGITS] for digest in file_digests(rated.paths, cache)}
