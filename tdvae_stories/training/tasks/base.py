"""The interface of a training task."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from itertools import zip_longest

import numpy as np
from torch import Tensor, nn

from tdvae_stories.story_model import StoryModel
from tdvae_stories.text.splits import SPLITS
from tdvae_stories.training.batches import Batch, Mixture, Source
from tdvae_stories.training.config import Config
from tdvae_stories.training.corpus import Block, Corpus, PreparedData
from tdvae_stories.training.shards import Feature

# A resumed run needs each built-in task's batches to keep their seed.
_STREAMS = {"story": 0, "language_model": 1, "memory": 2, "pairs": 3, "faults": 4}


class Task(nn.Module, ABC):
    """One thing to learn: which batches it needs, what it caches about them, and its loss.

    A subclass implements `loss`, and is named in `training.tasks`. By default its batches are blocks of stories. Tasks
    take turns, and a loss trains whatever it reaches among `training.parts`. A task's own layers, such as a classifier,
    train too; they are kept in checkpoints, and are no part of the saved model. See examples/add_a_loss.py.

    Args:
        name: As `training.tasks` gives it, but without a module's name. Each of its batches carries it as `kind`.
        model: The stack that is being trained.
        config: All the run's settings.
    """

    model: StoryModel

    def __init__(self, name: str, model: StoryModel, config: Config) -> None:
        super().__init__()
        self.name = name
        self.config = config
        vars(self)["model"] = model  # not as a child module, or its weights would be stored twice

    @abstractmethod
    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """Return named terms, which are logged by name and added up."""

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        """Return named figures, such as an accuracy. They are logged in validation, and at every tenth turn."""
        return {}

    def criterion(self, figures: Mapping[str, float]) -> float | None:
        """Judge a validation batch by its terms and measures, where lower is better. None means by its loss."""
        return None

    def batches(self, data: PreparedData, split: str = "train") -> Mixture:
        """Return the task's endless, seeded batches, which are indexed by number. It needs no Trainer."""
        seed = [self.config.seed, _STREAMS.get(self.name, zlib.crc32(self.name.encode())), SPLITS.index(split)]
        sources = [
            Source(
                self.name,
                corpus,
                rows,
                self.batch_size(corpus),
                [*seed, number],
                partial(self.cut, split),
                self.feature(split),
            )
            for number, (corpus, rows) in enumerate(self.rows(data, split), 1)
        ]
        return Mixture(sources, self.corpus_weights(), seed)

    def rows(self, data: PreparedData, split: str) -> list[tuple[Corpus, np.ndarray]]:
        """Choose the corpora to draw from, each with the numbers of its blocks."""
        return [
            (corpus, corpus.rows(split, share))
            for corpus, share in zip_longest(data.stories, self.config.data.sampled_share or [])
        ]

    def corpus_weights(self) -> list[float] | None:
        """Return each corpus's share of the batches, or None to draw in proportion to size."""
        return self.config.data.weights

    def batch_size(self, corpus: Corpus) -> int:
        """Return how many of this corpus's blocks make a batch."""
        return corpus.blocks_holding(self.config.data.story_batch * self.config.data.block_sentences)

    def cut(self, split: str, block: Block, rng: np.random.Generator) -> Block:
        """Take the part of a block that goes into the batch."""
        return block

    def feature(self, split: str) -> Feature | None:
        """Describe what to compute once for each block and keep on disk. Batches then bring it as `features`."""
        return None
