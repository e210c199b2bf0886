"""The Lightning data module: corpora in, alternating kinds of batch out."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from tdvae_stories.text import Story
from tdvae_stories.text.formats.readers import story_files
from tdvae_stories.text.sentences import as_sentences
from tdvae_stories.training.batches import Mixture
from tdvae_stories.training.config import Config
from tdvae_stories.training.corpus import (
    Corpus,
    CorpusSource,
    PreparedData,
    content_hash,
    corpus_name,
    prepare_pairs,
    prepare_stories,
)
from tdvae_stories.training.loaders import Loader, attached_trainer, filling_caches, held_out_loader, training_loader

Corpora = Iterable[str | Path | Story | Sequence[str]] | str | Path


class StoryDataModule(pl.LightningDataModule):
    """Mixes corpora into batches. Every rank gets batches of its own.

    Args:
        config: From `load_config`.
        corpora: Each string or path is a file or a folder that `read_stories` reads. Each `Story` or list of sentences
            is one story in memory, and together those make one more corpus, the last.
    """

    def __init__(self, config: Config, corpora: Corpora) -> None:
        super().__init__()
        self.config = config
        self.corpora = corpus_sources(corpora)
        for path in config.data.pairs + config.data.exclude:
            story_files(path)
        for name in ("weights", "sampled_share"):
            shares = getattr(config.data, name)
            if shares is not None and (len(shares) != len(self.corpora) or not any(shares)):
                raise ValueError(
                    f"data.{name} should give a share to each of the {len(self.corpora)} corpora: {shares}"
                )

    @property
    def names(self) -> list[str]:
        return list(map(corpus_name, self.corpora))

    def content_hashes(self) -> list[str]:
        """Hash each source of data. A run records these, to resume only on the same data."""
        return [content_hash(source) for source in (*self.corpora, *self.config.data.pairs, *self.config.data.exclude)]

    def prepare_data(self) -> None:
        """Read and split the corpora into the cache. Lightning calls this on one rank; you can call it beforehand."""
        self.prepared  # noqa: B018

    @cached_property
    def prepared(self) -> PreparedData:
        """The corpora as blocks. `task.batches(data.prepared)[0]` is a task's first batch."""
        data = self.config.data
        return PreparedData(
            [Corpus(prepare_stories(source, data)) for source in self.corpora],
            [Corpus(prepare_pairs(Path(path).expanduser(), data)) for path in data.pairs],
        )

    def train_dataloader(self) -> Loader:
        trainer = attached_trainer(self)
        with filling_caches(trainer):
            mixtures = self._mixtures("train")
            for mixture in mixtures:
                for source in mixture.sources:
                    source.fill_cache()
        data = self.config.data
        story_batches = sum(
            math.ceil(len(corpus.rows("train", share)) / corpus.blocks_holding(data.story_batch * data.block_sentences))
            for corpus, share in zip_longest(self.prepared.stories, data.sampled_share or [])
        )
        tasks = len(mixtures)
        batches = self.config.training.batches_per_epoch or story_batches * tasks
        return training_loader(trainer, batches, lambda number: mixtures[number % tasks][number // tasks], tasks)

    def val_dataloader(self) -> Loader:
        return self._held_out("validation")

    def test_dataloader(self) -> Loader:
        return self._held_out("test")

    def _held_out(self, split: str) -> Loader:
        trainer = attached_trainer(self)
        count = self.config.training.validation_batches
        makers = []
        with filling_caches(trainer):
            for mixture in self._mixtures(split) if count else []:
                for source, batches in mixture.first(count):
                    source.fill_cache(batches)
                    makers += [partial(source.batch, number) for number in range(batches)]
        return held_out_loader(trainer, makers)

    def _mixtures(self, split: str) -> list[Mixture]:
        module: Any = attached_trainer(self).lightning_module
        return [task.batches(self.prepared, split) for task in module.tasks.values()]


def corpus_sources(corpora: Corpora) -> list[CorpusSource]:
    """Return the paths, which must exist, and then the stories in memory, if any, as one more corpus."""
    entries = [corpora] if isinstance(corpora, str | Path | Story) else list(corpora)
    paths = [Path(entry).expanduser() for entry in entries if isinstance(entry, str | Path)]
    for path in paths:
        story_files(path)
    stories = [
        Story(as_sentences(entry.sentences), entry.prompt) if isinstance(entry, Story) else Story(as_sentences(entry))
        for entry in entries
        if not isinstance(entry, str | Path)
    ]
    if not entries:
        raise ValueError("give at least one corpus to train on")
    return [*paths, stories] if stories else [*paths]
