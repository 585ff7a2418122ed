"""What ``evaluate`` and ``benchmark`` share: the options of the ridge protocol, and the files that they name."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from shamisa.cli.outputs import OwnOutput, check_output
from shamisa.cli.terminal import is_leader, tell
from shamisa.errors import ShamisaError

if TYPE_CHECKING:
    from shamisa.data import RatedSet
    from shamisa.eval import Measurement, Split
    from shamisa.models import Encoder, Features

Protocol = Annotated[
    Literal["default", "paper"],
    Option(help="default: every stage of the whole image. paper: the last layer of ten crops."),
]
Pooling = Annotated[
    Literal["stages", "last", "class-token"] | None,
    Option(help="For the default protocol: every stage, the last layer alone, or a ViT's class token."),
]
Seed = Annotated[int | None, Option(min=0, help="Draws the splits. By default 27, which gives the paper's.")]
Splits = Annotated[
    Path | None, Option(metavar="FILE", help="Read the splits from this JSON file. If it is missing, write them to it.")
]
Predictions = Annotated[
    Path | None, Option(metavar="FILE", help="Write each picture's prediction and part to this CSV file.")
]


def load_for_protocol(
    source: str, protocol: str, *, semantic: str | None, pooling: str | None, size: Literal["screen", "native"] | None
) -> "Encoder | Features":
    """Load an encoder for the paper's protocol, or its features for the default one."""
    from shamisa.models import load_encoder, load_features

    if protocol != "paper":
        return load_features(source, semantic=semantic, pooling=pooling, size=size)
    if semantic or pooling or size:
        raise ShamisaError("the paper's protocol has its own features; drop --semantic, --pooling and --size")
    return load_encoder(source)


def splits_of(sets: "Sequence[RatedSet]", *, seed: int | None, file: Path | None) -> "dict[RatedSet, list[Split]]":
    """Read each set's splits from the file if that exists. Otherwise draw them, and write any file."""
    import numpy as np

    from shamisa.eval import checked_splits, read_splits, save_splits
    from shamisa.eval.splits import PAPER_SEED
    from shamisa.runtime.collectives import wait_for_processes

    # Under torchrun, the first process must not write the file before the others have looked for it.
    is_given = file is not None and file.exists()
    wait_for_processes()
    if file and is_given:
        splits = {rated: read_splits(file, rated) for rated in sets}
        if seed is not None and not all(np.array_equal(splits[each], checked_splits(each, seed=seed)) for each in sets):
            raise ShamisaError(f"{file} has other splits than the seed {seed} draws; drop --seed, or name a new file")
        return splits

    splits = {rated: checked_splits(rated, seed=PAPER_SEED if seed is None else seed) for rated in sets}
    if file and is_leader():
        check_output(file, overwrite=False)
        save_splits(file, splits)
        tell(f"Wrote new splits to {file}")
    return splits


class PredictionsFile:
    """The file of ``--predictions``, if there is one. A path that cannot be used is refused before the work."""

    def __init__(self, out: Path | None, *, overwrite: bool, inputs: Sequence[Path | None]) -> None:
        given = [path for path in inputs if path]
        self._output = out and OwnOutput(out, "predictions", overwrite=overwrite, suffixes=[".csv"], inputs=given)

    def write(self, *measurements: "Measurement") -> None:
        """Write the predictions."""
        from shamisa.eval import Results

        if self._output:
            with self._output.writing() as out:
                Results(measurements).write_predictions(out)
            tell(f"Wrote {out}")
