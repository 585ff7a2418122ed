"""Teaching one more rated set by the pairwise method, from a scorer to a scorer."""

import copy
import logging
from pathlib import Path

import torch
from torch import Tensor, nn

from shamisa.data.images.viewing import SCREEN
from shamisa.data.ratings.rated_set import RatedSet
from shamisa.eval.extraction import Extractor
from shamisa.eval.metrics import srcc
from shamisa.eval.traces import provenance_after, trace_of
from shamisa.fitting.folds import held_out_folds
from shamisa.fitting.scale import Scale
from shamisa.models.features import Features
from shamisa.models.networks.gated_score import GatedScore
from shamisa.models.networks.pooling import global_average
from shamisa.models.scorer import Scorer
from shamisa.models.split_branch import SplitBranch
from shamisa.runtime.processes import rank
from shamisa.runtime.progress import Track, untracked
from shamisa.train.continual.lessons import Lesson, check_start, warn_of_the_set
from shamisa.train.continual.pairwise import PairwiseLearner, PairwiseSettings, Task

# What each head's scores of its own task are brought to.
_POINTS = Scale(origin=50, unit=20)
_PLASTIC_STAGES = 2

_log = logging.getLogger(__name__)


def learn_pairwise(
    start: Scorer | Features,
    rated: RatedSet,
    *,
    settings: PairwiseSettings | None = None,
    plastic_stages: int = _PLASTIC_STAGES,
    cache: Path | None = None,
    track: Track = untracked,
) -> Lesson:
    """Add a task to a scorer by the method of :class:`PairwiseLearner`. The result can be saved and taught further.

    It learns twice: from four fifths of the references, to measure on the rest, and then from every image. The new
    task's head is scaled so that the task's images score 50 on average, with a deviation of 20.

    Args:
        start: A scorer from here, whose tasks are remembered. Of any other scorer or of features, only the first
            encoder is used. It is left as it was.
        rated: The new set, on any scale. Its ``std``, if known, softens the order of close pairs.
        settings: By default, ``PairwiseSettings()``.
        plastic_stages: How many of the encoder's last stages learn. The first task decides it.
        cache: A folder that keeps the start's scores; see :class:`~shamisa.eval.Extractor`.
        track: Wraps each long loop, given its length and a description, to show progress.

    Returns:
        The new scorer, and the SRCC before and after on the fifth that was held out.

    Raises:
        ShamisaError: If the encoder cannot be cut, all images share one reference, or an image is unreadable.

    Example:
        >>> import tempfile
        >>> from PIL import Image
        >>> from shamisa.models import Encoder, build_features
        >>> features = build_features(Encoder(nn.Sequential(nn.Conv2d(3, 4, 8, stride=8), nn.Conv2d(4, 4, 1))))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     paths = [Path(folder, f"{number}.png") for number in range(4)]
        ...     for number, path in enumerate(paths):
        ...         Image.new("L", (32, 32), 60 * number).save(path)
        ...     rated = RatedSet(name="greys", paths=paths, scores=[1, 2, 3, 4], references=list("aabb"))
        ...     lesson = learn_pairwise(features, rated, settings=PairwiseSettings(head_steps=20), plastic_stages=1)
        >>> lesson.scorer(torch.rand(2, 3, 32, 32)).shape
        torch.Size([2])
    """
    check_start(start)
    held = held_out_folds(rated.references)[0]
    earlier = start.head if isinstance(start, Scorer) and isinstance(start.head, GatedScore) else None
    features = _split_features(start, plastic_stages)

    before = None
    if isinstance(start, Scorer):
        scores = Extractor(start, cache=cache, track=track)(rated.paths).numpy()
        warn_of_the_set(start, rated, srcc(scores, rated.scores), cache)
        before = srcc(scores[held], rated.scores[held])
        if earlier is None and rank() == 0:
            _log.warning("the pairwise method starts from this model's encoder alone, so it keeps nothing of its head")
    task = Task.of(Extractor(_StableMaps(features), track=track)(rated.paths).to(features.device), rated)

    on_the_rest = _taught(features, earlier, Task(*(column[~held] for column in task)), settings, track)
    predictions = on_the_rest.score_features(_features_of(on_the_rest.features, task.maps[held]))
    scorer = _taught(features, earlier, task, settings, track)
    known = start.provenance if isinstance(start, Scorer) and earlier is not None else {}
    trace = trace_of(rated, cache)
    _branch_of(scorer.features).encoder.learned_from.append(trace)
    scorer.provenance = provenance_after(known, trace) | {"method": "pairwise"}
    return Lesson(scorer, before, srcc(predictions.cpu().numpy(), rated.scores[held]))


class _StableMaps(nn.Module):
    def __init__(self, features: Features) -> None:
        super().__init__()
        self.features = features.for_many_images()

    def forward(self, images: Tensor) -> Tensor:
        return _branch_of(self.features).stable_map(self.features.viewing(images))


def _branch_of(features: Features) -> SplitBranch:
    branch = features.each_branch()[0]
    assert isinstance(branch, SplitBranch)
    return branch


def _split_features(start: Scorer | Features, plastic_stages: int) -> Features:
    features = start.features if isinstance(start, Scorer) else start
    branch = features.each_branch()[0]
    if isinstance(branch, SplitBranch):
        return features
    viewing = SCREEN._replace(size=features.viewing.size)
    return Features(SplitBranch(branch.encoder, plastic_stages=plastic_stages), viewing=viewing)


def _features_of(features: Features, maps: Tensor) -> Tensor:
    """What the features give for the pictures whose stable maps these are."""
    plastic = _branch_of(features).plastic
    last = [global_average(plastic(piece)) for piece in maps.split(PairwiseSettings().batch)]
    return torch.cat([global_average(maps), torch.cat(last)], dim=1)


def _taught(
    features: Features, earlier: GatedScore | None, task: Task, settings: PairwiseSettings | None, track: Track
) -> Scorer:
    learner = PairwiseLearner(_branch_of(features).plastic, settings).requires_grad_(True)
    if earlier is not None:
        learner.heads = copy.deepcopy(earlier.heads)
        learner.heads.weights.requires_grad_(True)
    learner.learn(task, track=track)
    assert learner.heads is not None

    taught = copy.deepcopy(features)
    _branch_of(taught).plastic.load_state_dict(learner.plastic.state_dict())
    newest = Scale.of(learner(task.maps, "newest"))
    gain = _POINTS.unit / (newest.unit or 1)
    gains = [*([] if earlier is None else earlier.gain.tolist()), gain]
    biases = [*([] if earlier is None else earlier.bias.tolist()), _POINTS.origin - gain * newest.origin]
    # With one head for all tasks, only its newest scale is left.
    tasks = len(learner.heads.weights)
    return Scorer(
        taught, GatedScore(learner.heads, gain=torch.tensor(gains[-tasks:]), bias=torch.tensor(biases[-tasks:]))
    )
