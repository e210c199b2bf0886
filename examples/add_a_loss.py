"""Add a loss of your own, without touching the package: the encoder also learns where in its story a sentence is.

Run this file, or from its folder:

    PYTHONPATH=. tdvae-stories train stories/ "training.tasks=[default,add_a_loss:Position]" -o runs/position
"""

from pathlib import Path

import pytorch_lightning as pl
import torch

from tdvae_stories import StoryDataModule, StoryModule, Task, load_config


class Position(Task):
    def __init__(self, name, model, config):
        super().__init__(name, model, config)
        self.head = torch.nn.Linear(model.encoder.vector_width, 1)

    def loss(self, batch):
        guesses = self.head(self.model.embed(batch.sentences))[:, 0]
        places = torch.cat([torch.linspace(0, 1, length) for length in batch.lengths]).to(guesses)
        return {"position": (guesses - places).square().mean()}


if __name__ == "__main__":
    config = load_config(overrides=["training.tasks=[default,__main__:Position]"])
    module = StoryModule(config)
    data = StoryDataModule(config, [Path(__file__).with_name("lighthouse.txt")])

    batch = module.tasks["Position"].batches(data.prepared)[0]
    print(f"Before: {module.losses(batch)['position']:.3f}")
    pl.Trainer(max_epochs=30, logger=False, enable_checkpointing=False, enable_progress_bar=False).fit(module, data)
    print(f"After: {module.losses(batch)['position']:.3f}")
