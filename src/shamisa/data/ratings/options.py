"""What a caller can say about a rating table."""

import typing
from pathlib import Path
from typing import Any, Literal

import attrs

from shamisa.data.arguments import AnyPath, as_path
from shamisa.errors import ShamisaError

Direction = Literal["higher", "lower"]
"""Which scores are the better ones."""


def _check_name(options: object, field: "attrs.Attribute[Any]", value: object) -> None:
    if value is not None and not isinstance(value, str):
        raise ShamisaError(f"`{field.name}` takes a name, as a str, not {value!r}")


def _check_direction(options: object, field: "attrs.Attribute[Any]", value: object) -> None:
    if value is not None and value not in typing.get_args(Direction):
        raise ShamisaError(f"`direction` is 'higher' or 'lower', whichever scores are better, not {value!r}")


def _as_folder(value: AnyPath | None) -> Path | None:
    return None if value is None else as_path(value, "images")


@attrs.frozen
class TableOptions:
    """How to read a rating table. Whatever is left out is told from the header.

    A column is named by its title, in any case and spacing.

    Attributes:
        image_column: The column of image paths.
        score_column: The column of scores.
        reference_column: The column that names the scene or the pristine picture behind each image.
        std_column: The column of the raters' standard deviations.
        sheet: The name of the sheet to read, if the table is a spreadsheet.
        images: The folder that image paths are relative to, as a ``str`` or any ``os.PathLike``. By default it is
            the table's.
        direction: Whether ``"higher"`` or ``"lower"`` scores are better.

    Raises:
        ShamisaError: If a name is not a string, ``images`` is not a path, or ``direction`` is another word.

    Example:
        >>> options = TableOptions(score_column="annoyance", direction="lower", images="study/photos")
        >>> options.images.name
        'photos'
    """

    image_column: str | None = attrs.field(default=None, validator=_check_name)
    score_column: str | None = attrs.field(default=None, validator=_check_name)
    reference_column: str | None = attrs.field(default=None, validator=_check_name)
    std_column: str | None = attrs.field(default=None, validator=_check_name)
    sheet: str | None = attrs.field(default=None, validator=_check_name)
    images: Path | None = attrs.field(default=None, converter=_as_folder)
    direction: Direction | None = attrs.field(default=None, validator=_check_direction)


def as_options(options: TableOptions | None) -> TableOptions:
    """The options that a caller gave, or else those that leave everything to the header."""
    if options is None:
        return TableOptions()
    if not isinstance(options, TableOptions):
        raise ShamisaError(f"`options` must be a TableOptions, not {type(options).__name__}")
    return options
