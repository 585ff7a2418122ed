"""SLIDE-IQA's objective."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from shamisa.distortions import Rows
from shamisa.losses import Loss, bounded_contrast
from shamisa.models.networks.encoder import Encoder, Projector
from shamisa.runtime.collectives import gather
from shamisa.train.loop.checks import Check, enforce
from shamisa.train.pretraining.config import VIEWS_OF_A_PHOTO
from shamisa.train.pretraining.objectives import Objective, Term


class SlideObjective(Objective):
    """MoCo v3 with threshold-bounded exclusion (SLIDE-IQA: Durbha et al., arXiv 2606.29162).

    A predictor's queries meet a momentum encoder's keys in :func:`~shamisa.losses.bounded_contrast`, with no queue.
    Call it with images in [0, 1], ``(N, 3, H, W)``, and their rows, for a :class:`~shamisa.losses.Loss`. The batch is
    a :class:`~shamisa.distortions.LocalComposer`'s, in which each two consecutive rows show one photo.

    It needs no hook: the momentum encoder moves once for each update of the weights, in any loop.

    Args:
        encoder: It must have a projector.
        predictor: Maps z to a query of the same width.
        terms: Each maps ``(h, z, rows)`` to a scalar, which joins the loss with weight 1.
        keep_start: When training ends, the backbone's weights move this far back to where they are now, from 0 to 1.
        gamma: Rows of one kind are ignored if their damaged shares differ by more. 1 turns that off.
        temperature: Divides the cosines between queries and keys.
        momentum: The share of its weights that the momentum encoder keeps at each step.

    Example:
        >>> from shamisa.distortions import LocalComposer, apply_local_plan
        >>> encoder = Encoder(nn.Conv2d(3, 8, 3))
        >>> encoder.projector = Projector(inputs=8, hidden=16, outputs=4)
        >>> objective = SlideObjective(encoder, Projector(inputs=4, hidden=16, outputs=4))
        >>> images, rows, _ = apply_local_plan(LocalComposer().draw(images=8, seed=0), torch.rand(8, 3, 32, 32))
        >>> list(objective(images, rows).terms)
        ['contrast']
    """

    def __init__(
        self,
        encoder: Encoder,
        predictor: Projector,
        *,
        terms: Mapping[str, Term] | None = None,
        keep_start: float = 0.0,
        gamma: float = 0.3,
        temperature: float = 0.2,
        momentum: float = 0.99,
    ) -> None:
        super().__init__(encoder, terms=terms, keep_start=keep_start)
        self.predictor = predictor
        self.momentum_encoder = copy.deepcopy(encoder).requires_grad_(False)
        self.gamma = gamma
        self.temperature = temperature
        self.momentum = momentum
        # One of the encoder's weights, as the last pass found it. If it has changed since, there was an update.
        self._last_seen: Tensor | None = None
        nn.Module.register_state_dict_pre_hook(self, _follow_before_saving)
        nn.Module.register_load_state_dict_post_hook(self, _forget_after_loading)

    def _beside_the_encoder(self, images: Tensor) -> tuple[Tensor, ...]:
        self._follow_any_update()
        self._last_seen = self._watched_weight().clone()
        return gather(self.momentum_encoder(images))

    def _loss(self, h: Tensor, z: Tensor, rows: Rows, *others: Tensor) -> Loss:
        assert self.momentum_encoder.projector is not None
        if self.gamma < 1:
            enforce([_has_local_damage(rows)])
        queries = self.predictor(z)
        keys = self.momentum_encoder.projector(*others)
        # A photo's keys count as neither positive nor negative for its own queries.
        photo = rows.content // VIEWS_OF_A_PHOTO
        contrast = bounded_contrast(
            queries,
            keys,
            query_kind=rows.kind,
            key_kind=rows.kind,
            query_ratio=rows.mask_ratio,
            key_ratio=rows.mask_ratio,
            gamma=self.gamma,
            temperature=self.temperature,
            ignore=photo[:, None] == photo,
        )
        return Loss({"contrast": contrast}, {"contrast": 1})

    @torch.no_grad()
    def after_step(self) -> None:
        """Move the momentum encoder towards the trained one. Where a loop does not call this, the next pass does."""
        update_averages = get_ema_multi_avg_fn(self.momentum)
        update_averages(list(self.momentum_encoder.parameters()), list(self.encoder.parameters()), None)
        self._last_seen = None

    def after_training(self) -> None:
        """Follow the last update, and then move the backbone's weights back by ``keep_start``."""
        self._follow_any_update()
        self._last_seen = None
        super().after_training()

    def _watched_weight(self) -> Tensor:
        trained = [weight for weight in self.encoder.parameters() if weight.requires_grad]
        return (trained[-1] if trained else self.encoder.mean).detach()

    def _follow_any_update(self) -> None:
        if self._last_seen is None:
            return
        weight = self._watched_weight()
        if not weight.is_meta and not weight.equal(self._last_seen.to(weight)):
            self.after_step()


def _follow_before_saving(objective: SlideObjective, *_: object) -> None:
    objective._follow_any_update()


def _forget_after_loading(objective: SlideObjective, *_: object) -> None:
    objective._last_seen = None


def _has_local_damage(rows: Rows) -> Check:
    # A LocalComposer may happen to draw no box, but it leaves no image clean.
    is_boxed = (rows.mask_ratio > 0) & (rows.mask_ratio < 1)
    return Check(
        failed=rows.clean.any() & ~is_boxed.any(),
        message="the slide method excludes pairs by their damaged share, but these batches are a Composer's, whose "
        "damage always covers the image; use a LocalComposer, or set slide.gamma = 1 to train without exclusion",
    )
