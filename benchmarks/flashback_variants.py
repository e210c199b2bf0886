"""A few real optimiser steps of each flashback variant, with the validation losses before and after.

python benchmarks/flashback_variants.py storylines.jsonl
"""

import argparse
import tempfile

import pytorch_lightning as pl

from tdvae_stories.flashback import FlashbackDataModule, FlashbackModule, load_flashback_config

SHORT = ["data.batch_size=2", "training.batches_per_epoch=5", "training.validation_batches=1"]
VARIANTS = {
    "Vanilla": ["model.markers=false"],
    "Two-stage": [],
    "End-to-end": ["training.storylines=predicted"],
    "Mixture": ["training.storylines=mixture", "training.mixture_mu=2"],
    "Storyline pretraining": ["training.parts=[storyline]"],
    "REINFORCE, pretrained": ["training.storylines=predicted", "training.reward=reinforce", "training.start_from={}"],
    "Reward-weighted": ["training.storylines=predicted", "training.reward=weighted"],
    "Two-stage, full fine-tuning": ["model.tuning=full", "training.learning_rate=5e-5"],
}


class Record(pl.Callback):
    def __init__(self) -> None:
        self.history: list[dict[str, float]] = []

    def on_validation_end(self, trainer: pl.Trainer, _: pl.LightningModule) -> None:
        self.history.append({name: float(value) for name, value in trainer.callback_metrics.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("storylines")
    parser.add_argument("overrides", nargs="*")
    options = parser.parse_args()
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_model_summary", "enable_progress_bar"), False)
    with tempfile.TemporaryDirectory() as pretrained:
        for name, settings in VARIANTS.items():
            config = load_flashback_config(
                None, [*SHORT, *(own.format(pretrained) for own in settings), *options.overrides]
            )
            module = FlashbackModule(config)
            record = Record()
            trainer = pl.Trainer(**config.trainer, **quiet, num_sanity_val_steps=-1, callbacks=[record])
            trainer.fit(module, datamodule=FlashbackDataModule(config, options.storylines))
            if config.training.parts == ["storyline"]:
                module.model.save_pretrained(pretrained)
            before, after = record.history
            changes = (
                f"{part} {before[f'val/{part}']:.2f} to {after[f'val/{part}']:.2f}" for part in config.training.parts
            )
            print(f"{name}: {', '.join(changes)}", flush=True)


if __name__ == "__main__":
    main()
