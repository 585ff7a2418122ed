"""The package's version. It is part of every cache key, so raise it with any change to how pictures are read."""

__version__ = "0.5.0"
"""The version of this package, as text."""
