"""Train a planner over sentence vectors of your own, without touching the package."""

from collections.abc import Sequence
from pathlib import Path

import pytorch_lightning as pl
import torch
from transformers import AutoModel, AutoTokenizer

from tdvae_stories import StoryDataModule, StoryModule, load_config
from tdvae_stories.models import Encoder, EncoderConfig

NAME = "sentence-transformers/all-MiniLM-L6-v2"


class MiniLM(Encoder):
    """Frozen. An encoder that learns also writes `loss`."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config, vector_width=384)
        self.tokenizer = AutoTokenizer.from_pretrained(NAME)
        self.model = AutoModel.from_pretrained(NAME)
        self.model.requires_grad_(False)

    def forward(self, sentences: Sequence[str]) -> torch.Tensor:
        inputs = self.tokenizer(list(sentences), padding=True, truncation=True, return_tensors="pt")
        states = self.model(**inputs.to(self.model.device)).last_hidden_state
        mask = inputs["attention_mask"][..., None]
        return (states * mask).sum(1) / mask.sum(1)


story = Path(__file__).with_name("lighthouse.txt")
config = load_config(overrides=["encoder.kind=__main__:MiniLM"])
module = StoryModule(config)
pl.Trainer(max_epochs=3, logger=False, enable_checkpointing=False).fit(module, StoryDataModule(config, [story]))
print(module.model.plan(story, steps=3).shape)
