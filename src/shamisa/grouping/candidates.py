"""Selecting the few pairs of views that are aligned and verified."""

from typing import NamedTuple

import torch
from torch import Tensor

from shamisa.grouping.layouts import compare_orientations, compute_invariants, nearest_earlier

_UPRIGHT_COUNT = 4
_REORIENTED_COUNT = 4
_MIN_UPRIGHT_COSINE = 0.6
# A mirrored or rotated image is a copy and never another frame, so its layout must agree more closely.
_MIN_REORIENTED_COSINE = 0.8
_CHUNK_SIZE = 256


class Candidates(NamedTuple):
    """The K candidates of each of N views, most similar first. All tensors are ``(N, K)``.

    Attributes:
        indices: Of the candidate views, which precede the view itself.
        orientations: To apply to the candidate views.
        is_valid: False where a view has fewer than K candidates.
    """

    indices: Tensor
    orientations: Tensor
    is_valid: Tensor


def find_candidates(layouts: Tensor) -> Candidates:
    """Find for each of ``layouts``, ``(N, D)``, the most similar earlier ones in any orientation."""
    upright_cosines, upright_indices = nearest_earlier(layouts, _UPRIGHT_COUNT)
    _, reoriented_indices = nearest_earlier(compute_invariants(layouts), _REORIENTED_COUNT)
    chunks = zip(layouts.split(_CHUNK_SIZE), reoriented_indices.split(_CHUNK_SIZE), strict=True)
    all_cosines = torch.cat([compare_orientations(chunk[:, None], layouts[indices]) for chunk, indices in chunks])
    reoriented_cosines, orientations = all_cosines[..., 1:].max(-1)
    is_earlier = reoriented_indices < torch.arange(len(layouts))[:, None]
    is_reoriented = is_earlier & (reoriented_cosines >= all_cosines[..., 0].clamp(min=_MIN_REORIENTED_COSINE))

    candidates = Candidates(
        indices=torch.cat([upright_indices, reoriented_indices], dim=1),
        orientations=torch.cat([torch.zeros_like(upright_indices), orientations + 1], dim=1),
        is_valid=torch.cat([upright_cosines >= _MIN_UPRIGHT_COSINE, is_reoriented], dim=1),
    )
    order = torch.cat([upright_cosines, reoriented_cosines], dim=1).argsort(dim=1, descending=True, stable=True)
    return Candidates(*(values.gather(1, order) for values in candidates))


def are_layouts_similar(first: Tensor, second: Tensor) -> bool:
    """Return whether any of the layouts ``first``, ``(N, D)``, could be a candidate for any of ``second``."""
    if (first @ second.T).max() >= _MIN_UPRIGHT_COSINE:
        return True
    return bool(compare_orientations(first[:, None], second).max() >= _MIN_REORIENTED_COSINE)
