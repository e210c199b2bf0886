"""A planner from outside the package."""

from torch import nn

from tdvae_stories.models import Planner


class LastSentence(Planner):
    def __init__(self, config, vector_width):
        super().__init__(config, vector_width)
        self.map = nn.Linear(vector_width, vector_width)

    def observe(self, vectors, state=None):
        return vectors, None

    def predict(self, beliefs):
        return self.map(beliefs).unsqueeze(-2)

    def loss(self, vectors, lengths):
        return {"own": (self.map(vectors[:, 0]) - vectors[:, 1]).square().mean() * self.config.options.get("scale", 1)}
