"""The objectives that came before SHAMISA's: VICReg, ARNIQA and CONTRIQUE. Each is a loss of z and the rows."""

import functools
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from shamisa.distortions import Rows
from shamisa.losses import GraphVICReg, Loss, supervised_contrast
from shamisa.models.networks.encoder import Encoder
from shamisa.train.loop.checks import Check, enforce
from shamisa.train.pretraining.config import VIEWS_OF_A_PHOTO, Config
from shamisa.train.pretraining.objectives import Objective, Term

RowLoss = Callable[[Tensor, Rows], Loss]
"""Maps embeddings z, ``(N, D)``, and their rows to a loss."""


def vicreg_loss(z: Tensor, rows: Rows, *, invariance: float = 25, variance: float = 25, covariance: float = 1) -> Loss:
    """Give plain VICReg (Bardes et al., arXiv 2105.04906), whose pair is two crops of one photo with the same damage.

    Args:
        z: Embeddings, ``(N, D)``.
        rows: Their N rows, from the batches of the vicreg method: a photo has four views, which are two takes at
            two scales. The two takes of one scale are a pair.
        invariance: The weight of the mean squared difference within a pair.
        variance: The weight of the variance term.
        covariance: The weight of the covariance term.

    Returns:
        What :func:`~shamisa.losses.vicreg` gives for those pairs.

    Example:
        >>> from shamisa.distortions import Composer, describe_plan
        >>> rows = describe_plan(Composer(compositions=1, levels=1, clean_share=0).draw(items=1, seed=0), views=4)
        >>> vicreg_loss(torch.eye(2).repeat(2, 1), rows).terms["invariance"]
        tensor(0.)
    """
    takes = rows.view // VIEWS_OF_A_PHOTO
    photo = takes // 2
    take = takes % 2
    pairs = _same_damage_and_scale(rows) & _alike(photo) & ~_alike(take)
    enforce([_each_has_a_partner(pairs, "vicreg")])

    criterion = GraphVICReg(invariance=invariance, variance=variance, covariance=covariance, energy=0)
    sides = torch.stack([take == 0, take == 1], dim=1)
    return criterion(z, pairs.to(z.dtype), membership=sides)


def arniqa_loss(z: Tensor, rows: Rows, *, temperature: float = 0.1) -> Loss:
    """Give ARNIQA's NT-Xent (Agnolucci et al., arXiv 2310.14918).

    A crop's positive is another photo's crop with the same damage at the same scale. All others are negatives, and the
    hardest are those with the same damage at the other scale.

    Args:
        z: Embeddings, ``(N, D)``.
        rows: Their N rows. An item has two photos, each at two scales.
        temperature: Divides the cosines.

    Returns:
        A loss with the one term ``contrast``.

    Example:
        >>> from shamisa.distortions import Composer, describe_plan
        >>> rows = describe_plan(Composer(compositions=1, levels=1, clean_share=0).draw(items=1, seed=0), views=4)
        >>> arniqa_loss(torch.eye(2).repeat(2, 1), rows, temperature=1).total
        tensor(0.5514)
    """
    positive = _same_damage_and_scale(rows) & ~_alike(rows.view)
    enforce([_each_has_a_partner(positive, "arniqa")])
    return Loss({"contrast": supervised_contrast(z, positive, temperature=temperature)}, {"contrast": 1})


def contrique_loss(z: Tensor, rows: Rows, *, temperature: float = 0.1) -> Loss:
    """Give CONTRIQUE's supervised contrast (Madhusudana et al., arXiv 2110.13266).

    A class is a distortion at one level, at either scale. Clean crops are one more class.

    Args:
        z: Embeddings, ``(N, D)``.
        rows: Their N rows, each with one distortion at a discrete severity.
        temperature: Divides the cosines.

    Returns:
        A loss with the one term ``contrast``.

    Example:
        >>> from shamisa.distortions import Composer, describe_plan
        >>> composer = Composer(compositions=1, levels=1, longest=1, discrete=True, clean_share=0)
        >>> rows = describe_plan(composer.draw(items=2, seed=0), views=2)
        >>> contrique_loss(torch.eye(2)[rows.item], rows, temperature=1).total
        tensor(0.5514)
    """
    positive = _alike(rows.kind) & _alike(rows.severity)
    return Loss({"contrast": supervised_contrast(z, positive, temperature=temperature)}, {"contrast": 1})


def _alike(column: Tensor) -> Tensor:
    return column[:, None] == column


def _same_damage_and_scale(rows: Rows) -> Tensor:
    same_damage = _alike(rows.item) & _alike(rows.composition) & _alike(rows.level)
    return same_damage & _alike(rows.view % VIEWS_OF_A_PHOTO)


def _each_has_a_partner(positive: Tensor, method: str) -> Check:
    return Check(
        failed=~positive.any(1).all(),
        message=f"a row has no partner with the same damage at the same scale; build the batches of the {method} "
        "method from the same recipe as its objective",
    )


class RivalObjective(Objective):
    """An encoder and its projector under a loss of z and the rows, such as :func:`arniqa_loss` or one of your own.

    Call it with images in [0, 1], ``(N, 3, H, W)``, and their rows, for a :class:`~shamisa.losses.Loss`.

    Args:
        encoder: It must have a projector.
        criterion: Maps z, ``(N, D)``, and the rows to the loss.
        terms: Each maps ``(h, z, rows)`` to a scalar, which joins the loss with weight 1.
        keep_start: When training ends, the backbone's weights move this far back to where they are now, from 0 to 1.

    Example:
        >>> from shamisa.distortions import Composer, apply_plan
        >>> from shamisa.models import Projector
        >>> encoder = Encoder(torch.nn.Conv2d(3, 8, 3))
        >>> encoder.projector = Projector(inputs=8, hidden=16, outputs=4)
        >>> batch = apply_plan(Composer(compositions=1).draw(items=1, seed=0), torch.rand(1, 4, 3, 32, 32))
        >>> list(RivalObjective(encoder, arniqa_loss)(*batch).terms)
        ['contrast']
    """

    def __init__(
        self, encoder: Encoder, criterion: RowLoss, *, terms: Mapping[str, Term] | None = None, keep_start: float = 0.0
    ) -> None:
        super().__init__(encoder, terms=terms, keep_start=keep_start)
        self.criterion = criterion

    def _loss(self, h: Tensor, z: Tensor, rows: Rows, *others: Tensor) -> Loss:
        return self.criterion(z, rows)


def rival_loss(config: Config) -> RowLoss:
    """The loss of the rival that ``config.method`` names, with the recipe's settings."""
    settings = config.rival
    if config.method == "vicreg":
        return functools.partial(
            vicreg_loss, invariance=settings.invariance, variance=settings.variance, covariance=settings.covariance
        )
    contrast = {"arniqa": arniqa_loss, "contrique": contrique_loss}[config.method]
    return functools.partial(contrast, temperature=settings.temperature)
