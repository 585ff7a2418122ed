"""The continual learner of Zhang et al. (arXiv 2102.09717), and its baselines."""

import copy
import itertools
import warnings
from collections.abc import Sequence
from typing import Literal, NamedTuple

import attrs
import torch
import torch.nn.functional as F
from scipy.cluster.vq import kmeans2
from torch import Tensor, nn

from shamisa.data.images.viewing import FOR_CROPS
from shamisa.data.ratings.rated_set import RatedSet
from shamisa.errors import ShamisaError
from shamisa.eval.five_crop import five_crops
from shamisa.losses import fidelity, thurstone_probability
from shamisa.models.networks.heads import GatedHeads
from shamisa.runtime.progress import Track, untracked

HeadChoice = Literal["adaptive", "newest"] | int
"""Which head scores: the gated mix of all, the newest, or that of the task with this number."""

# Each of a pair's two predicted scores is taken to have a variance of 1.
_PREDICTED_VARIANCE = 2.0
_EPOCHS_PER_DECAY = 3
_DECAY = 0.1


class StableMaps(nn.Module):
    """The stable layers' output for each image's central crop. It is computed once, and training starts from it.

    Args:
        stable: The first part from :func:`~shamisa.models.split_encoder`.
        crop: The crop's side. A smaller image is centred on black.

    Example:
        >>> StableMaps(nn.BatchNorm2d(3).eval(), crop=32)(torch.rand(2, 3, 48, 64)).shape
        torch.Size([2, 3, 32, 32])
    """

    def __init__(self, stable: nn.Module, *, crop: int = 384) -> None:
        super().__init__()
        self.stable = stable
        self.crop = crop

    def forward(self, images: Tensor) -> Tensor:
        """Run the stable layers.

        Args:
            images: uint8, or floats in [0, 1], ``(B, 3, H, W)``.

        Returns:
            Maps, ``(B, C, h, w)``.
        """
        centres = five_crops(FOR_CROPS(images), self.crop)[:, 0]
        maps: Tensor = self.stable(centres.to(next(self.stable.buffers())))
        return maps

    def extra_repr(self) -> str:
        """Name the crop's side in the module's printed form."""
        return f"crop={self.crop}"


class Task(NamedTuple):
    """A rated set, ready for a :class:`PairwiseLearner`.

    Attributes:
        maps: Its images' :class:`StableMaps`, ``(N, C, H, W)``.
        scores: Higher is better, ``(N,)``.
        variances: Of each image's ratings, ``(N,)``. At 0, the order of a pair is certain.

    Example:
        >>> rated = RatedSet(name="pets", paths=["a", "b"], scores=[1, 5], references=["cat", "dog"], std=[2, 3])
        >>> Task.of(torch.zeros(2, 8, 4, 4), rated).variances
        tensor([4., 9.])
    """

    maps: Tensor
    scores: Tensor
    variances: Tensor

    @classmethod
    def of(cls, maps: Tensor, rated: RatedSet) -> "Task":
        """Take the scores and variances from a rated set.

        Args:
            maps: ``(N, C, H, W)``.
            rated: The set of those N images.

        Returns:
            A task, whose variances are 0 if the set has no standard deviations.
        """
        std = torch.zeros(len(rated)) if rated.std is None else torch.from_numpy(rated.std).float()
        return cls(maps, torch.from_numpy(rated.scores).float().to(maps.device), (std**2).to(maps.device))


@attrs.frozen(kw_only=True)
class PairwiseSettings:
    """How a :class:`PairwiseLearner` learns.

    Attributes:
        remembering: The weight of learning without forgetting (lambda). At 0 there is no regulariser.
        head_per_task: Without it, one head is fine-tuned task after task.
        head_steps: Steps of the new head alone.
        head_rate: Adam's rate in those steps.
        epochs: Passes of the heads and the plastic layers together, which follow.
        rate: Adam's rate in those passes. It falls to a tenth every three.
        batch: A step uses all pairs among this many images of one task.
        centroids: The most k-means centroids that summarise a task.
        tau: How sharply the gate prefers the nearest task.
        seed: For the order of the batches, and for k-means.

    Example:
        >>> PairwiseSettings(remembering=0).epochs
        6
    """

    remembering: float = 10.0
    head_per_task: bool = True
    head_steps: int = 600
    head_rate: float = 5e-3
    epochs: int = 6
    rate: float = 2e-4
    batch: int = 32
    centroids: int = 128
    tau: float = 32.0
    seed: int = 0


class _Material(NamedTuple):
    """A task, with its features ``(N, D)`` and the old heads' scores ``(N, old tasks)`` from before it is learned."""

    task: Task
    features: Tensor
    old_scores: Tensor


class PairwiseLearner(nn.Module):
    r"""Plastic layers under a head per task (Zhang et al., arXiv 2102.09717).

    The newest head t learns people's preferences p, while each old head k keeps those that it had before:

    .. math:: \ell(p, \hat p_t) + \lambda \sum_{k < t} \ell(\bar p_k, \hat p_k)

    Here :math:`\ell` is :func:`~shamisa.losses.fidelity`. Batch statistics stay fixed, so only gradients can cause
    forgetting.

    Args:
        plastic: The second part from :func:`~shamisa.models.split_encoder`. It is copied.
        settings: By default, ``PairwiseSettings()``.

    Example:
        >>> maps = torch.eye(4).view(4, 4, 1, 1)
        >>> learner = PairwiseLearner(nn.Identity(), PairwiseSettings(head_steps=20, epochs=1))
        >>> learner.learn(Task(maps, torch.tensor([1.0, 4.0, 2.0, 3.0]), torch.zeros(4)))
        >>> scores = learner(maps)
        >>> bool(scores[1] > scores[0])
        True
    """

    def __init__(self, plastic: nn.Module, settings: PairwiseSettings | None = None) -> None:
        super().__init__()
        self.plastic = copy.deepcopy(plastic).eval()
        self.settings = settings or PairwiseSettings()
        self.heads: GatedHeads | None = None
        self._generator = torch.Generator().manual_seed(self.settings.seed)

    @torch.no_grad()
    def forward(self, maps: Tensor, head: HeadChoice = "adaptive") -> Tensor:
        """Score images.

        Args:
            maps: Their :class:`StableMaps`, ``(N, C, H, W)``.
            head: ``adaptive`` for the gated mix of heads, ``newest``, or a task's number (the oracle). A task that
                has not been learned yet gets the newest head.

        Returns:
            Higher is better, on no fixed scale, ``(N,)``.

        Raises:
            ShamisaError: If no task has been learned.
        """
        if self.heads is None:
            raise ShamisaError("this learner has no head yet; learn a task first")
        features = self._all_features(maps)
        if head == "adaptive":
            scores: Tensor = self.heads(features, _summaries(maps))
            return scores
        newest = len(self.heads.weights) - 1
        chosen = newest if head == "newest" else min(head, newest)
        return self.heads.each(features)[:, chosen]

    def learn(self, *tasks: Task, track: Track = untracked) -> None:
        """Learn the next task, in place.

        Args:
            *tasks: Usually one. Several at once is joint learning, with one head and pairs within each.
            track: Wraps the loop over the epochs, given its length and a description, to show progress.
        """
        features = [self._all_features(task.maps) for task in tasks]
        if self.heads is None:
            self.heads = GatedHeads(width=features[0].shape[1], tau=self.settings.tau)
        if self.settings.head_per_task or not self.heads.weights:
            summaries = torch.cat([_summaries(task.maps) for task in tasks])
            self.heads.add_task(self._cluster(summaries))

        materials = []
        for task, rows in zip(tasks, features, strict=True):
            materials.append(_Material(task, rows, old_scores=self.heads.each(rows)[:, :-1].detach()))
        self._train_new_head(self.heads, materials)
        self._train_everything(self.heads, materials, track)

    def _train_new_head(self, heads: GatedHeads, materials: Sequence[_Material]) -> None:
        optimizer = torch.optim.Adam([heads.weights[-1]], self.settings.head_rate)
        endless = itertools.chain.from_iterable(self._epoch(materials) for _ in itertools.count())
        for material, rows in itertools.islice(endless, self.settings.head_steps):
            self._descend(optimizer, heads.each(material.features[rows]), material, rows)

    def _train_everything(self, heads: GatedHeads, materials: Sequence[_Material], track: Track) -> None:
        optimizer = torch.optim.Adam([*heads.weights, *self.plastic.parameters()])
        for epoch in track(range(self.settings.epochs), self.settings.epochs, "Learning, epoch"):
            optimizer.param_groups[0]["lr"] = self.settings.rate * _DECAY ** (epoch // _EPOCHS_PER_DECAY)
            for material, rows in self._epoch(materials):
                features = self._features(material.task.maps[rows])
                self._descend(optimizer, heads.each(features), material, rows)

    def _descend(self, optimizer: torch.optim.Optimizer, scores: Tensor, material: _Material, rows: Tensor) -> None:
        """Take one step, given every head's scores of some rows, ``(B, tasks)``."""
        variances = material.task.variances[rows]
        human = _pair_probabilities(material.task.scores[rows], variances[:, None] + variances)
        loss = fidelity(human, _pair_probabilities(scores[:, -1]))
        old_heads = scores.shape[1] - 1
        if old_heads:
            mean_drift = fidelity(_pair_probabilities(material.old_scores[rows]), _pair_probabilities(scores[:, :-1]))
            loss = loss + self.settings.remembering * old_heads * mean_drift
        self.zero_grad()
        loss.backward()
        optimizer.step()

    def _epoch(self, materials: Sequence[_Material]) -> list[tuple[_Material, Tensor]]:
        """Every image once, in batches that are each from one task."""
        batches = []
        for material in materials:
            shuffled = torch.randperm(len(material.features), generator=self._generator)
            batches += [(material, rows) for rows in shuffled.split(self.settings.batch)]
        order = torch.randperm(len(batches), generator=self._generator)
        return [batches[index] for index in order.tolist()]

    def _features(self, maps: Tensor) -> Tensor:
        features: Tensor = self.plastic(maps.contiguous(memory_format=torch.channels_last)).mean((2, 3))
        return features

    @torch.no_grad()
    def _all_features(self, maps: Tensor) -> Tensor:
        return torch.cat([self._features(piece) for piece in maps.split(self.settings.batch)])

    def _cluster(self, summaries: Tensor) -> Tensor:
        count = min(self.settings.centroids, len(summaries))
        with warnings.catch_warnings(action="ignore"):  # A cluster that empties keeps its centroid, which is harmless.
            centroids, _ = kmeans2(summaries.cpu().numpy(), count, minit="points", seed=self.settings.seed)
        return torch.from_numpy(centroids).to(summaries)


def _pair_probabilities(scores: Tensor, variance: Tensor | float = _PREDICTED_VARIANCE) -> Tensor:
    """The chance that image i is preferred to image j: ``(B, ...)`` to ``(B, B, ...)``."""
    return thurstone_probability(scores[:, None] - scores, variance)


def _summaries(maps: Tensor) -> Tensor:
    return F.normalize(maps.mean((2, 3)), dim=1)
