"""The factory of batches."""

import logging

import attrs

from shamisa.data.images.crops import PhotoCrops, Photos
from shamisa.distortions import Composer, LocalComposer
from shamisa.errors import ShamisaError
from shamisa.runtime.processes import rank
from shamisa.train.loop.stored_settings import FINGERPRINTS, as_json
from shamisa.train.pretraining.config import Config
from shamisa.train.pretraining.engine_batches import EngineBatches
from shamisa.train.pretraining.graph_checks import LOCAL_REMEDY
from shamisa.train.pretraining.settings import sections

# These link clean rows, or rows that share a composition. A LocalComposer draws neither.
_GRAPHS_OF_COMPOSITIONS = ("rd", "dd", "rr", "s")
_GRAPHS_OF_KINDS = ("same_type", "local")

_log = logging.getLogger(__name__)


def build_batches(
    config: Config, photos: Photos | PhotoCrops, composer: Composer | LocalComposer | None = None
) -> EngineBatches:
    """Build the recipe's batches, each of which depends on the seed and its step alone.

    Args:
        config: Its ``seed``, ``steps`` and ``data`` are used, and ``engine`` and ``local`` unless there is a composer.
        photos: A folder, a list of paths, a torch ``Dataset`` of images, or crops that are already set up.
        composer: Draws the damage, in place of the recipe's. An objective refuses batches that it cannot learn from:
            a ``LocalComposer``'s need a slide preset, or the graph ``local`` or ``same_type``. With a graph of your
            own, setting the factors ``rd``, ``dd``, ``rr`` and ``s`` to 0 is enough.

    Returns:
        A :class:`BatchSource` of images in [0, 1], ``(N, 3, crop, crop)``, and their rows. It is also a sequence of
        ``config.steps`` such pairs on the CPU, which can be iterated, indexed, or given to a ``DataLoader`` whose
        ``batch_size`` is None.

    Raises:
        ShamisaError: No photo can be read, or what is given as ``composer`` has no ``draw`` method.

    Example:
        >>> import torch
        >>> from shamisa.train import PRESETS, override
        >>> config = override(PRESETS["cpu"], {"data": {"crop": 32, "items": 1}})
        >>> batches = build_batches(config, [torch.rand(3, 64, 64)])
        >>> images, rows = batches[0]
        >>> len(batches), images.shape
        (800, torch.Size([40, 3, 32, 32]))
    """
    if composer is not None and not hasattr(composer, "draw"):
        raise ShamisaError(f"a composer draws plans, as Composer and LocalComposer do; {composer!r} does not")
    if not isinstance(photos, PhotoCrops):
        photos = PhotoCrops(photos, size=config.data.crop, seed=config.seed)
    settings = sections(config, "seed", "data", "engine", "local")
    settings |= {"photos": photos.fingerprint(), "composer": as_json(composer)}
    settings[FINGERPRINTS] = {"images": photos.compute_content_digest()}
    if composer is None:
        composer = _composer(config)
    if isinstance(composer, LocalComposer):
        _warn_of_graphs_without_edges(config)
    return EngineBatches(
        photos,
        composer,
        items=config.data.items,
        per_item=config.data.photos,
        steps=config.steps,
        takes=config.takes,
        seed=config.seed,
        settings=settings,
    )


def _composer(config: Config) -> Composer | LocalComposer:
    if not config.local.enabled:
        return Composer(**attrs.asdict(config.engine, recurse=False))
    local = attrs.asdict(config.local, recurse=False, filter=attrs.filters.exclude("enabled"))
    return LocalComposer(distortions=config.engine.distortions, **local)


def _used(config: Config, graphs: tuple[str, ...]) -> list[str]:
    if config.method != "shamisa":
        return []
    return [name for name in config.graphs.factors.used() if name in graphs]


def refuse_graphs_without_edges(config: Config) -> None:
    """Raise if the recipe's own batches would leave all its metadata graphs empty, as its first step would."""
    empty = _used(config, _GRAPHS_OF_COMPOSITIONS)
    if config.local.enabled and empty and not _used(config, _GRAPHS_OF_KINDS):
        raise ShamisaError(
            f"with local.enabled, every metadata graph ({', '.join(empty)}) is empty, because no row is clean and none "
            f"share a composition; {LOCAL_REMEDY}"
        )


def _warn_of_graphs_without_edges(config: Config) -> None:
    """Warn where only some metadata graphs will be empty. If all are, the objective refuses the batch."""
    empty = _used(config, _GRAPHS_OF_COMPOSITIONS)
    if empty and _used(config, _GRAPHS_OF_KINDS) and rank() == 0:
        _log.warning("Local damage leaves these graphs empty: %s. Set their factors to 0.", ", ".join(empty))
