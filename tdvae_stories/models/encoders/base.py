"""What every sentence encoder offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from tdvae_stories.models.standardiser import Standardiser


@dataclass
class EncoderConfig:
    width: int = 128
    """Quick-Thoughts: of f's and g's transformer layers."""
    layers: int = 1
    heads: int = 4
    feedforward_ratio: int = 2
    dropout: float = 0.0
    output_width: int = 128
    """Quick-Thoughts: the width of f and of g. A sentence vector is both, so twice this."""
    neighbour_weights: list[float] = field(default_factory=lambda: [9.0, 3.0, 1.0])
    """The weights of the targets at offsets 1, 2, 3..."""
    directed: bool = True
    """f(a)·g(b) learns that b follows a. If false, as in the paper, that b is on either side."""
    kind: str = "quick_thoughts"
    """quick_thoughts, or `package.module:Class` for an `Encoder` of your own."""
    source: str | None = None
    """Quick-Thoughts: read this Hugging Face encoder, such as FacebookAI/roberta-base, and not GPT-2. It is frozen."""
    source_layer: int | None = None
    """Read its states after this many layers. null is the last."""
    source_revision: str | None = None
    """As `backbone.revision`."""
    shortcuts: bool = False
    """Quick-Thoughts: add a linear path around the transformer layers."""
    shortcut_dropout: float = 0.2
    reads_embeddings: bool = False
    """Quick-Thoughts: read the word embeddings beside the states."""
    skips_states: bool = False
    """For a first stage on the embeddings alone, which cost nothing, and so can come from far more text."""
    scales_logits: bool = True
    """Divide f·g by the root of their width. If false, as in the paper, plain SGD can move them from the start."""
    options: dict[str, Any] = field(default_factory=dict)
    """Settings for an encoder of your own."""


class Encoder(nn.Module, ABC):
    """Turns sentences into vectors. A subclass is built as `Class(config)`, and writes `forward`.

    A sentence's vector must not depend on its neighbours, or the planner would learn to copy its target.
    """

    def __init__(self, config: EncoderConfig, vector_width: int) -> None:
        super().__init__()
        self.config = config
        self.vector_width = vector_width
        self.standardise = Standardiser(vector_width)

    @abstractmethod
    def forward(self, sentences: Sequence[str]) -> Tensor:
        """N sentences -> [N, E]. Planners read these through `standardise`."""

    def loss(self, vectors: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        """Named terms, to be added up, for the `vectors` [N, E] of blocks of `lengths` [B], end to end.

        An encoder that has nothing to learn has none.
        """
        return {}
