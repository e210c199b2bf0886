"""The baselines: an LSTM and a causal transformer that pick the next sentence by dot product."""

from typing import Any

import torch
from einops import repeat
from torch import Tensor, nn

from tdvae_stories.lm.precision import cast_for
from tdvae_stories.models.planners.base import Planner, PlannerConfig, time_pairs, unpad
from tdvae_stories.models.planners.recurrent import RecurrentReader, belief_width, running_means

_CHUNK = 256  # sentences that the transformer reads at once, which keeps long stories linear


class Discriminator(Planner):
    """Predicts a vector, and is trained so that its dot product picks the next sentence from the batch."""

    def __init__(self, config: PlannerConfig, vector_width: int) -> None:
        super().__init__(config, vector_width)
        self.max_jump = config.max_jump if config.head_per_jump else 1
        self.head = nn.Linear(belief_width(config, vector_width), self.max_jump * vector_width)

    def predict(self, beliefs: Tensor) -> Tensor:
        return self.head(beliefs).unflatten(-1, (self.max_jump, -1))

    def loss(self, vectors: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        now, then = time_pairs(lengths, self.max_jump)
        predictions = self.predict(unpad(self.observe(vectors)[0], lengths))[now, then - now - 1]
        return {"contrastive": self.contrastive_loss(predictions, unpad(vectors, lengths), now, then)}


class LSTMPlanner(Discriminator):
    """Wilmot and Keller's LSTM baseline. It reads the story as the TD-VAE does, and has no latent state."""

    def __init__(self, config: PlannerConfig, vector_width: int) -> None:
        super().__init__(config, vector_width)
        self.reader = RecurrentReader(config, vector_width)

    def observe(self, vectors: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        return self.reader(vectors, state)


class TransformerPlanner(Discriminator):
    """Wilmot and Keller's transformer baseline. It attends over a window, with ALiBi, so any length works."""

    def __init__(self, config: PlannerConfig, vector_width: int) -> None:
        super().__init__(config, vector_width)
        self.dropout = nn.Dropout(config.dropout)
        self.project = nn.Linear(vector_width, config.width)
        self.layers = nn.ModuleList(_CausalLayer(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width)

    def observe(self, vectors: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        """Return the beliefs and the new state: each layer's input over the attention window, and the means."""
        vectors = cast_for(self, vectors)
        *state, earlier = state or [*[vectors.new_zeros(len(vectors), 0, self.config.width)] * len(self.layers), None]
        means, latest = running_means(vectors, self.config.running_means, earlier)
        vectors = self.dropout(vectors)
        outputs = []
        for hidden in self.project(vectors).split(_CHUNK, 1):
            for index, layer in enumerate(self.layers):
                visible = torch.cat([state[index], hidden], 1)
                state[index] = visible[:, -self.config.attention_window :]
                hidden = layer(visible, hidden.shape[1])
            outputs.append(self.norm(hidden))
        return torch.cat([self.dropout(torch.cat(outputs, 1)), vectors, self.dropout(means)], -1), [*state, latest]


class _CausalLayer(nn.Module):
    def __init__(self, config: PlannerConfig) -> None:
        super().__init__()
        width = config.width
        self.window = config.attention_window
        self.norm = nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, config.heads, batch_first=True)
        self.feedforward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, visible: Tensor, new: int) -> Tensor:
        """Return the outputs at the last `new` positions of `visible` [B, S, H]."""
        places = torch.arange(visible.shape[1], device=visible.device)
        distance = places[-new:, None] - places
        slopes = 2 ** -torch.linspace(0, 6, self.attention.num_heads, device=visible.device)
        bias = (-slopes[:, None, None] * distance).masked_fill((distance < 0) | (distance >= self.window), -torch.inf)
        normed = self.norm(visible)
        mask = repeat(bias, "a q k -> (b a) q k", b=len(visible)).to(normed.dtype)
        hidden = visible[:, -new:] + self.attention(normed[:, -new:], normed, normed, None, False, mask)[0]
        return hidden + self.feedforward(hidden)
