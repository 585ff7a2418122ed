"""The names of the models that come with the package."""

BUILT_IN = ("default", "label-free", "large", "large-label-free")
"""The models that :func:`load` knows by name."""

PACKAGED = (*BUILT_IN, "shamisa")
"""Those, and the encoder that SHAMISA's objective trained."""
