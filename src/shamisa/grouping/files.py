"""Scoring files, and grouping them when all are seen."""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
import torch
from torch import Tensor

from shamisa.data.images.companions import Families
from shamisa.data.images.finding import SourceFinder
from shamisa.data.images.folders import Paths
from shamisa.data.images.raw import is_named_raw
from shamisa.data.images.reading import UnreadableImageError
from shamisa.data.images.shards import Member, Source
from shamisa.data.images.sources import OpenSource
from shamisa.grouping.fingerprints import FINGERPRINT_KEYS, fingerprint
from shamisa.grouping.joining import find_leaders
from shamisa.grouping.ranking import Facts, best_first
from shamisa.grouping.views import ViewStore, open_view_store
from shamisa.inference.network import Network, Result
from shamisa.inference.runner import map_network
from shamisa.models.diagnosis import diagnosis_of
from shamisa.models.scorer import Scorer, refuse_broken_model
from shamisa.runtime.cache_folder import CacheChoice

GroupedFiles = Iterator[tuple[Source, dict[str, Any] | UnreadableImageError]]
"""Each source with its row or its error."""

_KEPT = (*FINGERPRINT_KEYS, "capture_time", "file_size")


def group_files(
    scorer: Scorer, sources: Paths, *, faults: bool = False, cache: CacheChoice = False, follow_links: bool = True
) -> GroupedFiles:
    """Score files, and group the copies of each picture and the near frames of each scene.

    Args:
        scorer: Any model. It decides the ranks, while pictures are matched by their thumbnails alone.
        sources: Image files, folders to search and tar shards, or one of those. No file gets a second result.
        faults: Add each picture's :class:`~shamisa.models.Diagnosis` to its row.
        cache: A folder that keeps each picture's score and thumbnails, or True for the command's.
        follow_links: Whether the links in a folder are followed.

    Yields:
        First each source that cannot be read, with its :class:`~shamisa.data.UnreadableImageError`, as it is met. Then
        the others in order, each with a dict of its ``score``, ``group`` and ``rank``. Groups are numbered from 1 as
        they appear, and rank 1 is a group's best. A picture that is like no other has a group of its own.

    Example:
        >>> import pathlib, tempfile
        >>> import shamisa
        >>> from PIL import Image
        >>> picture = Image.effect_mandelbrot((400, 300), (-2, -1, 1, 1), 50)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     picture.resize((200, 150)).save(pathlib.Path(folder, "copy.jpg"), quality=20)
        ...     picture.save(pathlib.Path(folder, "original.png"))
        ...     for path, row in group_files(shamisa.load(), folder):
        ...         print(path.name, row["group"], row["rank"])
        copy.jpg 1 2
        original.png 1 1
    """
    prepared = scorer.for_many_images()
    # Ranking uses `focus` wherever the model has it, so that `faults` changes no rank.
    network = _with_fingerprints(prepared.as_network(faults=faults or scorer.fault_head is not None))
    found = SourceFinder(once=True, follow_links=follow_links)(sources)

    rows: list[tuple[Source, dict[str, Any]]] = []
    facts = []
    families = Families()
    with open_view_store() as views:
        for source, result in map_network(network, found, cache=prepared.open_cache(cache)):
            if isinstance(result, UnreadableImageError):
                yield source, result
                continue
            refuse_broken_model(result, source)
            rows.append((source, dict(diagnosis_of(result)) if faults else {"score": float(result["score"])}))
            facts.append(_facts_of(source, result, families))
            views.add_image(result)
        groups = list(_ranked_groups(views, facts))

    for number, places in enumerate(groups, start=1):
        for rank, place in enumerate(places, start=1):
            _, row = rows[place]
            row.update(group=number, rank=rank)
    yield from rows


def _with_fingerprints(network: Network) -> Network:
    def measure(picture: Tensor) -> Result:
        return network.measure(picture) | fingerprint(picture)

    def inspect(source: OpenSource) -> Result:
        return {"capture_time": source.capture_time(), "file_size": source.size}

    return attrs.evolve(network, measure=measure, inspect=inspect, gives=network.gives + _KEPT)


def _facts_of(source: Source, result: Result, families: Families) -> Facts:
    time = float(result["capture_time"])
    path = Path(source.name if isinstance(source, Member) else source)
    is_link = not isinstance(source, Member) and os.path.islink(path)  # noqa: PTH114 (it never raises)
    family = [] if isinstance(source, Member) or is_link else families.of(path)
    return Facts(
        score=float(result["score"]),
        focus=float(result.get("focus", 0)),
        content_shape=tuple(result["view_shapes"][-1].tolist()),
        shape=(int(result["height"]), int(result["width"])),
        spectrum=result["spectrum"].copy(),
        file_size=int(result["file_size"]),
        brightness=float(result["brightness"]),
        top_level=int(result["top_level"]),
        time=None if math.isnan(time) else time,
        has_raw=any(map(is_named_raw, [path, *family])),
        # If a link led its own file, removing the spares would remove the picture. A copy's name is longer.
        standing=(is_link, -len(family), len(path.name)),
    )


def _ranked_groups(views: ViewStore, facts: Sequence[Facts]) -> Iterator[list[int]]:
    """Yield each group's places, best first. Groups come in the order of their first pictures."""
    if not facts:
        return
    scores = torch.tensor([each.score for each in facts])
    times = torch.tensor([math.nan if each.time is None else each.time for each in facts], dtype=torch.float64)
    places_by_leader: dict[int, list[int]] = {}
    for place, leader in enumerate(find_leaders(views, scores=scores, times=times)):
        places_by_leader.setdefault(leader, []).append(place)
    for places in places_by_leader.values():
        yield [places[index] for index in best_first([facts[place] for place in places])]
