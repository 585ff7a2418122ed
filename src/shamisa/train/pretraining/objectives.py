"""What all pre-training objectives share, and SHAMISA's. Each maps ``(images, rows)`` to a loss."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from shamisa.distortions import Rows
from shamisa.errors import ShamisaError
from shamisa.losses import Loss
from shamisa.models.networks.encoder import Encoder
from shamisa.runtime.collectives import gather
from shamisa.train.pretraining.diagnostics import describe_features, scale_distance
from shamisa.train.pretraining.relations import Relations, modules_among
from shamisa.train.pretraining.starting_weights import StartingWeights

Term = Callable[[Tensor, Tensor, Rows], Tensor]
"""Maps h ``(N, width)``, z ``(N, D)`` and the rows to a scalar that joins the loss."""

_START_PREFIX = "start."


def whole_batch(features: Tensor, rows: Rows) -> tuple[Tensor, Rows]:
    """Join this process's features and rows with the others', for a loss that relates rows. Gradients flow back.

    Args:
        features: This process's, ``(n, ...)``. n may differ between processes.
        rows: Their n rows.

    Returns:
        The features ``(N, ...)`` and rows of all processes, in their order. A lone process gets its own back.

    Example:
        >>> from shamisa.distortions import Composer, describe_plan
        >>> rows = describe_plan(Composer().draw(items=1, seed=0), views=2)
        >>> h, rows = whole_batch(torch.rand(42, 8), rows)
        >>> len(h), len(rows)
        (42, 42)
    """
    own_columns = rows.columns()
    features, *columns = gather(features, *own_columns.values())
    return features, Rows(**dict(zip(own_columns, columns, strict=True)))


class Objective(nn.Module):
    """An encoder with its projector, and further terms. Subclasses add the method's own loss.

    Args:
        encoder: It must have a projector.
        terms: Each maps ``(h, z, rows)`` to a scalar, which joins the loss with weight 1.
        keep_start: When training ends, the backbone's weights move this far back to where they are now.

    Attributes:
        settings: What a resumed run must have in common with this one.
        uses_every_parameter: Whether each step is known to give every trained parameter a gradient.
    """

    def __init__(self, encoder: Encoder, *, terms: Mapping[str, Term] | None = None, keep_start: float = 0.0) -> None:
        super().__init__()
        if encoder.projector is None:
            raise ShamisaError("this objective needs a projector: set encoder.projector")
        self.encoder = encoder
        self.terms = dict(terms or {})
        self.term_modules = modules_among(self.terms)
        self.settings: dict[str, Any] = {}
        self.uses_every_parameter = False
        # Not buffers, which would be moved to the device and sent to every process at each step.
        self.start = StartingWeights(encoder.backbone, share=keep_start, can_be_had_again=encoder.trained)
        nn.Module.register_state_dict_post_hook(self, _save_start)
        nn.Module.register_load_state_dict_pre_hook(self, _load_start)

    @property
    def keep_start(self) -> float:
        """How far the backbone's weights move back when training ends, in [0, 1]."""
        return self.start.share

    def forward(self, images: Tensor, rows: Rows) -> Loss:
        """Give the whole batch's loss, from this process's images in [0, 1], ``(n, 3, H, W)``, and their rows."""
        if self.training and self.keep_start:
            self.encoder.missed_hook = "after_training"
        # Only the backbone runs on this process's share, and in mixed precision.
        h, rows = whole_batch(self.encoder(images), rows)
        others = self._beside_the_encoder(images)
        assert self.encoder.projector is not None
        with torch.autocast(h.device.type, enabled=False):
            h = _widen(h)
            z = self.encoder.projector(h)
            loss = self._loss(h, z, rows, *map(_widen, others))
            for name, term in self.terms.items():
                loss = loss.plus(name, term(h, z, rows), weight=1)
            return loss.logging(describe_features("h", h) | describe_features("z", z))

    def _beside_the_encoder(self, images: Tensor) -> tuple[Tensor, ...]:
        """Any further tensors of the whole batch that :meth:`_loss` needs."""
        return ()

    def _loss(self, h: Tensor, z: Tensor, rows: Rows, *others: Tensor) -> Loss:
        raise NotImplementedError

    def after_training(self) -> None:
        """Move the backbone's weights back by ``keep_start``.

        :func:`run` calls this once, in every process. A loop of your own must too, or saving the encoder will warn.
        """
        self.start.blend_into(self.encoder.backbone)
        self.encoder.missed_hook = None


def _save_start(objective: Objective, state: dict[str, Any], prefix: str, *_: object) -> None:
    objective.start.save_into(state, prefix + _START_PREFIX)


def _load_start(objective: Objective, state: dict[str, Any], prefix: str, *_: object) -> None:
    objective.start.take_from(state, prefix + _START_PREFIX)


def _widen(features: Tensor) -> Tensor:
    return features.to(torch.promote_types(features.dtype, torch.float32))


class ShamisaObjective(Objective):
    """Graph-weighted VICReg on the encoder's features (Naseri and Wang, arXiv 2603.13669).

    Call it with images in [0, 1], ``(N, 3, H, W)``, and their rows, for a :class:`~shamisa.losses.Loss`.

    Args:
        encoder: It must have a projector.
        relations: Maps h, z and the rows to the loss.
        terms: Each maps ``(h, z, rows)`` to a scalar, which joins the loss with weight 1.
        keep_start: When training ends, the backbone's weights move this far back to where they are now, from 0 to 1.
        paired_scales: Whether each damaged view has a twin at the other scale, whose distance is then logged.

    Example:
        >>> from shamisa.distortions import Composer, apply_plan
        >>> from shamisa.models import Projector
        >>> from shamisa.train import PRESETS, RelationalLoss
        >>> encoder = Encoder(nn.Conv2d(3, 8, 3))
        >>> encoder.projector = Projector(inputs=8, hidden=16, outputs=4)
        >>> objective = ShamisaObjective(encoder, RelationalLoss(PRESETS["cpu"], width=8))
        >>> batch = apply_plan(Composer(compositions=1).draw(items=1, seed=0), torch.rand(1, 2, 3, 32, 32))
        >>> list(objective(*batch).terms)
        ['invariance', 'variance', 'covariance', 'energy', 'transport', 'merger']
    """

    def __init__(
        self,
        encoder: Encoder,
        relations: Relations,
        *,
        terms: Mapping[str, Term] | None = None,
        keep_start: float = 0.0,
        paired_scales: bool = True,
    ) -> None:
        super().__init__(encoder, terms=terms, keep_start=keep_start)
        self.relations = relations
        self.paired_scales = paired_scales

    def _beside_the_encoder(self, images: Tensor) -> tuple[Tensor, ...]:
        return gather(images) if getattr(self.relations, "needs_images", False) else ()

    def _loss(self, h: Tensor, z: Tensor, rows: Rows, *others: Tensor) -> Loss:
        loss: Loss = self.relations(h, z, rows, *others)
        if not self.paired_scales:
            return loss
        return loss.logging({"h/scale_distance": scale_distance(h, rows), "z/scale_distance": scale_distance(z, rows)})
