"""The blocks wired together: pre-training, fitting a scorer, and continual learning."""

from shamisa.fitting.running_sums import RunningSums
from shamisa.runtime.signals import TrainingInterrupted
from shamisa.train.continual.lessons import Lesson, learn
from shamisa.train.continual.pairwise import PairwiseLearner, PairwiseSettings, StableMaps, Task
from shamisa.train.continual.pairwise_lessons import learn_pairwise
from shamisa.train.heads.adapting import adapt
from shamisa.train.heads.damage import Fault, draw_damage, draw_fault
from shamisa.train.heads.engine_examples import EngineExamples, cell_examples, engine_examples, pair_examples
from shamisa.train.heads.finetuning import FinetuneSettings, finetune
from shamisa.train.heads.pairs import damaged_score, draw_pair, undamaged_score
from shamisa.train.heads.scorers import fit_map_head, fit_scorer, fit_sums
from shamisa.train.loop.batch_sources import BatchSource
from shamisa.train.loop.monitors import Monitor, TensorBoard, Validation
from shamisa.train.loop.run_folder import RunFolder
from shamisa.train.loop.running import run
from shamisa.train.pretraining import row_graphs
from shamisa.train.pretraining.batches import build_batches
from shamisa.train.pretraining.config import Config
from shamisa.train.pretraining.objectives import ShamisaObjective, whole_batch
from shamisa.train.pretraining.optimizers import build_optimizer, build_schedule, warm_cosine
from shamisa.train.pretraining.presets import PRESETS, as_rival
from shamisa.train.pretraining.pretrain import pretrain
from shamisa.train.pretraining.recipe_objective import build_objective
from shamisa.train.pretraining.relational_loss import RelationalLoss
from shamisa.train.pretraining.relations import Relations
from shamisa.train.pretraining.rivals import RivalObjective, arniqa_loss, contrique_loss, vicreg_loss
from shamisa.train.pretraining.settings import override, read_settings
from shamisa.train.pretraining.slide import SlideObjective

__all__ = [
    "PRESETS",
    "BatchSource",
    "Config",
    "EngineExamples",
    "Fault",
    "FinetuneSettings",
    "Lesson",
    "Monitor",
    "PairwiseLearner",
    "PairwiseSettings",
    "RelationalLoss",
    "Relations",
    "RivalObjective",
    "RunFolder",
    "RunningSums",
    "ShamisaObjective",
    "SlideObjective",
    "StableMaps",
    "Task",
    "TensorBoard",
    "TrainingInterrupted",
    "Validation",
    "adapt",
    "arniqa_loss",
    "as_rival",
    "build_batches",
    "build_objective",
    "build_optimizer",
    "build_schedule",
    "cell_examples",
    "contrique_loss",
    "damaged_score",
    "draw_damage",
    "draw_fault",
    "draw_pair",
    "engine_examples",
    "finetune",
    "fit_map_head",
    "fit_scorer",
    "fit_sums",
    "learn",
    "learn_pairwise",
    "override",
    "pair_examples",
    "pretrain",
    "read_settings",
    "row_graphs",
    "run",
    "undamaged_score",
    "vicreg_loss",
    "warm_cosine",
    "whole_batch",
]
