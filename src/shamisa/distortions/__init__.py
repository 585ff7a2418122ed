"""The distortion engine: batched, on the device of its input, with a severity per image."""

from typing import TYPE_CHECKING, Any

from shamisa.distortions import blur, brightness, camera, color, compression, contrast, harmless, noise, spatial
from shamisa.distortions.apply import apply_composition, apply_plan, describe_plan
from shamisa.distortions.block_dct import pillow_jpeg
from shamisa.distortions.compose import CAMERA_DISTORTIONS, PAPER_DISTORTIONS, Composer, Composition, Plan, Step
from shamisa.distortions.contact_sheets import contact_sheet
from shamisa.distortions.filters import gaussian_filter
from shamisa.distortions.local import (
    Damage,
    LocalBatch,
    LocalComposer,
    LocalPlan,
    apply_local_plan,
    describe_local_plan,
)
from shamisa.distortions.regions import Box, box_masks, distort_inside, draw_box, mask_ratio
from shamisa.distortions.registry import DISTORTIONS, Distortion, register
from shamisa.distortions.rows import Batch, Rows

if TYPE_CHECKING:
    from shamisa.distortions.random_damage import RandomDamage

__all__ = [
    "CAMERA_DISTORTIONS",
    "DISTORTIONS",
    "PAPER_DISTORTIONS",
    "Batch",
    "Box",
    "Composer",
    "Composition",
    "Damage",
    "Distortion",
    "LocalBatch",
    "LocalComposer",
    "LocalPlan",
    "Plan",
    "RandomDamage",
    "Rows",
    "Step",
    "apply_composition",
    "apply_local_plan",
    "apply_plan",
    "blur",
    "box_masks",
    "brightness",
    "camera",
    "color",
    "compression",
    "contact_sheet",
    "contrast",
    "describe_local_plan",
    "describe_plan",
    "distort_inside",
    "draw_box",
    "gaussian_filter",
    "harmless",
    "mask_ratio",
    "noise",
    "pillow_jpeg",
    "register",
    "spatial",
]


def __getattr__(name: str) -> Any:
    # Deferred, because nothing else here needs torchvision, which is slow to import.
    if name == "RandomDamage":
        from shamisa.distortions.random_damage import RandomDamage

        return RandomDamage
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
