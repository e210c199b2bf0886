"""A task from outside the package."""

import torch

from tdvae_stories import Task


class SentenceLength(Task):
    def __init__(self, name, model, config):
        super().__init__(name, model, config)
        self.head = torch.nn.Linear(model.encoder.vector_width, 1)

    def loss(self, batch):
        guesses = self.head(self.model.embed(batch.sentences))[:, 0]
        lengths = guesses.new_tensor([len(sentence) / 8 - 3 for sentence in batch.sentences])
        return {"length": (guesses - lengths).square().mean()}
