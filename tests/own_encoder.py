"""An encoder from outside the package."""

import torch
from torch import nn

from tdvae_stories.models import Encoder


class Letters(Encoder):
    def __init__(self, config):
        super().__init__(config, vector_width=12)
        self.map = nn.Linear(26, 12)

    def forward(self, sentences):
        counts = [[sentence.lower().count(chr(97 + letter)) for letter in range(26)] for sentence in sentences]
        return self.map(torch.tensor(counts).to(self.map.weight))
