"""The layers of the stack, as plain `nn.Module`s. Each can be used alone, and `Encoder` and `Planner` subclassed."""

from tdvae_stories.models.encoders.base import Encoder, EncoderConfig
from tdvae_stories.models.encoders.quick_thoughts import QuickThoughts
from tdvae_stories.models.memory import Memory, MemoryConfig
from tdvae_stories.models.planners.base import Planner, PlannerConfig
from tdvae_stories.models.planners.discriminators import LSTMPlanner, TransformerPlanner
from tdvae_stories.models.planners.tdvae import TDVAE

__all__ = [
    "TDVAE",
    "Encoder",
    "EncoderConfig",
    "LSTMPlanner",
    "Memory",
    "MemoryConfig",
    "Planner",
    "PlannerConfig",
    "QuickThoughts",
    "TransformerPlanner",
]
