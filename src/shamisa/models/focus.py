"""``focus`` for a model that has no head for it, from what its head for faults reads as blur in the tiles."""

from torch import Tensor

from shamisa.data.images.tiles import TILES, cut_tiles
from shamisa.models.features import Features
from shamisa.models.networks.heads import FAULTS, LinearHead

_BLUR = FAULTS.index("blur")
# The cost of a blur that makes a picture look soft at full size.
_SOFT = 20.0


def focus_from_faults(faults: Tensor) -> Tensor:
    """Map faults ``(N, 6)`` to ``(N,)``: 100 for no blur, and 50 for one that costs 20."""
    blur = faults[:, _BLUR].clamp(min=0)
    return 100 / (1 + (blur / _SOFT) ** 2)


def focus_of_one_view(features: Features, fault_head: LinearHead, images: Tensor, whole: Tensor) -> Tensor:
    """Show features that have no tiles those of images ``(B, 3, H, W)``, and give each one's sharpest focus, ``(B,)``.

    ``whole`` is the images at their viewing size.
    """
    tiles = cut_tiles(images, whole, size="native")
    faults = fault_head(features.at_size("native")(tiles.flatten(0, 1)))
    return focus_from_faults(faults).view(-1, TILES).amax(1)
