"""Each step's batch: drawn from (seed, step), cropped by workers, and distorted on the device."""

import contextlib
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import attrs
import torch
from torch import Tensor

from shamisa.data.images.crops import PhotoCrops
from shamisa.distortions import Batch, Composer, LocalComposer, LocalPlan, Plan, apply_local_plan, apply_plan
from shamisa.distortions.apply import items_of, parts_of
from shamisa.errors import ShamisaError
from shamisa.runtime.prefetch import prefetch_on_stream
from shamisa.runtime.processes import own_share, world_size
from shamisa.runtime.threads import get_worker_count, threaded_map
from shamisa.train.loop.batch_sources import Stream
from shamisa.train.pretraining.config import VIEWS_OF_A_PHOTO

_CPU = torch.device("cpu")


class Crops(NamedTuple):
    """What a worker hands over: the plan, this process's share of it, and uint8 ``(items, V, H, W, 3)`` for that."""

    plan: Plan | LocalPlan
    share: slice
    views: Tensor


@attrs.define(eq=False)
class EngineBatches:
    """``items`` groups of ``per_item`` photos, each at two scales, with the damage that ``composer`` draws.

    The batch is the same for any number of processes: they split it by composition, or by item if it is local.
    It is also a sequence of ``steps`` batches on the CPU, for a loop of your own or a ``DataLoader``.

    Attributes:
        steps: Its length.
        takes: How often each photo is cropped at those two scales.
        settings: What a resumed run must have in common with this one.
    """

    photos: PhotoCrops
    composer: Composer | LocalComposer
    items: int = attrs.field(kw_only=True)
    per_item: int = attrs.field(kw_only=True)
    steps: int = attrs.field(kw_only=True)
    takes: int = attrs.field(default=1, kw_only=True)
    seed: int = attrs.field(default=0, kw_only=True)
    settings: dict[str, Any] = attrs.field(factory=dict, kw_only=True)

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Stream:
        return self.stream(range(self.steps), device=_CPU, workers=get_worker_count())

    def __getitem__(self, step: int) -> Batch:
        crops = self.crop(range(self.steps)[step])
        self.photos.report_skipped()
        return self.distort(crops, _CPU)

    def stream(self, steps: Iterable[int], *, device: torch.device, workers: int) -> Stream:
        """This process's share of each step's images, ``(n, 3, H, W)`` and channels-last, and their rows."""
        batches = self._generate_batches(steps, device, workers)
        if device.type != "cuda":
            return batches
        return prefetch_on_stream(batches, device, lambda batch: (batch[0], *batch[1].columns().values()))

    def _generate_batches(self, steps: Iterable[int], device: torch.device, workers: int) -> Stream:
        crop = functools.partial(self.crop, pinned=device.type == "cuda")
        with contextlib.closing(threaded_map(crop, steps, workers=workers)) as loaded:
            for crops in loaded:
                self.photos.report_skipped()
                yield self.distort(crops, device)

    def crop(self, step: int, *, pinned: bool = False) -> Crops:
        """Draw a step's plan, and cut the views that this process's share of it needs."""
        plan: Plan | LocalPlan
        if isinstance(self.composer, LocalComposer):
            images = self.items * self.per_item * self.takes * VIEWS_OF_A_PHOTO
            plan = self.composer.draw(images=images, seed=self.seed, step=step)
            share = _share_of(self.items)
            items = range(self.items)[share]
        else:
            plan = self.composer.draw(items=self.items, seed=self.seed, step=step)
            parts = parts_of(plan)
            share = _share_of(len(parts))
            items = items_of(parts[share])

        first_photo = (step * self.items + items.start) * self.per_item
        positions = range(first_photo, first_photo + len(items) * self.per_item)
        views = self.photos.crop_pixels(positions, takes=self.takes, pin_memory=pinned)
        return Crops(plan, share, views.unflatten(0, (len(items), -1)))

    def distort(self, crops: Crops, device: torch.device) -> Batch:
        """Make this process's share of the batch on ``device``."""
        views = crops.views.to(device, non_blocking=True).movedim(-1, 2).contiguous() / 255
        if isinstance(crops.plan, LocalPlan):
            images, rows, _ = apply_local_plan(crops.plan, views.flatten(0, 1), parts=self.items, share=crops.share)
            return Batch(images.contiguous(memory_format=torch.channels_last), rows)
        return apply_plan(crops.plan, views, share=crops.share, channels_last=True)


def _share_of(parts: int) -> slice:
    if world_size() > parts:
        raise ShamisaError(f"this batch splits over at most {parts} processes; raise data.items")
    return own_share(parts)
