"""Validation losses before and after training a config with a stock Trainer.

python benchmarks/fine_tuning.py configs/distilgpt2.yaml reddit_train.jsonl.gz
"""

import argparse
from itertools import islice

import pytorch_lightning as pl
import torch

from tdvae_stories import StoryDataModule, StoryModule, load_config

SETTLING_BATCHES = 12


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("corpus")
    parser.add_argument("overrides", nargs="*")
    options = parser.parse_args()
    config = load_config(options.config, options.overrides)
    module = StoryModule(config)
    data = StoryDataModule(config, [options.corpus])
    history = []
    settling = []

    class Record(pl.Callback):
        def on_validation_start(self, *_: object) -> None:
            if not settling:  # the loader goes on from the trainer's place, so it is empty at an epoch's end
                settling.extend(islice(data.train_dataloader(), SETTLING_BATCHES))
            # Running moments lag behind a young encoder, and a planner's loss depends on the vectors' scale.
            module.model.encoder.standardise.updates.zero_()
            with torch.no_grad():
                for batch in settling:
                    module.train().losses(batch)
            module.eval()

        def on_validation_end(self, trainer: pl.Trainer, _: pl.LightningModule) -> None:
            history.append({name: float(value) for name, value in trainer.callback_metrics.items()})

    quiet = {"logger": False, "enable_checkpointing": False, "enable_model_summary": False}
    pl.Trainer(**config.trainer, **quiet, num_sanity_val_steps=-1, callbacks=[Record()]).fit(module, datamodule=data)
    print("\nBefore training, and after each epoch:")
    for name in history[0]:
        print(f"{name:22}", *(f"{epoch[name]:8.3f}" for epoch in history))


if __name__ == "__main__":
    main()
