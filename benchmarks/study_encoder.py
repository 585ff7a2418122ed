"""Write the encoder that ships as `shamisa`: the study's SHAMISA run with the best validation SRCC.

python benchmarks/study_encoder.py benchmarks/study.jsonl --work runs/study --out shamisa.safetensors
"""

import argparse
from pathlib import Path

from shamisa.models import load_encoder, save_encoder
from shamisa.train import RunFolder
from study import Run, folder_of, mean_validation, read_results

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("results", type=Path)
parser.add_argument("--work", type=Path, required=True)
parser.add_argument("--out", type=Path, required=True)
options = parser.parse_args()

runs = [line for line in read_results(options.results) if line["stage"] == "final" and line["method"] == "SHAMISA"]
best = max(runs, key=mean_validation)
folder = folder_of(Run.of_line(best), options.work)
# Half precision halves the file.
encoder = load_encoder(folder).half().float()
save_encoder(encoder, options.out, provenance={"settings": RunFolder(folder).stored_settings()})
print(f"Wrote the encoder of seed {best['seed']} to {options.out}")
