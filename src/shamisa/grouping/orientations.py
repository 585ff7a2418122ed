"""The eight orientations of a square image: every combination of mirroring and right-angle rotation."""

from torch import Tensor

ORIENTATION_COUNT = 8


def orient(images: Tensor, orientation: int) -> Tensor:
    """Rotate ``(..., S, S)`` by ``orientation`` right angles, after mirroring if it is 4 or more. 0 is the identity."""
    mirrored = images.flip(-1) if orientation >= ORIENTATION_COUNT // 2 else images
    return mirrored.rot90(orientation, (-2, -1))


def orient_each(images: Tensor, orientations: Tensor) -> Tensor:
    """Apply one of ``orientations``, ``(N,)``, to each of ``images``, ``(N, C, S, S)``."""
    oriented = images.clone()
    for orientation in set(orientations.tolist()) - {0}:
        is_selected = orientations == orientation
        oriented[is_selected] = orient(images[is_selected], orientation)
    return oriented
