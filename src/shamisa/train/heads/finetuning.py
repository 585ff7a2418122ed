"""Training a scorer's network end to end on rated sets."""

import contextlib
import copy
import functools
import hashlib
import itertools
import os
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs
import torch
from attrs.validators import ge, gt
from torch import Tensor

from shamisa.data.ratings.rated_set import RatedSet
from shamisa.errors import ShamisaError
from shamisa.eval.extraction import Extractor
from shamisa.eval.metrics import srcc
from shamisa.eval.traces import trace_of, warn_if_network_has_seen
from shamisa.fitting.examples import Examples, rated_examples
from shamisa.fitting.feature_tables import feature_scale
from shamisa.fitting.folds import held_out_folds
from shamisa.fitting.heads import best_held_out, fit_head
from shamisa.fitting.running_sums import RunningSums
from shamisa.inference.cache import file_digests
from shamisa.models.features import Features
from shamisa.models.scorer import Scorer
from shamisa.runtime.processes import is_sharding
from shamisa.runtime.progress import Track, untracked
from shamisa.runtime.signals import TrainingInterrupted
from shamisa.train.heads.rated_batches import RatedBatches
from shamisa.train.heads.regression import Regression
from shamisa.train.heads.scorers import as_sets, check_features
from shamisa.train.loop.running import run
from shamisa.train.loop.stored_settings import FINGERPRINTS
from shamisa.train.pretraining.optimizers import warm_cosine
from shamisa.train.pretraining.starting_weights import fingerprint

_WARMUP = 0.1
_PASSES = 10
_LEAST_STEPS = 30


@attrs.frozen(kw_only=True)
class FinetuneSettings:
    """How :func:`finetune` trains.

    Attributes:
        steps: The updates. By default there are enough for ten passes over the pictures.
        batch: The pictures in an update.
        rate: AdamW's highest learning rate. It warms up, and then falls along a cosine.
        head_penalty: The head starts as a ridge fit with this many times the best penalty, which leaves the network
            errors to learn from.
        seed: Draws the order of the pictures, and which are mirrored.

    Example:
        >>> FinetuneSettings(steps=500).batch
        16
    """

    steps: int | None = attrs.field(default=None, validator=attrs.validators.optional(ge(1)))
    batch: int = attrs.field(default=16, validator=ge(1))
    rate: float = attrs.field(default=1e-4, validator=gt(0))
    head_penalty: float = attrs.field(default=3.0, validator=gt(0))
    seed: int = attrs.field(default=0, validator=ge(0))


def finetune(
    features: Features,
    rated: RatedSet | Sequence[RatedSet],
    *,
    settings: FinetuneSettings | None = None,
    check: bool = True,
    baseline: Scorer | None = None,
    out: str | os.PathLike[str] | None = None,
    cache: Path | None = None,
    track: Track = untracked,
) -> Scorer:
    """Train the features' first encoder and a head end to end, through :func:`run`, on the squared error.

    Batch statistics stay fixed, and any further branch stays frozen. It trains in this process alone, unless it is
    called inside a :func:`~shamisa.runtime.process_group`.

    Args:
        features: What to start from, on the device to train on. They are left as they were.
        rated: One set with human scores, or several. Each has its own scale.
        settings: By default, ``FinetuneSettings()``.
        check: First train without a fifth of each set's references, and measure on those. That doubles the time.
        baseline: A model to measure on that fifth as it is, for comparison.
        out: A folder that keeps the logs and checkpoints, from which the same call resumes. By default none is kept.
        cache: A folder that keeps the starting features; see :class:`~shamisa.eval.Extractor`.
        track: Wraps each long loop, given its length and a description, to show progress.

    Returns:
        An ordinary scorer from 0 to 100, which has learned from every image. With ``check``, each entry of its
        ``provenance["rated_sets"]`` has the fifth's ``held_out_images`` and ``held_out_srcc``, the ``frozen_srcc`` of
        a head on the unchanged features, and any ``baseline_srcc``.

    Raises:
        TrainingInterrupted: SIGTERM or Ctrl-C came. A checkpoint was saved in any ``out``.
        ShamisaError: If there is no rated set, an image is missing or broken, training diverged, or ``out`` holds a
            run with other images, ratings or settings.

    Example:
        >>> from PIL import Image
        >>> from shamisa.models import Encoder, build_features
        >>> features = build_features(Encoder(torch.nn.Conv2d(3, 4, 16, stride=16)))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     paths = [Path(folder, f"{number}.png") for number in range(4)]
        ...     for number, path in enumerate(paths):
        ...         Image.new("L", (32, 32), 60 * number).save(path)
        ...     rated = RatedSet(name="greys", paths=paths, scores=[1, 2, 3, 4], references=list("abcd"))
        ...     scorer = finetune(features, rated, settings=FinetuneSettings(steps=2, batch=2), check=False)
        >>> scorer.provenance["finetuning"]["steps"]
        2
    """
    check_features(features)
    sets = as_sets(rated)
    if not sets:
        raise ShamisaError("fine-tuning needs a rated set")
    settings = settings or FinetuneSettings()
    held_of_sets = [held_out_folds(each.references)[0] for each in sets] if check else []
    for each in sets:
        warn_if_network_has_seen(each, features, "the encoder", cache)
    paths = [path for each in sets for path in each.paths]
    examples = rated_examples(Extractor(features, cache=cache, track=track)(paths), sets)
    traces = [trace_of(each, cache) for each in sets]
    entries = copy.deepcopy(traces)
    settings = attrs.evolve(settings, steps=settings.steps or max(_LEAST_STEPS, _PASSES * len(paths) // settings.batch))

    with _work_folder(out) as folder:
        train = functools.partial(_train, features, settings=settings, resume=out is not None, cache=cache, track=track)
        if check:
            used = ~torch.cat(held_of_sets)
            tuned, frozen = train(_some(examples, used), list(itertools.compress(paths, used)), folder / "check")
            scorers = {"held_out_srcc": tuned, "frozen_srcc": frozen, "baseline_srcc": baseline}
            for entry, each, held in zip(entries, sets, held_of_sets, strict=True):
                entry |= _measures(scorers, each.subset(held.numpy()), track)
        scorer, _ = train(examples, paths, folder / "whole")
    scorer.features.each_branch()[0].encoder.learned_from += traces
    scorer.provenance = {"rated_sets": entries, "finetuning": attrs.asdict(settings)}
    return scorer


def _train(
    features: Features,
    examples: Examples,
    paths: Sequence[Path],
    folder: Path,
    *,
    settings: FinetuneSettings,
    resume: bool,
    cache: Path | None,
    track: Track,
) -> tuple[Scorer, Scorer]:
    """The tuned scorer, and that of a head on the frozen features."""
    assert settings.steps is not None
    alpha, _ = best_held_out(examples)
    scale = feature_scale(examples.features)
    frozen = Scorer(features, fit_head(examples, alpha=alpha, scale=scale))
    objective = Regression(features, fit_head(examples, alpha=settings.head_penalty * alpha, scale=scale), scale)

    targets = examples.targets.float()
    same_run = {
        "start": fingerprint(features),
        "ratings": zlib.crc32(targets.numpy().tobytes()),
        **attrs.asdict(settings),
        FINGERPRINTS: {
            "images": hashlib.sha256(b"".join(file_digests(paths, cache))).hexdigest(),
            "references": _fingerprint_references(examples.references),
        },
    }
    batches = RatedBatches(
        features=features, paths=paths, targets=targets, batch=settings.batch, seed=settings.seed, settings=same_run
    )
    learning = [parameter for parameter in objective.parameters() if parameter.requires_grad]
    progress = iter(track(range(settings.steps), settings.steps, "Fine-tuning"))

    def show_progress(record: object, objective: object) -> None:
        next(progress)

    run(
        objective,
        batches,
        folder,
        steps=settings.steps,
        optimizer=torch.optim.AdamW(learning, lr=settings.rate, weight_decay=0),
        schedule=functools.partial(warm_cosine, steps=settings.steps, warmup=_WARMUP),
        device=features.device,
        resume=resume and any(folder.glob("*.safetensors")),
        monitors=[show_progress],
        distributed=is_sharding(),
    )
    list(progress)  # This ends the display.

    # A fresh copy, because the loop may have changed layers to suit several processes or little memory.
    tuned = copy.deepcopy(features)
    tuned.load_state_dict(objective.features.state_dict())
    head = objective.learned_head()
    sums = RunningSums.of_head(head, examples.features, scale=scale)
    return Scorer(tuned, head, memory=sums.to_tensors()), frozen


def _fingerprint_references(references: Sequence[object]) -> str:
    """Return a digest of which images share a reference. The names are excluded, because they may contain paths."""
    group_indices = {reference: index for index, reference in enumerate(dict.fromkeys(references))}
    return hashlib.sha256(repr([group_indices[reference] for reference in references]).encode()).hexdigest()


def _some(examples: Examples, used: Tensor) -> Examples:
    references = list(itertools.compress(examples.references, used))
    return Examples(examples.features[used], examples.targets[used], references)


def _measures(scorers: dict[str, Scorer | None], held: RatedSet, track: Track) -> dict[str, float]:
    measures: dict[str, float] = {"held_out_images": len(held)}
    for name, scorer in scorers.items():
        if scorer is not None:
            measures[name] = srcc(Extractor(scorer, track=track)(held.paths).numpy(), held.scores)
    return measures


@contextlib.contextmanager
def _work_folder(out: str | os.PathLike[str] | None) -> Iterator[Path]:
    """``out``, or a temporary folder. A run that is stopped says which."""
    try:
        with tempfile.TemporaryDirectory() if out is None else contextlib.nullcontext(out) as folder:
            yield Path(folder)
    except TrainingInterrupted as stop:
        stop.args = ("Stopped. Nothing was kept." if out is None else f"Stopped. The same call goes on from {out}.",)
        raise
