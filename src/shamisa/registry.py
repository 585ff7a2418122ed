"""Names for objects that configuration files and commands must refer to."""

import difflib
from collections.abc import Iterable, Iterator

from shamisa.errors import ShamisaError

_MOST_SUGGESTED = 3
_MOST_LISTED = 40
_FIRST_OF_MANY = 5


def unknown_name(kind: str, name: str, known: Iterable[str], *, added_by: str | None = None) -> ShamisaError:
    """An error that suggests the nearest known names, or else lists them.

    ``added_by`` names the function with which users add their own, if a file may refer to those.

    Example:
        >>> print(unknown_name("colour", "gren", ["red", "green"]))
        unknown colour 'gren'; did you mean green?
    """
    names = list(known)
    near = _near_names(name, names)
    hint = f"did you mean {' or '.join(near)}?" if near else f"choose from {_listed(names)}"
    if added_by:
        hint += f" (Your own needs `{added_by}` first, also in a program that only loads its file.)"
    return ShamisaError(f"unknown {kind} {name!r}; {hint}")


def _near_names(name: str, names: list[str]) -> list[str]:
    having_it_as_a_word = [each for each in names if name in each.split("_")]
    if having_it_as_a_word:
        return having_it_as_a_word[:_MOST_SUGGESTED]
    return difflib.get_close_matches(name, names, _MOST_SUGGESTED)


def _listed(names: list[str]) -> str:
    if len(names) > _MOST_LISTED:
        names = [*names[:_FIRST_OF_MANY], f"and {len(names) - _FIRST_OF_MANY} more"]
    return ", ".join(names)


class Registry[T]:
    """Refuses duplicates, suggests near names, and accepts an object in place of its name.

    As with a dictionary, ``in``, ``len``, ``del`` and iteration go by the names.

    Args:
        kind: What an entry is called in messages.
        added_by: The function with which users add entries, for the message about an unknown name.

    Example:
        >>> roundings = Registry("rounding")
        >>> _ = roundings.add("nearest", round)
        >>> roundings["nearest"] is round, roundings[int] is int
        (True, True)
    """

    def __init__(self, kind: str, *, added_by: str | None = None) -> None:
        self._kind = kind
        self._added_by = added_by
        self._entries: dict[str, T] = {}

    def add(self, name: str, entry: T) -> T:
        """Register ``entry`` under ``name``, and return it.

        Raises:
            ShamisaError: If the name is taken.
        """
        if name in self._entries:
            raise ShamisaError(f"a {self._kind} named {name!r} is already registered")
        self._entries[name] = entry
        return entry

    def __getitem__(self, key: str | T) -> T:
        """The entry of this name. Anything but a string is returned as it is.

        Raises:
            ShamisaError: If no entry has the name.
        """
        if not isinstance(key, str):
            return key
        if key not in self._entries:
            raise unknown_name(self._kind, key, self._entries, added_by=self._added_by)
        return self._entries[key]

    def __delitem__(self, name: str) -> None:
        del self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __len__(self) -> int:
        return len(self._entries)

    def name_of(self, entry: T) -> str | None:
        """The name under which this very object is registered, or ``None``."""
        for name, registered in self._entries.items():
            if registered is entry:
                return name
        return None

    def values(self) -> list[T]:
        """The entries, in the order in which they were registered."""
        return list(self._entries.values())
