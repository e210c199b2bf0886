"""The layers of the stack, as plain `nn.Module`s. Subclass `Planner` to plug in your own."""

from tdvae_stories.models.planner import Planner, PlannerConfig

__all__ = ["Planner", "PlannerConfig"]
