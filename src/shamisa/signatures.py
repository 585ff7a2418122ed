"""What a user's function or module asks for."""

import inspect
from collections.abc import Callable
from typing import Any


def takes_argument(function: Callable[..., Any], name: str) -> bool:
    """Say whether a function, or a module's ``forward``, has a parameter of this name."""
    try:
        return name in inspect.signature(getattr(function, "forward", function)).parameters
    except ValueError:  # Compiled functions have no signature.
        return False
