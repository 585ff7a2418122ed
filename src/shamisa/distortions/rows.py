"""Distorted images and what was done to each."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import attrs
import numpy as np
import torch
from torch import Tensor

from shamisa.distortions.registry import Distortion


class Row(NamedTuple):
    """One image's values in :class:`Rows`, in its order. The defaults are those of a clean image."""

    item: int
    view: int
    content: int
    composition: int = -1
    level: int = -1
    kind: int = -1
    severity: float = 0.0
    mask_ratio: float = 0.0


def damage_table(applied: Sequence[Mapping[Distortion, float]], kinds: Sequence[Distortion]) -> Tensor:
    """:attr:`Rows.damage`, ``(N, K)``, from each image's severities by distortion."""
    columns = {kind: number for number, kind in enumerate(kinds)}
    table = np.full((len(applied), len(kinds)), -1, np.float32)
    for row, severities in enumerate(applied):
        for distortion, severity in severities.items():
            if (column := columns.get(distortion)) is not None:
                table[row, column] = severity
    return torch.from_numpy(table)


@attrs.frozen(kw_only=True)
class Rows:
    """What was done to the images of a batch: one value per image, so attributes are ``(N,)``, but for ``damage``.

    Clean rows have -1 for composition, level and kind. Index it with a slice or a tensor to select rows.

    Attributes:
        item: The group of views that shares a set of compositions.
        view: The view's number within its item. With two scales per photo, its parity is the scale.
        content: The clean view that the row was made from, numbered through the batch.
        composition: Numbered through the batch.
        level: Which of the composition's severities the row has.
        kind: The varying distortion, as an index into the plan's ``kinds``.
        severity: The varying distortion's severity, in [0, 1]; 0 for clean rows.
        mask_ratio: The share of the image that is damaged, in [0, 1]; 0 for clean rows.
        damage: The severity of every distortion that a row has, ``(N, K)``, with a column for each of the plan's
            ``kinds``. It is -1 for those that the row lacks, because 0 is the mildest level. Rows that you make
            yourself may leave it out.

    Example:
        >>> from shamisa.distortions import Composer, describe_plan
        >>> rows = describe_plan(Composer(compositions=1, levels=2).draw(items=1, seed=0), views=2)
        >>> rows.view
        tensor([0, 1, 0, 0, 1, 1])
        >>> rows[~rows.clean].level
        tensor([0, 1, 0, 1])
        >>> (rows.damage >= 0).sum(1)  # How many distortions each row has.
        tensor([0, 0, 6, 6, 6, 6])
    """

    item: Tensor
    view: Tensor
    content: Tensor
    composition: Tensor
    level: Tensor
    kind: Tensor
    severity: Tensor
    mask_ratio: Tensor
    damage: Tensor | None = None

    @classmethod
    def from_records(cls, records: Sequence[Sequence[float]]) -> "Rows":
        """Build rows on the CPU from plain numbers.

        Args:
            records: One for each image, with its first eight values in the order of the attributes.

        Returns:
            As many rows as there are records.
        """
        columns = zip(*records, strict=True)
        return cls(**{name: torch.tensor(column) for name, column in zip(Row._fields, columns, strict=True)})

    @property
    def clean(self) -> Tensor:
        """Which rows are undamaged, boolean ``(N,)``."""
        return self.composition < 0

    def __len__(self) -> int:
        return len(self.item)

    def columns(self) -> dict[str, Tensor]:
        """Return the attributes by name, each ``(N, ...)``."""
        return attrs.asdict(self, recurse=False, filter=lambda _, column: column is not None)

    def __getitem__(self, index: Tensor | slice) -> "Rows":
        return self._map(lambda column: column[index])

    def to(self, device: torch.device | str) -> "Rows":
        """Return the same rows on ``device``. A copy to a GPU is not waited for."""
        target = torch.device(device)
        return self._map(lambda column: column.to(target, non_blocking=target.type != "cpu"))

    def _map(self, function: Callable[[Tensor], Tensor]) -> "Rows":
        return Rows(**{name: function(column) for name, column in self.columns().items()})


class Batch(NamedTuple):
    """Images, and what was done to each.

    Attributes:
        images: RGB in [0, 1], ``(N, 3, H, W)``.
        rows: N rows, on the images' device.

    Example:
        >>> from shamisa.distortions import Composer, apply_plan
        >>> batch = apply_plan(Composer(compositions=1).draw(items=1, seed=0), torch.rand(1, 2, 3, 32, 32))
        >>> batch.images.shape, len(batch.rows)
        (torch.Size([12, 3, 32, 32]), 12)
    """

    images: Tensor
    rows: Rows
