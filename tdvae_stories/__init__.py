"""Plan, continue and score stories with a language model, Quick-Thoughts and a hierarchical TD-VAE.

docs/glossary.md has the terms, and the letters in which tensors' shapes are given.
"""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tdvae_stories.generation.writers.base import Writer, WriterRequest
    from tdvae_stories.generation.writers.server import ServerWriter
    from tdvae_stories.story_model import StoryModel
    from tdvae_stories.text import read_stories, split_sentences
    from tdvae_stories.training.config import load_config
    from tdvae_stories.training.critic.module import CriticModule
    from tdvae_stories.training.data import StoryDataModule
    from tdvae_stories.training.module import StoryModule
    from tdvae_stories.training.tasks.base import Task

__all__ = [
    "CriticModule", "ServerWriter", "StoryDataModule", "StoryModel", "StoryModule", "Task", "Writer", "WriterRequest",
    "load_config", "read_stories", "split_sentences",
]  # fmt: skip
_HOMES = ("text", "generation.writers.base", "generation.writers.server", "story_model", "training.config",
          "training.tasks.base", "training.module", "training.data", "training.critic.module")  # fmt: skip

# torch's threads spin for milliseconds between operations. With one core busy, that makes sampling four times as slow.
if "torch" not in sys.modules and "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")


def __getattr__(name: str) -> Any:
    """Import a name when it is first used. torch takes seconds, which `--help` and the text tools should not pay."""
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(f"{__name__}.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
