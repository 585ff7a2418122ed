"""The error that the command line shows as a message, without a traceback."""

import importlib
from types import ModuleType


class ShamisaError(ValueError):
    """Input or a setting that the user can mend. The message names the cause.

    It gives the names of arguments and functions in backticks, which the command line turns into its own.

    Example:
        >>> from shamisa.distortions import DISTORTIONS
        >>> try:
        ...     DISTORTIONS["pixellate"]
        ... except ShamisaError as error:
        ...     print(error)
        unknown distortion 'pixellate'; did you mean pixelate?
    """


def import_extra(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or raise a ``ShamisaError`` that says how to install the ``extra`` that has it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ShamisaError(f'this needs {error.name}: run pip install ".[{extra}]" in the shamisa checkout') from error
