"""Plan, continue and score stories with GPT-2, Quick-Thoughts and a hierarchical TD-VAE.

docs/glossary.md has the terms, and the letters in which tensors' shapes are given.
"""

from typing import TYPE_CHECKING

from tdvae_stories.lazy_imports import on_first_use

if TYPE_CHECKING:
    from tdvae_stories.story_model import StoryModel
    from tdvae_stories.text import read_stories, split_sentences
    from tdvae_stories.training.config import load_config
    from tdvae_stories.training.data import StoryDataModule
    from tdvae_stories.training.module import StoryModule

__all__ = ["StoryDataModule", "StoryModel", "StoryModule", "load_config", "read_stories", "split_sentences"]

_HOMES = {
    "StoryDataModule": "training.data",
    "StoryModel": "story_model",
    "StoryModule": "training.module",
    "load_config": "training.config",
    "read_stories": "text",
    "split_sentences": "text",
}
# Importing torch takes seconds, which `--help` and the text tools should not pay.
__getattr__ = on_first_use(__name__, _HOMES)
