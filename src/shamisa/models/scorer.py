"""The scorer: images in, quality from 0 to 100 out."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs
import torch
from torch import Tensor, nn

from shamisa.data.images.finding import SourceFinder
from shamisa.data.images.folders import Paths
from shamisa.data.images.inputs import ImageLike, Images, as_batch
from shamisa.data.images.reading import UnreadableImageError
from shamisa.data.images.shards import Source
from shamisa.errors import ShamisaError
from shamisa.inference.network import DecodeCallback, Network, Result
from shamisa.inference.runner import map_network
from shamisa.models.diagnosis import Diagnosis, diagnosis_of
from shamisa.models.features import Features
from shamisa.models.focus import focus_from_faults, focus_of_one_view
from shamisa.models.frozen import Frozen, cannot_name
from shamisa.models.networks.gated_score import GatedScore
from shamisa.models.networks.heads import LinearHead, squash
from shamisa.runtime.cache_folder import CacheChoice

# Each source with its score, its diagnosis or its error.
ScoredFiles = Iterator[tuple[Source, float | Diagnosis | UnreadableImageError]]


class Scorer(Frozen):
    r"""Frozen features under a linear head. Scores run from 0 to 100, and higher is better.

    .. math:: q(x) = \operatorname{squash}(w \cdot (f(x) - c) + b)

    Args:
        features: Gives f, ``(B, D)``.
        head: Gives the score before :func:`squash`, ``(B,)``. Only the pairwise method's is not linear.
        map_head: Scores cells of the picture for :func:`quality_map`. Without one, ``head`` does.
        anchors_map: Whether a map's median is moved to the score.
        fault_head: Gives each of ``FAULTS`` from 0 to about 100, ``(B, 6)``. Without one, no fault can be named.
        focus_head: Gives ``focus`` before :func:`squash`, ``(B,)``. Without one, it follows from the tiles' blur.
        memory: The running sums from which :func:`~shamisa.train.learn` goes on. Scoring does not use them.
        provenance: JSON values that say what the model was made from.

    Attributes:
        check_range: Refuse floats outside [0, 1]. Turn it off to save a read of the GPU in a training loop.

    Example:
        >>> import shamisa
        >>> scorer = shamisa.load()
        >>> scorer([torch.rand(3, 64, 64), torch.rand(3, 48, 96)]).shape
        torch.Size([2])
    """

    def __init__(
        self,
        features: Features,
        head: LinearHead | GatedScore,
        *,
        map_head: LinearHead | None = None,
        anchors_map: bool = True,
        fault_head: LinearHead | None = None,
        focus_head: LinearHead | None = None,
        memory: Mapping[str, Tensor] | None = None,
        provenance: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.features = features
        self.head = _copy_on(features.device, head)
        self.map_head = _copy_on(features.device, map_head)
        self.anchors_map = anchors_map
        self.fault_head = _copy_on(features.device, fault_head)
        self.focus_head = _copy_on(features.device, focus_head)
        self.memory = dict(memory or {})
        self.provenance = dict(provenance or {})
        self.check_range = True
        self.eval()

    def forward(self, images: Images) -> Tensor:
        """Score images. It follows the caller's gradient mode.

        Args:
            images: A path, encoded bytes, an open file, a PIL image, an RGB array ``(H, W, 3)`` or ``(B, H, W, 3)``,
                a tensor ``(3, H, W)`` or ``(B, 3, H, W)``, or a list of those in any sizes. Arrays and tensors are
                uint8, or floats in [0, 1].

        Returns:
            One score from 0 to 100 for each image, ``(B,)``, on the scorer's device.
        """
        no_scores = self.head.bias.new_empty(0)
        scores = [self.score_features(self.features(batch)) for batch in self._batches(images)]
        return scores[0] if len(scores) == 1 else torch.cat([no_scores, *scores])

    def score_features(self, features: Tensor) -> Tensor:
        """Turn features ``(N, D)``, on any device, into scores from 0 to 100, ``(N,)``, on the scorer's."""
        return squash(self.head(features.to(self.head.bias.device)))

    def judge_features(self, features: Tensor) -> dict[str, Tensor]:
        """Turn features ``(N, D)`` into all that the heads can tell.

        Returns:
            ``score``, ``(N,)``. A head for faults adds ``faults``, ``(N, 6)``, and with tiles ``focus``, ``(N,)``.
        """
        outputs = {"score": self.score_features(features)}
        if self.fault_head is not None:
            outputs["faults"] = self.fault_head(features)
        if self.focus_head is not None:
            outputs["focus"] = squash(self.focus_head(features))
        elif self.fault_head is not None and self.features.tiles is not None:
            outputs["focus"] = focus_from_faults(outputs["faults"])
        return outputs

    def measure(self, picture: Tensor) -> Result:
        """Find what a diagnosis needs of a picture ``(1, 3, H, W)`` beyond :meth:`judge_features`."""
        height, width = picture.shape[-2:]
        measured: Result = {"width": width, "height": height}
        if self.features.tiles is None and self.focus_head is None and self.fault_head is not None:
            whole = self.features.viewing(picture)
            measured["focus"] = float(focus_of_one_view(self.features, self.fault_head, picture, whole))
        return measured

    @torch.no_grad()
    def diagnose(self, images: Images) -> list[Diagnosis]:
        """Give each image's score and what is wrong with it.

        Args:
            images: As for a call.

        Raises:
            ShamisaError: The model has no head for faults.

        Example:
            >>> import shamisa
            >>> [diagnosis] = shamisa.load().diagnose(torch.rand(3, 48, 64))
            >>> diagnosis["width"], 0 <= diagnosis["noise"] <= 100
            (64, True)
        """
        self._require_fault_head()
        diagnoses = []
        for batch in self._batches(images):
            outputs = self.judge_features(self.features(batch))
            for row, picture in enumerate(batch.split(1)):
                result = {name: output[row] for name, output in outputs.items()}
                diagnoses.append(diagnosis_of(result | self.measure(picture)))
        return diagnoses

    def score_files(self, sources: Paths, *, faults: bool = False, cache: CacheChoice = False) -> ScoredFiles:
        """Score many files as the command does: on every core, reading each once.

        Inside a :func:`~shamisa.runtime.process_group`, the files are sharded among the ranks. Elsewhere, the call is
        local, even in a distributed job.

        Args:
            sources: Image files, folders to search and tar shards, or one of those. Some are taken ahead. A file
                that is named always gets a result, and one in a folder only if it has not had one.
            faults: Give each picture's :class:`Diagnosis` in place of its score.
            cache: A folder that keeps the results, or True for the command's. A model that cannot be saved is not
                cached.

        Returns:
            An iterator of pairs, in order. The first part is a file's path, or a :class:`~shamisa.data.Member` of a
            shard. The second is a float from 0 to 100, a diagnosis, or an
            :class:`~shamisa.data.UnreadableImageError` for a fault of that file. A fault of the model is raised.

        Example:
            >>> import shamisa
            >>> for path, result in shamisa.load().score_files(["missing.jpg"]):
            ...     print(result)
            missing.jpg: No such file or directory
        """
        return self.file_scorer(faults=faults, cache=cache)(sources)

    def file_scorer(
        self,
        *,
        faults: bool = False,
        cache: CacheChoice = False,
        once: bool = False,
        follow_links: bool = True,
        on_decode: DecodeCallback | None = None,
    ) -> Callable[[Paths], ScoredFiles]:
        """Set up :meth:`score_files`, for sources that come a few at a time. Each call finishes its own.

        With ``once``, no unchanged file gets a second result, even if it is named again or in a later call.
        Without ``follow_links``, the links in a folder are passed over.
        ``on_decode`` is called on a worker thread with each source that is decoded and its uint8 image
        ``(1, 3, H, W)``. It is not called for a cache hit.
        """
        lasting_finder = SourceFinder(once=True, follow_links=follow_links)
        prepared = self.for_many_images()
        network = attrs.evolve(prepared.as_network(faults=faults), on_decode=on_decode)
        opened_cache = prepared.open_cache(cache)

        def score_files(sources: Paths) -> ScoredFiles:
            find = lasting_finder if once else SourceFinder(follow_links=follow_links)
            for source, result in map_network(network, find(sources), cache=opened_cache):
                if isinstance(result, UnreadableImageError):
                    yield source, result
                    continue
                refuse_broken_model(result, source)
                yield source, diagnosis_of(result) if faults else float(result["score"])

        return score_files

    def as_network(self, *, faults: bool = False) -> Network:
        """Return what the runner needs to compute each picture's ``score``, or all of its diagnosis."""
        # Only a subclass's own forward knows what it computes.
        if not faults and type(self) is not Scorer:
            return Network.of_module(self, gives="score")
        of_features = self.features.as_network()

        def forward(*inputs: Tensor) -> dict[str, Tensor]:
            return self.judge_features(of_features.forward(*inputs)["features"])

        network = attrs.evolve(of_features, forward=forward, gives=("score",))
        # With tiles a diagnosis costs nothing more, and the cache then has it when it is wanted.
        is_free = self.fault_head is not None and self.features.tiles is not None
        if not faults and not is_free:
            return network
        self._require_fault_head()
        return attrs.evolve(network, measure=self.measure, gives=("score", "faults", "focus", "width", "height"))

    def why_unstorable(self) -> str | None:
        """Say what keeps a file from describing this scorer, or return None if nothing does."""
        if type(self) is not Scorer:
            return cannot_name(self)
        for head in (self.head, self.map_head, self.fault_head, self.focus_head):
            if head is not None and type(head) not in (LinearHead, GatedScore):
                return cannot_name(head)
        return self.features.why_unstorable()

    def description(self) -> dict[str, Any]:
        """Return the features' description, how maps get their level, and the sharpness of any gate."""
        description = self.features.description() | {"anchors_map": self.anchors_map}
        if isinstance(self.head, GatedScore):
            description["gate"] = self.head.heads.tau
        return description

    def _batches(self, images: Images) -> Iterator[Tensor]:
        if isinstance(images, list | tuple):
            for image in images:
                yield from self._batches(image)
        else:
            single: ImageLike = images  # type: ignore[assignment]
            yield as_batch(single, check_range=self.check_range)

    def _require_fault_head(self) -> None:
        if self.fault_head is None:
            raise ShamisaError("this model cannot name faults; use a built-in one, or fit yours with `photos`")


def _copy_on[Head: nn.Module | None](device: torch.device, head: Head) -> Head:
    """A copy, because ``to`` moves a module in place, and the caller may go on using theirs."""
    return head if head is None else copy.deepcopy(head).to(device)


def refuse_broken_model(result: Result, source: Source) -> None:
    """Raise if a picture's score is not a number."""
    if not math.isfinite(result["score"]):
        raise ShamisaError(f"this model is broken: it gives {source} the score {float(result['score'])}")
