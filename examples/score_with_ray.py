"""Score a Parquet column of encoded images with Ray Data, and write Parquet. It needs `pip install ".[ray]"`.

    python examples/score_with_ray.py IN OUT --column image

It starts Ray on this machine, or joins the cluster in RAY_ADDRESS. Every other column is kept, and the images are not.
A picture that cannot be read gets no score, and its cause in `error`. A Ray that it starts sends no usage
statistics, and does not probe for a cloud.
"""

import argparse
import os
import tempfile
from pathlib import Path

import pyarrow as pa
import ray

import shamisa


class Scoring:
    """Ray makes one for each worker, so the model is loaded once."""

    def __init__(self, column, model):
        self.column = column
        self.scorer = shamisa.load(model).for_many_images()

    def score(self, cell):
        try:
            # Hugging Face's data sets wrap the bytes in a struct.
            return self.scorer(cell.get("bytes") if isinstance(cell, dict) else cell).item(), None
        except shamisa.ShamisaError as error:
            return None, str(error)

    def __call__(self, table):
        scores, errors = zip(*map(self.score, table[self.column].to_pylist()), strict=True)
        table = table.drop_columns(self.column).append_column("score", pa.array(scores, pa.float32()))
        return table.append_column("error", pa.array(errors, pa.string()))


def start_ray(spare_folder):
    """Ray asks the clouds' metadata addresses where it runs, even with its statistics off, unless its home says."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if os.environ.get("RAY_ADDRESS", "local") != "local":
        ray.init()
        return
    # The spare home leads to all that the real one holds, such as a bucket's credentials.
    settings = Path(spare_folder, "ray_bootstrap_config.yaml")
    settings.write_text("max_workers: 0")
    for entry in Path.home().iterdir():
        if entry.name != settings.name:
            Path(spare_folder, entry.name).symlink_to(entry)
    os.environ["HOME"] = os.environ["USERPROFILE"] = str(spare_folder)
    ray.init(address="local", include_dashboard=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", help="a Parquet file or folder, local or in a bucket")
    parser.add_argument("out", help="a folder that does not exist yet")
    parser.add_argument("--column", default="image")
    parser.add_argument("--model", default="default")
    options = parser.parse_args()

    # Workers have their own current folder.
    source, out = (place if "://" in place else str(Path(place).resolve()) for place in (options.source, options.out))
    with tempfile.TemporaryDirectory() as folder:
        start_ray(folder)
        scored = ray.data.read_parquet(source).map_batches(
            Scoring,
            fn_constructor_kwargs={"column": options.column, "model": options.model},
            batch_format="pyarrow",
            batch_size=32,
        )
        scored.write_parquet(out, mode="error")
        ray.shutdown()
