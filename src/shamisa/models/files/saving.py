"""Saving encoders and scorers."""

import logging
import os
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from shamisa.errors import ShamisaError
from shamisa.models.files.container import Stored, write_file
from shamisa.models.networks.encoder import Encoder
from shamisa.models.networks.pooling import POOLINGS
from shamisa.models.scorer import Scorer

_log = logging.getLogger(__name__)


def save_encoder(
    encoder: Encoder, path: str | os.PathLike[str], *, provenance: Mapping[str, Any] | None = None
) -> None:
    """Write an encoder, with its projector if it has one, for :func:`load_encoder`.

    Args:
        encoder: Its backbone and its pooling must have names.
        path: The file, which is replaced whole or not at all.
        provenance: JSON values that say where the encoder came from.

    Raises:
        ShamisaError: A file cannot describe this encoder.

    Example:
        >>> import tempfile
        >>> from shamisa.models import load_encoder
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     save_encoder(load_encoder("default"), f"{folder}/encoder.safetensors")
        ...     load_encoder(folder).width
        960
    """
    if reason := encoder.why_unstorable():
        raise ShamisaError(reason)
    if encoder.missed_hook:
        _log.warning(
            "This encoder's training is not finished: its objective's %s() was not called.", encoder.missed_hook
        )
    description = {
        "backbone": encoder.name,
        "pooling": POOLINGS.name_of(encoder.pooling),
        "projector": None if encoder.projector is None else encoder.projector.settings,
        **_learned_from(encoder),
    }
    tensors = {name: _compact(tensor) for name, tensor in encoder.state_dict().items()}
    write_file(path, Stored("encoder", description, dict(provenance or {}), tensors))


def save_scorer(scorer: Scorer, path: str | os.PathLike[str], *, borrows: Mapping[int, str] | None = None) -> None:
    """Write a scorer for :func:`load`.

    Args:
        scorer: It must be made of our own classes, on backbones and poolings that have names.
        path: The file, which is replaced whole or not at all.
        borrows: Leaves out the weights of some branches. By a branch's number, it names the built-in model whose first
            encoder the branch has, or the backbone whose published weights it has. That is for the built-in models:
            another release's may have another encoder.

    Raises:
        ShamisaError: A file cannot describe this scorer.

    Example:
        >>> import tempfile
        >>> from shamisa.models import load
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     save_scorer(load(size="native"), f"{folder}/mine.safetensors")
        ...     load(f"{folder}/mine.safetensors").features.viewing.size
        'native'
    """
    if reason := scorer.why_unstorable():
        raise ShamisaError(reason)
    borrows = borrows or {}
    description = scorer.description()
    for number, branch in enumerate(description["branches"]):
        branch["borrowed_from"] = borrows.get(number)
        branch |= _learned_from(scorer.features.each_branch()[number].encoder)

    left_out = tuple(f"features.branches.{number}." for number in borrows)
    tensors = {name: _compact(tensor) for name, tensor in scorer.state_dict().items() if not name.startswith(left_out)}
    tensors |= {f"memory.{name}": tensor for name, tensor in scorer.memory.items()}
    write_file(path, Stored("scorer", description, scorer.provenance, tensors))


def _learned_from(encoder: Encoder) -> dict[str, Any]:
    return {"learned_from": encoder.learned_from} if encoder.learned_from else {}


def _compact(tensor: Tensor) -> Tensor:
    """Store in half precision whatever loses nothing by it."""
    if tensor.dtype != torch.float32:
        return tensor
    half = tensor.half()
    return half if half.float().equal(tensor) else tensor
