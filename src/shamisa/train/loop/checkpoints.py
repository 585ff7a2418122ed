"""What a checkpoint holds: the state of an objective and of its optimizer."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from shamisa.errors import ShamisaError
from shamisa.models.files.container import Stored, read_file
from shamisa.train.loop.stored_settings import FINGERPRINTS, Settings, differences, find_changed_fingerprints

# torch's error lists every tensor that does not fit.
_LONGEST_QUOTE = 400


def pack(objective: nn.Module, optimizer: Optimizer, settings: Settings, steps_done: int, *, finished: bool) -> Stored:
    """The content of a checkpoint's file."""
    tensors = {f"objective.{name}": tensor for name, tensor in objective.state_dict().items()}
    numbers = {}
    for parameter, state in optimizer.state_dict()["state"].items():
        for entry, value in state.items():
            if isinstance(value, Tensor):
                tensors[f"optimizer.{parameter}.{entry}"] = value
            else:
                numbers[f"{parameter}.{entry}"] = value
    description: dict[str, Any] = {"steps_done": steps_done, "optimizer_numbers": numbers}
    if finished:
        description["finished"] = True
    return Stored("checkpoint", description, {"settings": settings}, tensors)


def unpack(stored: Stored, objective: nn.Module, optimizer: Optimizer) -> None:
    """Load what :func:`pack` stored. The optimizer keeps its own rates."""
    try:
        objective.load_state_dict(stored.section("objective."))
    except RuntimeError as error:
        raise ShamisaError(f"cannot resume with another objective: {str(error)[:_LONGEST_QUOTE]}") from error

    entries = stored.section("optimizer.") | stored.description["optimizer_numbers"]
    state: dict[int, dict[str, Any]] = {}
    for name, value in entries.items():
        parameter, entry = name.split(".", 1)
        state.setdefault(int(parameter), {})[entry] = value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def read_same_run(path: Path, settings: Settings) -> Stored:
    """Read a checkpoint or an encoder, and refuse it unless a run with these settings wrote it."""
    stored = read_file(path)
    if "settings" not in stored.provenance:
        raise ShamisaError(f"{path} was not written by pretrain, so there is no run to resume")
    stored_settings = stored.provenance["settings"]
    changed = differences({**stored_settings, FINGERPRINTS: None}, {**settings, FINGERPRINTS: None})
    if changed:
        raise ShamisaError(f"cannot resume with other settings: {'; '.join(changed)}. Restore the earlier values")
    if changed_names := find_changed_fingerprints(stored_settings, settings):
        message = (
            f"cannot resume the run in {path.parent}, because these have changed since it started: "
            f"{', '.join(changed_names)}. To start again, choose another output directory"
        )
        # Only code has a scheme. Its digest also covers constants, such as a device's name, that may be irrelevant.
        if any(":" in settings[FINGERPRINTS][name] for name in changed_names):
            message += '. If the change does not affect training, pass settings={"fingerprints": None} to run'
        raise ShamisaError(message)
    return stored
