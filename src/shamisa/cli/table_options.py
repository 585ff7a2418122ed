"""The options that say how to read a rating table."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

ImageColumn = Annotated[str | None, Option(help="The table's column of image paths.")]
ScoreColumn = Annotated[str | None, Option(help="The table's column of scores.")]
ReferenceColumn = Annotated[str | None, Option(help="The column that groups versions of one picture.")]
StdColumn = Annotated[str | None, Option(help="The column of the raters' standard deviations.")]
Sheet = Annotated[str | None, Option(help="The spreadsheet's sheet.")]
Images = Annotated[Path | None, Option(help="The folder that image paths are relative to. By default the table's.")]
Direction = Annotated[Literal["higher", "lower"] | None, Option(help="Which scores are better.")]
