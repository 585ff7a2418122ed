"""``pretrain``, which puts the factories together."""

import os
from collections.abc import Sequence

import torch

from shamisa.data.images.crops import Photos
from shamisa.models.networks.encoder import Encoder
from shamisa.train.loop.monitors import Monitor
from shamisa.train.loop.running import run
from shamisa.train.pretraining.batches import build_batches, refuse_graphs_without_edges
from shamisa.train.pretraining.config import Config
from shamisa.train.pretraining.optimizers import build_optimizer, build_schedule
from shamisa.train.pretraining.recipe_objective import build_objective
from shamisa.train.pretraining.settings import sections


def pretrain(
    photos: Photos,
    out: str | os.PathLike[str],
    config: Config,
    *,
    encoder: Encoder | None = None,
    device: torch.device | str | None = None,
    checkpoint_every: int = 200,
    resume: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    compiled: bool = False,
    monitors: Sequence[Monitor] = (),
) -> Encoder:
    """Train an encoder on unlabelled photos by a recipe. It is :func:`run` with what the factories build.

    Args:
        photos: A folder, a list of paths, or a torch ``Dataset`` of images.
        out: The folder for ``encoder.safetensors``, the checkpoint and the log.
        config: The recipe, such as ``PRESETS["cpu"]``.
        encoder: Is trained in place. By default a new one is built from ``config.model``.
        device: Where to train. By default it is a GPU, if there is one.
        checkpoint_every: The steps between checkpoints.
        resume: Go on from the checkpoint in ``out``, if there is one.
        overwrite: Replace an earlier run in ``out``.
        workers: Threads that decode and crop. By default there is one per core, up to 16.
        compiled: Run the backbone through ``torch.compile``.
        monitors: Each is called after every step, with its record and the encoder.

    Returns:
        The trained encoder, on ``device`` and in evaluation mode.

    Raises:
        TrainingInterrupted: SIGTERM or Ctrl-C came, and a checkpoint was saved.
        ShamisaError: The recipe, the photos or the folder cannot be used, or training diverged.

    Example:
        >>> import tempfile
        >>> from shamisa.train import PRESETS, override
        >>> tiny = override(PRESETS["cpu"], {"steps": 1, "data": {"crop": 32, "items": 1}})
        >>> photos = [torch.rand(3, 64, 64), torch.rand(3, 64, 64)]
        >>> start = Encoder(torch.nn.Conv2d(3, 8, 3), pretrained=False)
        >>> with tempfile.TemporaryDirectory() as out:
        ...     encoder = pretrain(photos, out, tiny, encoder=start, device="cpu")
        >>> encoder(torch.rand(1, 3, 64, 64)).shape
        torch.Size([1, 8])
    """
    refuse_graphs_without_edges(config)
    batches = build_batches(config, photos)
    objective = build_objective(config, encoder)
    run(
        objective,
        batches,
        out,
        steps=config.steps,
        optimizer=build_optimizer(config, objective),
        schedule=build_schedule(config),
        settings=sections(config, "optimizer"),
        device=device,
        checkpoint_every=checkpoint_every,
        resume=resume,
        overwrite=overwrite,
        workers=workers,
        compiled=compiled,
        monitors=monitors,
    )
    return objective.encoder
