"""The interface of a sentence encoder. The stack and its training use nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from tdvae_stories.lm.backbone import Backbone
from tdvae_stories.models.standardiser import Standardiser
from tdvae_stories.storage.settings import Dropout, Settings


@dataclass
class EncoderConfig(Settings):
    width: PositiveInt = 128
    """Quick-Thoughts: the width of f's and g's transformer layers."""
    layers: PositiveInt = 1
    """Quick-Thoughts: the number of those layers."""
    heads: PositiveInt = 4
    """Quick-Thoughts: their attention heads."""
    feedforward_ratio: PositiveInt = 2
    """Quick-Thoughts: their feed-forward width, as a multiple of `width`."""
    dropout: Dropout = 0.0
    """Quick-Thoughts: the dropout rate in those layers."""
    output_width: PositiveInt = 128
    """Quick-Thoughts: the width of f and of g. A sentence vector is both, so twice this."""
    neighbour_weights: list[NonNegativeFloat] = field(default_factory=lambda: [9.0, 3.0, 1.0])
    """Quick-Thoughts: the weights of the targets at offsets 1, 2, 3..."""
    directed: bool = True
    """Quick-Thoughts: f(a)·g(b) learns that b follows a. If false, as in the paper, that b is on either side."""
    kind: str = "quick_thoughts"
    """quick_thoughts, or `package.module:Class` for an `Encoder` of your own."""
    source: str | None = None
    """Quick-Thoughts: read this frozen Hugging Face encoder, such as FacebookAI/roberta-base, and not the backbone."""
    source_layer: NonNegativeInt | None = None
    """Read that encoder's states after this many layers. null is the last."""
    source_revision: str | None = None
    """That encoder's commit, as `backbone.revision`."""
    shortcuts: bool = False
    """Quick-Thoughts: add a linear path around the transformer layers."""
    shortcut_dropout: Dropout = 0.2
    """The dropout rate on that linear path."""
    reads_embeddings: bool = False
    """Quick-Thoughts: read the word embeddings beside the states."""
    skips_states: bool = False
    """Read the embeddings alone. They cost nothing, so a first stage can learn from far more text."""
    scales_logits: bool = True
    """Quick-Thoughts: divide f·g by the root of their width. The paper does not."""
    standardises_states: bool = False
    """Quick-Thoughts: standardise each dimension of the states, in place of a layer norm on each token. A model's last
    layer needs it, since a few dimensions that hardly vary hold nearly all its energy."""
    options: dict[str, Any] = field(default_factory=dict)
    """Settings for an encoder of your own."""


class Encoder(nn.Module, ABC):
    """Turns sentences into vectors. A subclass implements `forward`, and `loss` if it learns. The rest is optional.

    A sentence's vector must not depend on its neighbours, or the planner would learn to copy its target.
    """

    reads_backbone = False
    """Whether it reads the backbone's states at `backbone.layer`, so that fine-tuning may change its vectors."""
    has_frozen_states = False
    """Whether it implements `frozen_states`, so that training can compute those once and keep them on disk."""

    def __init__(self, config: EncoderConfig, vector_width: int) -> None:
        super().__init__()
        self.config = config
        self.vector_width = vector_width
        self.standardise = Standardiser(vector_width)

    @classmethod
    def in_stack(cls, config: EncoderConfig, backbone: Backbone) -> Self:
        """Build the encoder for a stack. One that needs the stack's language model overrides this."""
        return cls(config)  # type: ignore[call-arg]

    @abstractmethod
    def forward(self, sentences: Sequence[str]) -> Tensor:
        """Encode N sentences as [N, E]. Planners read these through `standardise`."""

    def loss(self, vectors: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        """Return named terms, to be added up, for the `vectors` [N, E] of blocks of `lengths` [B], end to end."""
        return {}

    def match(self, vectors: Tensor) -> Tensor:
        """Return the logits [N, N] that two of the `vectors` [N, E] are neighbours. Retrieval is measured by them."""
        directions = nn.functional.normalize(self.standardise(vectors), dim=-1)
        return directions @ directions.T

    def frozen_states(self, sentences: Sequence[str]) -> list[Tensor]:
        """Do the slow part of `forward` that training cannot change, and return a matrix for each sentence."""
        raise NotImplementedError

    def frozen_states_key(self) -> Any:
        """Return all that the frozen states depend on, besides the backbone. Runs with the same key share them."""
        return self.config

    def forward_batch(self, sentences: Sequence[str], states: Sequence[Tensor]) -> Tensor:
        """Encode a batch of stories in training. `states` are their frozen states if those were cached, else empty."""
        return self(sentences)

    def stored_weights(self) -> dict[str, Tensor]:
        """Return the weights to save. Leave out those of a frozen model that `__init__` loads by name."""
        return self.state_dict()
