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


class MeanState(Encoder):
    reads_backbone = has_frozen_states = True
    batches_from_cache = 0

    def __init__(self, config, backbone):
        super().__init__(config, vector_width=12)
        self.read = lambda sentences: backbone.states(sentences, backbone.config.layer)
        self.map = nn.Linear(32, 12)

    @classmethod
    def in_stack(cls, config, backbone):
        return cls(config, backbone)

    def frozen_states(self, sentences):
        return self.read(sentences)

    def forward(self, sentences):
        return self.forward_batch(sentences, [])

    def forward_batch(self, sentences, states):
        self.batches_from_cache += bool(states)
        return self.map(torch.stack([rows.float().mean(0) for rows in states or self.read(sentences)]))
