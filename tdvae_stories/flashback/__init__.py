"""Write stories with flashbacks on request, after Han et al. 2022. See docs/flashbacks.md."""

from typing import TYPE_CHECKING

from tdvae_stories.flashback.model import FlashbackModel, FlashbackStory
from tdvae_stories.flashback.temporal.events import extract_events
from tdvae_stories.flashback.temporal.labeller import TemporalLabeller
from tdvae_stories.flashback.temporal.storyline import Event, Storyline
from tdvae_stories.lazy_imports import on_first_use

if TYPE_CHECKING:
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

_HOMES = {
    "FlashbackDataModule": "training.flashback.data",
    "FlashbackModule": "training.flashback.module",
    "load_flashback_config": "training.flashback.config",
}
__getattr__ = on_first_use(__name__, _HOMES)
