"""Train an objective in Lightning, to the weights that `run` gives, and log the scorer as a torchmetrics metric.

    python examples/lightning_module.py PHOTOS --out runs/lightning

With `--devices N`, the ranks split each batch. It needs the `lightning` extra.
"""

import argparse
import contextlib
from pathlib import Path

import lightning
import torch
from lightning.pytorch.loggers import CSVLogger
from torchmetrics import MeanMetric

import shamisa
from shamisa.models import save_encoder
from shamisa.runtime import process_group
from shamisa.train import (
    PRESETS,
    build_batches,
    build_objective,
    build_optimizer,
    build_schedule,
    override,
    read_settings,
)

LOG_EVERY = 50


class MeanQuality(MeanMetric):
    """The mean score of some images. Any LightningModule can log it, such as a generator's or a restorer's."""

    higher_is_better = True

    def __init__(self, scorer):
        super().__init__()
        self.scorer = scorer

    @torch.no_grad()
    def update(self, images):
        super().update(self.scorer(images))


class Pretraining(lightning.LightningModule):
    def __init__(self, config):
        super().__init__()
        self.config = config
        self.objective = build_objective(config)
        # `run` does this too. It is faster, and rounds in its own way.
        self.objective.encoder.to(memory_format=torch.channels_last)
        self.quality = MeanQuality(shamisa.load(size="native"))
        self.exit_stack = contextlib.ExitStack()

    def setup(self, stage):
        # Lightning has initialized its group by now. Without this block, every rank would compute the whole batch.
        self.exit_stack.enter_context(process_group(self.trainer.strategy.root_device))

    def teardown(self, stage):
        self.exit_stack.close()

    def training_step(self, batch):
        images, rows = batch
        loss = self.objective(images, rows)
        self.log_dict({f"loss/{name}": term for name, term in loss.terms.items()}, batch_size=len(images))
        if (self.global_step + 1) % self.trainer.log_every_n_steps == 0:
            self.quality(images)
            self.log("quality", self.quality, batch_size=len(images))
        return loss.total

    def on_train_end(self):
        self.objective.after_training()

    def configure_optimizers(self):
        optimizer = build_optimizer(self.config, self.objective)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, build_schedule(self.config))
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--preset", default="cpu")
    parser.add_argument("--config", help="settings to lay over the preset")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--devices", type=int, default=1)
    options = parser.parse_args()

    config = PRESETS[options.preset]
    if options.config:
        config = override(config, read_settings(options.config))
    if options.steps:
        config = override(config, {"steps": options.steps})

    module = Pretraining(config)
    trainer = lightning.Trainer(
        max_epochs=1,  # One pass over the batches is the whole run.
        devices=options.devices,
        sync_batchnorm=options.devices > 1 and torch.cuda.is_available(),
        accelerator="cuda" if torch.cuda.is_available() else "cpu",
        logger=CSVLogger(options.out),
        log_every_n_steps=min(LOG_EVERY, config.steps),
        enable_checkpointing=False,
    )
    trainer.fit(module, build_batches(config, options.photos))
    mean_quality = trainer.callback_metrics["quality"]
    if trainer.is_global_zero:
        save_encoder(module.objective.encoder, options.out / "encoder.safetensors")
        print(f"The last batch that was logged had a mean quality of {mean_quality:.1f}")
