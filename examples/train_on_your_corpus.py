"""Adapt the bundled planner to your own stories: train_on_your_corpus.py [file or folder]"""

import sys
from pathlib import Path

import pytorch_lightning as pl

from tdvae_stories import StoryDataModule, StoryModule, load_config

corpus = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("lighthouse.txt")
config = load_config(overrides=["training.start_from=tdvae", "training.parts=[planner]", "training.learning_rate=1e-4"])

module = StoryModule(config)
pl.Trainer(max_epochs=3, log_every_n_steps=1).fit(module, datamodule=StoryDataModule(config, [corpus]))
module.model.save_pretrained("my-model")
