"""Write stories with flashbacks on request, after Han et al. 2022. See docs/flashbacks.md."""

from tdvae_stories.storylines.model import FlashbackModel, FlashbackStory
from tdvae_stories.storylines.temporal.events import extract_events
from tdvae_stories.storylines.temporal.labeller import TemporalLabeller
from tdvae_stories.storylines.temporal.storyline import Event, Storyline
from tdvae_stories.training.flashback.config import load_flashback_config
from tdvae_stories.training.flashback.data import FlashbackDataModule
from tdvae_stories.training.flashback.module import FlashbackModule

__all__ = [
    "Event",
    "FlashbackDataModule",
    "FlashbackModel",
    "FlashbackModule",
    "FlashbackStory",
    "Storyline",
    "TemporalLabeller",
    "extract_events",
    "load_flashback_config",
]
