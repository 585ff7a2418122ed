"""Loading encoders and scorers."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import torch

from shamisa.data.images.preloading import register_decoder_preloading
from shamisa.data.images.viewing import Size, Viewing
from shamisa.errors import ShamisaError
from shamisa.models.built_in import BUILT_IN, PACKAGED
from shamisa.models.features import Branch, Features, build_features
from shamisa.models.files.container import FORMAT_2_ENCODER, Stored, read_file
from shamisa.models.files.hub import ENCODER_FILE, MODEL_FILE, download, is_on_hub
from shamisa.models.networks.encoder import Encoder, Projector
from shamisa.models.networks.gated_score import GatedScore
from shamisa.models.networks.heads import LinearHead
from shamisa.models.networks.pooling import Pooling
from shamisa.models.scorer import Scorer
from shamisa.models.split_branch import SplitBranch
from shamisa.models.tiles import Tiles
from shamisa.registry import unknown_name
from shamisa.runtime.threads import give_forks_one_thread

# A file, a pre-training folder, a built-in name, an address on the hub or, for an encoder, a backbone's name.
ModelName = str | os.PathLike[str]

_BUILT_IN_FOLDER = Path(__file__).with_name("weights")
_MODEL_FIRST = (MODEL_FILE, ENCODER_FILE)
_ENCODER_FIRST = (ENCODER_FILE, MODEL_FILE)
_ADVICE = {
    "encoder": "an encoder, which has no head; make a model from it with `fit_scorer`",
    "checkpoint": "a training checkpoint; finish the run with `resume=True` and use its encoder.safetensors",
}


def load(model: ModelName = "default", *, device: torch.device | str = "cpu", size: Size | None = None) -> Scorer:
    """Load a scorer. Of the built-in ones, only the first use of a large model needs the network.

    A process that is forked afterwards gives torch one thread, because torch's other threads do not survive a fork.

    Args:
        model: One of ``BUILT_IN``, a file, or ``hf://owner/name[@revision]`` for the ``model.safetensors`` of a
            repository on the Hugging Face hub.
        device: Where its weights go.
        size: ``native`` keeps small pictures as they are, and ``screen`` enlarges them. By default, as the model says.

    Returns:
        A frozen module from images to scores from 0 to 100, ``(B,)``.

    Raises:
        ShamisaError: There is no such model, or its file is damaged or has no head.

    Example:
        >>> load()(torch.rand(2, 3, 64, 64)).shape
        torch.Size([2])
    """
    if not _names_a_file(model):
        raise unknown_name("model or file", str(model), BUILT_IN)
    loaded = _load_any(model)
    if isinstance(loaded, Encoder):
        raise ShamisaError(f"{model} is {_ADVICE['encoder']}")
    loaded.features = loaded.features.at_size(size)
    return loaded.to(device)


def load_scorer_or_features(source: ModelName, *, size: Size | None = None) -> Scorer | Features:
    """Load what :func:`~shamisa.train.learn` starts from.

    Args:
        source: As for :func:`load_encoder`.
        size: As for :func:`load`.

    Returns:
        A scorer if ``source`` has a head, and else :func:`build_features` of its encoder.

    Example:
        >>> type(load_scorer_or_features("default")).__name__
        'Scorer'
    """
    loaded = _load_any(source)
    if isinstance(loaded, Encoder):
        return build_features(loaded).at_size(size)
    loaded.features = loaded.features.at_size(size)
    return loaded


def load_encoder(source: ModelName) -> Encoder:
    """Load an encoder that can be trained. It comes in evaluation mode.

    Args:
        source: An encoder's file or pre-training folder; ``shamisa``, for ours; a scorer's file or name, for its first
            branch; a backbone's name, for its published weights; or ``hf://owner/name[@revision]``, for the
            ``encoder.safetensors`` or else the ``model.safetensors`` of a repository on the Hugging Face hub.

    Returns:
        A module from images in [0, 1], ``(B, 3, H, W)``, to h, ``(B, width)``.

    Example:
        >>> load_encoder("default")(torch.rand(2, 3, 64, 64)).shape
        torch.Size([2, 960])
    """
    loaded = _load_any(source, on_hub=_ENCODER_FIRST)
    if isinstance(loaded, Encoder):
        return loaded
    # Built anew, because only then is it known which of its weights can be trained.
    frozen = loaded.features.each_branch()[0].encoder
    description = {"backbone": frozen.name, "pooling": "last", "projector": None, "learned_from": frozen.learned_from}
    with _rebuilding(source):
        return _rebuild_encoder(Stored("encoder", description, {}, frozen.state_dict())).eval()


def load_features(
    source: ModelName = "default",
    *,
    semantic: ModelName | None = None,
    pooling: Pooling | None = None,
    size: Size | None = None,
) -> Features:
    """Load a scorer's own features, or build features on any encoder.

    Args:
        source: As for :func:`load_encoder`.
        semantic: A second encoder, as for :func:`build_features`. With this or ``pooling``, only a scorer's first
            encoder is kept.
        pooling: By default ``stages``, or a scorer's own.
        size: As for :func:`load`.

    Returns:
        A frozen module from images ``(B, 3, H, W)`` to ``(B, D)``.

    Example:
        >>> load_features(pooling="last")(torch.rand(1, 3, 64, 64)).shape
        torch.Size([1, 960])
    """
    loaded = _load_any(source, on_hub=_ENCODER_FIRST)
    if isinstance(loaded, Scorer):
        if semantic is None and pooling is None:
            return loaded.features.at_size(size)
        loaded = loaded.features.each_branch()[0].encoder
    second = None if semantic is None else load_encoder(semantic)
    return build_features(loaded, semantic=second, pooling=pooling or "stages").at_size(size)


def model_path(source: ModelName) -> Path:
    """Return the file on this machine that a name stands for. A pre-training folder stands for its encoder."""
    if source in PACKAGED:
        return _BUILT_IN_FOLDER / f"{source}.safetensors"
    if Path(source).is_dir():
        return Path(source, ENCODER_FILE)
    return Path(source)


def _names_a_file(source: ModelName) -> bool:
    """Say whether this is a model file or a built-in model, and not a backbone's name."""
    if not isinstance(source, str) or source in PACKAGED or is_on_hub(source) or Path(source).exists():
        return True
    return source.endswith(".safetensors") or os.sep in source.removeprefix("timm/")


def _load_any(source: ModelName, *, on_hub: tuple[str, ...] = _MODEL_FIRST) -> Encoder | Scorer:
    # Loading starts torch's threads.
    give_forks_one_thread()
    register_decoder_preloading()
    if not _names_a_file(source):
        return Encoder(str(source)).eval()
    if Path(source).is_dir() and source not in PACKAGED:
        _refuse_unfinished_run(Path(source))
    stored = read_file(download(str(source), files=on_hub) if is_on_hub(source) else model_path(source))
    if stored.kind not in ("encoder", "scorer"):
        raise ShamisaError(f"{source} is {_ADVICE.get(stored.kind, 'not a model')}")
    with _rebuilding(source):
        if stored.kind == "encoder":
            return _rebuild_encoder(stored).eval()
        return _rebuild_scorer(stored)


def _refuse_unfinished_run(folder: Path) -> None:
    if (folder / "checkpoint.safetensors").exists() and not (folder / ENCODER_FILE).exists():
        raise ShamisaError(
            f"{folder} holds a checkpoint but no encoder; if its run was stopped, finish it with `resume=True`"
        )


@contextlib.contextmanager
def _rebuilding(source: ModelName) -> Iterator[None]:
    """Building a module draws its initial weights, which must not move the caller's random state."""
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    except (KeyError, TypeError, RuntimeError) as error:
        raise ShamisaError(f"{source} is damaged: its weights do not fit its description; make it again") from error


def _rebuild_encoder(stored: Stored) -> Encoder:
    description = stored.description
    encoder = Encoder(description["backbone"], pretrained=False, pooling=description["pooling"])
    if description["projector"]:
        encoder.projector = Projector(**description["projector"])
    encoder.load_state_dict(stored.tensors)
    encoder.trained = True
    encoder.learned_from = description.get("learned_from", [])
    return encoder


def _rebuild_branch(stored: Stored, number: int) -> Branch:
    description = stored.description["branches"][number]
    lender = description["borrowed_from"]
    if lender == FORMAT_2_ENCODER:
        encoder = load_encoder(_BUILT_IN_FOLDER / f"{lender}.safetensors")
    elif lender in BUILT_IN:
        encoder = load_encoder(lender)
    elif lender:  # Only a backbone's name, so that a file cannot send us to other files or addresses.
        encoder = Encoder(lender)
    else:
        encoder = Encoder(description["backbone"], pretrained=False)
        encoder.load_state_dict(stored.section(f"features.branches.{number}.encoder."))
    encoder.learned_from = description.get("learned_from", [])
    if "plastic_stages" in description:
        return SplitBranch(encoder, plastic_stages=description["plastic_stages"])
    return Branch(encoder, pooling=description["pooling"], halvings=description["halvings"])


def _rebuild_optional_head(stored: Stored, name: str) -> LinearHead | None:
    tensors = stored.section(f"{name}.")
    return LinearHead(**tensors) if tensors else None


def _rebuild_scorer(stored: Stored) -> Scorer:
    description = stored.description
    branches = [_rebuild_branch(stored, number) for number in range(len(description["branches"]))]
    tiles = None
    if description["tiles"]:
        tiles = Tiles(**description["tiles"], attention=stored.tensors.get("features.tiles.attention"))
    head = stored.section("head.")
    return Scorer(
        Features(*branches, viewing=Viewing(**description["viewing"]), tiles=tiles),
        GatedScore.from_tensors(head, tau=description["gate"]) if "gate" in description else LinearHead(**head),
        map_head=_rebuild_optional_head(stored, "map_head"),
        anchors_map=description["anchors_map"],
        fault_head=_rebuild_optional_head(stored, "fault_head"),
        focus_head=_rebuild_optional_head(stored, "focus_head"),
        memory=stored.section("memory."),
        provenance=stored.provenance,
    )
