"""``shamisa pretrain``."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from shamisa.cli import options
from shamisa.cli.outputs import is_same_file
from shamisa.cli.terminal import ProgressBar, is_leader, stopping_cleanly, tell
from shamisa.errors import ShamisaError

if TYPE_CHECKING:
    from shamisa.train import Config, Monitor


class Method(StrEnum):
    """The choices of ``--method``."""

    shamisa = "shamisa"
    slide = "slide"
    vicreg = "vicreg"
    arniqa = "arniqa"
    contrique = "contrique"


def pretrain(
    folder: Annotated[Path, Argument(help="Unlabelled photos, searched recursively.")],
    out: Annotated[Path, Option(help="The folder for encoder.safetensors, the checkpoint and the log.")],
    preset: Annotated[str | None, Option(help="cpu, gpu or paper. By default cpu or gpu, to suit the device.")] = None,
    method: Annotated[Method | None, Option(help="By default shamisa. The others have presets of equal cost.")] = None,
    encoder: Annotated[
        str | None, Option(metavar="FILE|NAME", help="Go on from this encoder or model, such as default.")
    ] = None,
    config: Annotated[Path | None, Option(help="A TOML file of settings to lay over the preset.")] = None,
    steps: Annotated[int | None, Option(min=1)] = None,
    seed: Annotated[int | None, Option(min=0, max=2**63 - 1)] = None,
    device: options.Device = None,
    checkpoint_every: Annotated[int, Option(min=1, help="Steps between checkpoints.")] = 200,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoint in the folder.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier run in the folder.")] = False,
    validate: Annotated[Path | None, Option(help="A rated set on which to log validation SRCC.")] = None,
    validate_every: Annotated[int, Option(min=1)] = 1000,
    tensorboard: Annotated[bool, Option("--tensorboard", help="Also log for TensorBoard.")] = False,
    workers: Annotated[int | None, Option(min=1, help="Threads that decode and crop. Default: one per core.")] = None,
    compiled: Annotated[bool, Option("--compile", help="Run the backbone through torch.compile.")] = False,
) -> None:
    """Train an encoder on unlabelled photos. Start it with torchrun for several GPUs."""
    from shamisa import train
    from shamisa.models.files.loading import load_encoder, model_path
    from shamisa.runtime.devices import choose_device
    from shamisa.runtime.processes import process_group

    run = train.RunFolder(out)
    if encoder and is_same_file(run.encoder, model_path(encoder)):
        raise ShamisaError(
            f"{out} holds the encoder to start from, which pretrain leaves as it is; choose another folder"
        )
    chosen = choose_device(device)
    changes = train.read_settings(config) if config else {}
    wanted = _method(method, changes)
    default_preset = "gpu" if chosen.type == "cuda" else "cpu"
    settings = _preset(preset or default_preset, wanted)
    if resume and not preset:
        # The run's own settings, in case the default preset has changed since it began.
        settings = _stored_config(out, changes.get("method", wanted)) or settings
    settings = _with_changes(settings, changes, steps=steps, seed=seed)

    with process_group(chosen), ProgressBar("Training", settings.steps) as bar:
        monitors = _monitors(bar, out, validate=validate, validate_every=validate_every, tensorboard=tensorboard)
        with stopping_cleanly():
            train.pretrain(
                folder,
                out,
                settings,
                encoder=load_encoder(encoder) if encoder else None,
                device=chosen,
                checkpoint_every=checkpoint_every,
                resume=resume,
                overwrite=overwrite,
                workers=workers,
                compiled=compiled,
                monitors=monitors,
            )
    if is_leader():
        tell(f"Wrote {run.encoder}")


def _method(option: Method | None, changes: Mapping[str, Any]) -> str | None:
    """The method that the option or the file of settings names."""
    in_the_file = changes.get("method")
    # SHAMISA's loss can be laid over a slide preset.
    if option not in (None, Method.slide) and in_the_file and option != in_the_file:
        raise ShamisaError(f"--method is {option}, but the file of settings has method = {in_the_file!r}")
    if option:
        return option.value
    # What is no method is refused later, with the file's other settings.
    return in_the_file if in_the_file in list(Method) else None


def _preset(name: str, method: str | None) -> "Config":
    from shamisa.train import PRESETS, as_rival, override

    preset = PRESETS[name]
    if method is None or method == preset.method:
        return preset
    if method == "shamisa":  # Its loss trains on any method's batches.
        return override(preset, {"method": method})
    if preset.method != "shamisa":
        raise ShamisaError(f"the preset {name} is of the {preset.method} method, not of {method}; name cpu or gpu")
    if method == "slide":
        return PRESETS[f"slide-{name}"]
    return as_rival(preset, method)


def _stored_config(out: Path, method: str | None) -> "Config | None":
    """The configuration of the run in ``out``, if there is one."""
    from shamisa.train import Config, RunFolder, override

    stored = RunFolder(out).stored_settings()
    if not stored:
        return None
    defaults = Config()
    # A run also stores what is no setting, such as a digest of its photos.
    settings = {key: value for key, value in stored.items() if hasattr(defaults, key)}
    stored_method = settings.get("method", defaults.method)
    if method and method != stored_method:
        raise ShamisaError(f"cannot resume with other settings: method was {stored_method!r} and is now {method!r}")
    return override(defaults, settings)


def _with_changes(config: "Config", changes: Mapping[str, Any], *, steps: int | None, seed: int | None) -> "Config":
    from shamisa.train import override

    config = override(config, changes)
    if steps is not None:
        config = override(config, {"steps": steps})
    if seed is not None:
        config = override(config, {"seed": seed})
    return config


class _ProgressMonitor:
    def __init__(self, bar: ProgressBar) -> None:
        self._bar = bar

    def __call__(self, record: dict[str, float], encoder: object) -> None:
        self._bar.update(int(record["step"]), f", loss {record['loss/total']:.3f}")

    def needs_encoder(self, step: int) -> bool:
        return False


def _monitors(
    bar: ProgressBar, out: Path, *, validate: Path | None, validate_every: int, tensorboard: bool
) -> "list[Monitor]":
    from shamisa.data import load_rated
    from shamisa.train import TensorBoard, Validation

    monitors: list[Monitor] = []
    if validate:
        monitors.append(Validation(load_rated(validate), every=validate_every, steps=bar.total))
    if tensorboard:
        monitors.append(TensorBoard(out / "tensorboard"))
    return [*monitors, _ProgressMonitor(bar)]
