"""Writing a run's settings down, and comparing them with those of the run that it resumes."""

import functools
from collections.abc import Mapping
from typing import Any

import attrs
from torch import nn

Settings = Mapping[str, Any]
"""Settings by name. A value may be a table of further settings."""

FINGERPRINTS = "fingerprints"
"""The setting that maps the names of a run's inputs to their digests, each ``DIGEST`` or ``SCHEME:DIGEST``."""


@functools.singledispatch
def as_json(value: Any) -> Any:
    """A value as JSON holds it. Of a function or a module, only the name is kept.

    Checkpoints hold the result, and resuming compares it, so it must never change. A method registers its own types.
    """
    if attrs.has(type(value)) and not isinstance(value, nn.Module):
        value = attrs.asdict(value, recurse=False)
    if isinstance(value, Mapping):
        return {str(key): as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(each) for each in value]
    if isinstance(value, str | int | float | None):
        return value
    return getattr(value, "__name__", type(value).__name__)


def find_changed_fingerprints(stored: Settings, given: Settings) -> list[str]:
    """Return the names whose digests differ. One that is missing on either side, or has another scheme, is skipped."""
    stored_digests = stored.get(FINGERPRINTS) or {}
    changed_names = []
    for name, digest in (given.get(FINGERPRINTS) or {}).items():
        stored_digest = stored_digests.get(name, digest)
        if digest != stored_digest and digest.rpartition(":")[0] == stored_digest.rpartition(":")[0]:
            changed_names.append(name)
    return changed_names


def differences(stored: Settings, given: Settings, prefix: str = "") -> list[str]:
    """One line for each setting whose value in ``stored`` is another in ``given``. A missing table counts as empty."""
    lines = []
    for key in {**stored, **given}:
        before = stored.get(key)
        now = given.get(key)
        if isinstance(before, Mapping | None) and isinstance(now, Mapping | None):
            lines += differences(before or {}, now or {}, f"{prefix}{key}.")
        elif before != now:
            lines.append(f"{prefix}{key} was {before!r} and is now {now!r}")
    return lines
