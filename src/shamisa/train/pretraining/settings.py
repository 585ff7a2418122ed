"""Laying a user's settings over a configuration."""

import os
import tomllib
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import cattrs
from torch import nn

from shamisa.distortions import Distortion
from shamisa.errors import ShamisaError
from shamisa.losses.graph_vicreg import GraphVICReg, get_derived_weight_names
from shamisa.registry import unknown_name
from shamisa.train.loop.stored_settings import Settings, as_json
from shamisa.train.pretraining.config import Config, Rival


def _exactly(value: Any, wanted: type) -> Any:
    """cattrs would turn the text "false" into True, and 2.5 steps into 2."""
    is_whole_float = wanted is float and type(value) is int
    if type(value) is not wanted and not is_whole_float:
        raise ValueError(f"{value!r} is not of type {wanted.__name__}")
    return wanted(value)


def _takes_name_or_object(wanted: Any) -> bool:
    return nn.Module in typing.get_args(wanted) or wanted == str | Distortion


def _name_or_object(value: Any, wanted: Any) -> Any:
    name_type, object_type = typing.get_args(wanted)
    if isinstance(value, object_type):
        return value
    return _converter.structure(value, name_type)


def _strict_converter() -> cattrs.Converter:
    converter = cattrs.Converter(detailed_validation=False)
    for plain in (bool, int, float, str):
        converter.register_structure_hook(plain, _exactly)
    converter.register_structure_hook_func(_takes_name_or_object, _name_or_object)
    return converter


_converter = _strict_converter()


def override[T: attrs.AttrsInstance](config: T, settings: Settings, *, _path: str = "") -> T:
    """Change some settings. Objects among them, such as a backbone or a merger, are kept as they are.

    Args:
        config: A :class:`Config`, or one of its sections.
        settings: New values in nested tables, as :func:`read_settings` gives them.

    Returns:
        A changed copy.

    Raises:
        ShamisaError: A key is unknown, or a value has the wrong type or is out of range. The message names it.

    Example:
        >>> from shamisa.train import Config
        >>> override(Config(), {"graphs": {"detach": True}}).graphs.detach
        True
    """
    fields = attrs.fields_dict(attrs.resolve_types(type(config)))
    changes = {}
    for key, value in settings.items():
        if key not in fields:
            raise unknown_name("setting", _path + key, [_path + name for name in fields])
        wanted: Any = fields[key].type
        if attrs.has(wanted) and isinstance(value, Mapping):
            changes[key] = override(getattr(config, key), value, _path=f"{_path}{key}.")
            continue
        try:
            changes[key] = _converted(value, wanted)
        except (ValueError, cattrs.errors.CattrsError) as error:
            raise ShamisaError(f"bad setting {_path}{key}: {error}") from error
    # An attribute that is passed as NOTHING gets its default, computed from the new values.
    derived_names = get_derived_weight_names(config) if isinstance(config, GraphVICReg) else []
    try:
        return typing.cast(
            T, attrs.evolve(typing.cast(Any, config), **dict.fromkeys(derived_names, attrs.NOTHING) | changes)
        )
    except ValueError as error:
        raise ShamisaError(f"bad setting among {', '.join(_path + key for key in changes)}: {error}") from error


def _converted(value: Any, wanted: Any) -> Any:
    if attrs.has(wanted):
        if not isinstance(value, wanted):
            raise ValueError(f"{value!r} is neither a table nor a {wanted.__name__}")
        return value
    if typing.get_origin(wanted) is tuple and not isinstance(value, list | tuple):
        raise ValueError(f"{value!r} is not a list")
    return _converter.structure(value, wanted)


def read_settings(path: str | os.PathLike[str]) -> Settings:
    """Read a file of settings.

    Args:
        path: A TOML file.

    Returns:
        Its nested tables, for :func:`override`, which checks them.

    Raises:
        ShamisaError: The file is not valid TOML.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = Path(folder, "mine.toml")
        ...     _ = path.write_text("graphs.factors.k = 0")
        ...     read_settings(path)
        {'graphs': {'factors': {'k': 0}}}
    """
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ShamisaError(f"{path} is not valid TOML: {error}") from error


@as_json.register
def _distortion_as_json(distortion: Distortion) -> str:
    """A run stores a distortion by its name, so the name and the object are one setting."""
    return distortion.name


@as_json.register
def _config_as_json(config: Config) -> dict[str, Any]:
    """Only the rivals' runs store their section, so that the checkpoints of other methods resume without it."""
    stored: dict[str, Any] = as_json(attrs.asdict(config, recurse=False))
    if config.method not in typing.get_args(Rival):
        del stored["rival"]
    return stored


def sections(config: Config, *names: str) -> dict[str, Any]:
    """Some of a configuration's attributes, as a run stores them."""
    stored = as_json(config)
    return {name: stored[name] for name in names if name in stored}
