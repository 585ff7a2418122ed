"""A page for culling a folder."""

import hashlib
import math
import os
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.data.images.reading import UnreadableImageError
from shamisa.data.images.shards import Member, Source, with_content
from shamisa.data.images.viewing import as_picture
from shamisa.inference.network import Network, Result
from shamisa.inference.runner import Outcome, map_network
from shamisa.models import FAULTS, Scorer
from shamisa.models.diagnosis import VISIBLE
from shamisa.models.maps import anchor, judge_cells
from shamisa.models.networks.heads import squash, unsquash
from shamisa.report.pages import compute_preview_size, preview, write_page

# Browsers struggle with pages much beyond this.
MOST_PICTURES = 2000
_PREVIEW_SIDE = 560
# More pictures share the pixels that this many would have, which bounds the size of a page.
_MOST_FULL_PREVIEWS = 1000
_HISTOGRAM_BINS = 50

Listed = Sequence[tuple[Source, Mapping[str, Any]]]


class CardRenderer:
    """Computes the preview and the map cells that a gallery shows for each image.

    Args:
        scorer: Computes the map cells.
        image_count: The expected number of images on the page, which determines the preview size.
    """

    def __init__(self, scorer: Scorer, *, image_count: int) -> None:
        self._scorer = scorer.for_many_images()
        self._preview_side = round(_PREVIEW_SIDE * min(1, math.sqrt(_MOST_FULL_PREVIEWS / max(1, image_count))))
        self._image_count = image_count
        self._prerendered: dict[Source, Result] = {}

    def prerender(self, source: Source, image: Tensor) -> None:
        """Render a decoded uint8 ``image``, ``(1, 3, H, W)``, so that :meth:`render_sources` need not decode it."""
        # Bounds the memory if files are added after they were counted.
        if len(self._prerendered) < self._image_count:
            self._prerendered[source] = self._render_image(image)

    def render_sources(self, sources: Sequence[Source]) -> Iterator[Outcome]:
        """Yield each source with its ``preview``, ``cells`` and ``digest``, or its error.

        Prerendered sources come first.
        """
        yield from ((source, self._prerendered[source]) for source in sources if source in self._prerendered)
        remaining_sources = with_content(source for source in sources if source not in self._prerendered)
        network = Network(forward=lambda image: {}, measure=self._render_image)
        yield from map_network(network, remaining_sources)

    def _render_image(self, image: Tensor) -> Result:
        cells, _ = judge_cells(self._scorer, image)
        encoded_preview = _encode_preview(image, side=self._preview_side)
        return {"cells": cells.cpu().float(), "preview": encoded_preview, "digest": _compute_pixel_digest(image)}


def write_gallery(
    listed: Listed,
    path: str | os.PathLike[str],
    *,
    scorer: Scorer,
    scores: Sequence[float],
    renderer: CardRenderer | None = None,
) -> None:
    """Write the first 2,000 ``listed`` pictures, with their maps, under a histogram of all ``scores``.

    If the scorer names faults, each picture's row must hold its diagnosis. Images that ``renderer`` has prerendered
    are not decoded again.
    """
    has_groups = any("group" in row for _, row in listed)
    shown = (_group_by_group(listed) if has_groups else listed)[:MOST_PICTURES]
    counts, _ = np.histogram(scores, _HISTOGRAM_BINS, range=(0, 100))
    write_page(
        "gallery.html",
        path,
        title="Image quality",
        total=len(scores),
        listed=len(listed),
        shown=len(shown),
        counts=counts.tolist(),
        faults=FAULTS if scorer.fault_head else (),
        has_groups=has_groups,
        visible=VISIBLE,
        working_folder=_working_folder_from(path),
        cards=_cards(shown, scorer, renderer or CardRenderer(scorer, image_count=len(shown))),
    )


def _group_by_group(listed: Listed) -> Listed:
    """Pictures that stand alone come last, so that a full page leaves out those first."""
    with_spares = {row["group"] for _, row in listed if row["rank"] > 1}
    return sorted(listed, key=lambda entry: (entry[1]["group"] not in with_spares, entry[1]["group"], entry[1]["rank"]))


def _working_folder_from(page: str | os.PathLike[str]) -> str:
    """The folder that the pictures' paths start from, as a URL that is relative to the page."""
    try:
        way = os.path.relpath(Path.cwd().resolve(), Path(page).resolve().parent)
    except ValueError:  # On Windows, no way leads to another drive.
        return f"{Path.cwd().as_uri()}/"
    return urllib.parse.quote(os.fsencode(f"./{Path(way).as_posix()}/"))


def _cards(shown: Listed, scorer: Scorer, renderer: CardRenderer) -> Iterator[dict[str, Any]]:
    """Yield what the page's script knows of each picture."""
    rows = dict(shown)
    for source, result in renderer.render_sources([source for source, _ in shown]):
        # A shard may have several members of one name.
        card = {"path": str(source), "repeat": source.repeat if isinstance(source, Member) else 0}
        card["in_shard"] = isinstance(source, Member)
        row = rows[source]
        if isinstance(result, UnreadableImageError):  # It changed after it was scored.
            yield {**card, **row}
            continue
        card["digest"] = result["digest"]
        cells = result["cells"]
        if scorer.anchors_map:
            cells = anchor(cells, unsquash(torch.tensor([row["score"]], dtype=torch.float64)))
        yield {**card, **row, "picture": result["preview"], "map": squash(cells[0]).round().long().tolist()}


def _compute_pixel_digest(image: Tensor) -> str:
    """Return the key under which the page stores the rating of a uint8 ``image``, ``(1, 3, H, W)``."""
    pixels = image[0].permute(1, 2, 0).contiguous().cpu().numpy()
    digest = hashlib.sha256(str(pixels.shape).encode())
    digest.update(pixels.data)
    return digest.hexdigest()


def _encode_preview(image: Tensor, *, side: int) -> str:
    """Downscale a uint8 ``image``, ``(1, 3, H, W)``, to at most ``side`` pixels per side, as a JPEG data URI."""
    _, _, height, width = image.shape
    size = compute_preview_size((height, width), side=side)
    # torch's uint8 kernel is several times as fast as Pillow's, and needs no full-size copy of the image.
    downscaled = F.interpolate(image, size, mode="bicubic", antialias=True)
    return preview(as_picture(downscaled[0]), side=side)
