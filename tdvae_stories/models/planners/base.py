"""The interface of a planner. Training, scoring and search use nothing else."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from tdvae_stories.lm.precision import float32_product
from tdvae_stories.lm.ragged import length_mask
from tdvae_stories.storage.settings import Dropout, Settings


@dataclass
class PlannerConfig(Settings):
    kind: str = "tdvae"
    """tdvae, lstm, transformer, or `package.module:Class` for a `Planner` of your own."""
    width: PositiveInt = 256
    """The width of the LSTM or the transformer, and of the TD-VAE's gated blocks."""
    layers: PositiveInt = 1
    """The number of layers in the LSTM or the transformer."""
    dropout: Dropout = 0.0
    """The dropout rate on the input vectors and on the beliefs."""
    heads: PositiveInt = 4
    """Transformer: the number of attention heads."""
    attention_window: PositiveInt = 100
    """Transformer: the number of sentences that each layer looks back over."""
    stochastic_layers: PositiveInt = 2
    """TD-VAE: the number of layers in the latent state."""
    latent_width: PositiveInt = 64
    """TD-VAE: the width of each layer of the latent state."""
    shortcuts: bool = False
    """TD-VAE: give each Gaussian's mean a linear path around its gated block."""
    max_jump: PositiveInt = 5
    """TD-VAE, and a baseline with `head_per_jump`: jumps are trained from 1 to this."""
    pairs_per_sentence: PositiveFloat = 2.0
    """TD-VAE: the number of time pairs that are drawn for each sentence of a batch."""
    contrastive_weight: NonNegativeFloat = 1.0
    """TD-VAE: the weight of picking the true sentence by the decoded prediction. 0 is the paper's loss."""
    variational_weight: NonNegativeFloat = 1.0
    """TD-VAE: the weight of the paper's loss, which is taken per dimension of the sentence vector."""
    options: dict[str, Any] = field(default_factory=dict)
    """Settings for a planner of your own."""
    head_per_jump: bool = False
    """LSTM and transformer: predict each of the next `max_jump` sentences, and not only the first."""
    running_means: list[Annotated[float, Field(gt=0, lt=1)]] = field(default_factory=list)
    """The belief also holds a running mean of the vectors for each of these decays: who, where and what about."""
    summary_width: PositiveInt | None = None
    """TD-VAE: the transition and the decoder also see the earlier belief, through this width. null is the paper's."""
    forecast_weight: NonNegativeFloat = 0.0
    """TD-VAE: the weight of the decoder's squared error ahead. With it, `predict` gets a readout of its own."""
    gap_weight: NonNegativeFloat = 0.0
    """TD-VAE: the weight of training the smoother with the gap hidden, which lets it aim. It needs `summary_width`."""


class Planner(nn.Module, ABC):
    """Reads sentence vectors and predicts those to come. A subclass implements `observe`, `predict` and `loss`."""

    max_jump = 1
    """How many sentences ahead `predict` reaches."""
    can_sample = False
    """Whether it implements `rollout`."""
    can_aim = False
    """Whether it implements `aim`."""

    def __init__(self, config: PlannerConfig, vector_width: int) -> None:
        super().__init__()
        self.config = config
        self.vector_width = vector_width

    @abstractmethod
    def observe(self, vectors: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        """Read `vectors` [B, S, E] causally, and return the beliefs [B, S, H] and a new state to go on from."""

    @abstractmethod
    def predict(self, beliefs: Tensor) -> Tensor:
        """Return the expected vectors [..., J, E] of the next `max_jump` sentences, given `beliefs` [..., H]."""

    @abstractmethod
    def loss(self, vectors: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        """Return named terms, to be added up, for blocks [B, S, E] that are padded past `lengths` [B]."""

    def measure(self, vectors: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        """Return named figures to log beside the loss. It takes what `loss` takes."""
        return {}

    def match(self, predictions: Tensor, vectors: Tensor) -> Tensor:
        """Return the logits [..., M, N] that each of `vectors` [N, E] is the target of `predictions` [..., M, E]."""
        return float32_product(predictions, vectors.T) / self.vector_width**0.5

    def plan(self, belief: Tensor, state: Any, steps: int) -> Tensor:
        """Predict the vectors [B, steps, E] after `belief` [B, H]. Past `max_jump`, it reads its own predictions."""
        pieces = [self.predict(belief)]  # each [B, J, E]
        while len(pieces) * self.max_jump < steps:
            beliefs, state = self.observe(nn.functional.normalize(pieces[-1], dim=-1) * self.vector_width**0.5, state)
            pieces.append(self.predict(beliefs[:, -1]))
        return torch.cat(pieces, 1)[:, :steps]

    def rollout(self, beliefs: Tensor, steps: int, generator: torch.Generator | None = None) -> Tensor:
        """Sample one future [..., steps, E] for each of `beliefs` [..., H]. Only a stochastic planner can."""
        raise ValueError(f"a {type(self).__name__} predicts one future and cannot sample them; a TD-VAE can")

    def forecast(self, belief: Tensor, state: Any, steps: int, samples: int, generator: torch.Generator) -> Tensor:
        """Sample futures [samples, steps, E] of one story, given its last `belief` [1, H] and its `state`."""
        return self.rollout(belief.expand(samples, -1), steps, generator)

    def aim(
        self,
        belief: Tensor,
        state: Any,
        target: Tensor,
        steps: int,
        samples: int | None = None,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """Return the vectors between one story and a later sentence's vector `target` [E].

        They are the expected ones [1, steps, E], or sampled paths [samples, steps, E].
        """
        raise ValueError("this planner cannot aim at a sentence: that takes a TD-VAE trained with planner.gap_weight")

    def contrastive_loss(self, predictions: Tensor, vectors: Tensor, now: Tensor, then: Tensor) -> Tensor:
        """Pick `vectors[then]` from all `vectors` [N, E] but the one just read, by predictions made at `now`."""
        logits = self.match(predictions, vectors).float().scatter(1, now[:, None], -torch.inf)
        return nn.functional.cross_entropy(logits, then)


def unpad(padded: Tensor, lengths: Tensor) -> Tensor:
    """Drop the padding from blocks [B, S, ...], and return their sentences end to end as [N, ...]."""
    return padded[length_mask(lengths, padded.shape[1])]


def time_pairs(lengths: Tensor, max_jump: int) -> tuple[Tensor, Tensor]:
    """Return every pair of sentences at most `max_jump` apart in one block, as indices into the rows from `unpad`."""
    block = torch.repeat_interleave(lengths)
    now = torch.arange(len(block), device=lengths.device)[:, None].expand(-1, max_jump)
    then = now + torch.arange(1, max_jump + 1, device=lengths.device)
    inside = then < lengths.cumsum(0)[block, None]
    return now[inside], then[inside]
