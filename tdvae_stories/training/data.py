"""The Lightning data module: corpora in, alternating kinds of batch out."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl

from tdvae_stories.text import Story
from tdvae_stories.text.formats.readers import story_files
from tdvae_stories.text.sentences import as_sentences
from tdvae_stories.text.splits import SPLITS
from tdvae_stories.training.batches import Batch, Mixture, Source
from tdvae_stories.training.config import Config
from tdvae_stories.training.corpus import Corpus, CorpusSource, content_hash, prepare_pairs, prepare_stories
from tdvae_stories.training.loaders import Loader, attached_trainer, filling_caches, held_out_loader, training_loader
from tdvae_stories.training.module import BATCH_KINDS, StoryModule
from tdvae_stories.training.text_windows import cut_window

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
        self.config, self.corpora = config, corpus_sources(corpora)
        for path in config.data.pairs + config.data.exclude:
            story_files(path)
        for name in ("weights", "sampled_share"):
            shares = getattr(config.data, name)
            if shares is not None and (len(shares) != len(self.corpora) or not any(shares)):
                raise ValueError(
                    f"data.{name} should give a share to each of the {len(self.corpora)} corpora: {shares}"
                )

    def content_hashes(self) -> list[str]:
        """A run records these, to resume only on the same data."""
        return [content_hash(source) for source in (*self.corpora, *self.config.data.pairs, *self.config.data.exclude)]

    def prepare_data(self) -> None:
        """Read and split the corpora into the cache. Lightning calls this on one rank; you can call it beforehand."""
        self.setup("fit")

    def setup(self, stage: str) -> None:
        data = self.config.data
        self._stories = [Corpus(prepare_stories(source, data)) for source in self.corpora]
        self._pairs = [Corpus(prepare_pairs(Path(path).expanduser(), data)) for path in data.pairs]

    def train_dataloader(self) -> Loader:
        trainer = attached_trainer(self)
        mixtures = [self._mixture(kind, "train") for kind in self._module.batch_kinds]
        with filling_caches(trainer):
            for mixture in mixtures:
                for source in mixture.sources:
                    source.fill_cache()
        story_batches = sum(
            math.ceil(len(rows) / self._story_batch(corpus)) for corpus, rows in self._rows("story", "train")
        )
        length = self.config.training.batches_per_epoch or math.ceil(story_batches / trainer.world_size) * len(mixtures)

        def batch_at(place: int) -> Batch:
            turn, kind = divmod(place, len(mixtures))
            return mixtures[kind][turn * trainer.world_size + trainer.global_rank]

        return training_loader(trainer, length, batch_at)

    def val_dataloader(self) -> Loader:
        return self._held_out("validation")

    def test_dataloader(self) -> Loader:
        return self._held_out("test")

    def _held_out(self, split: str) -> Loader:
        count = self.config.training.validation_batches
        kinds = self._module.batch_kinds if count else []
        makers = []
        with filling_caches(attached_trainer(self)):
            for source, batches in (pair for kind in kinds for pair in self._mixture(kind, split).first(count)):
                source.fill_cache(batches)
                makers += [partial(source.batch, number) for number in range(batches)]
        return held_out_loader(attached_trainer(self), makers)

    def _rows(self, kind: str, split: str) -> list[tuple[Corpus, np.ndarray]]:
        if kind == "pairs":
            return [(corpus, corpus.rows(split)) for corpus in self._pairs]
        shares: Sequence[float | None] = self.config.data.sampled_share or [None for _ in self._stories]
        return [(corpus, corpus.rows(split, share)) for corpus, share in zip(self._stories, shares, strict=True)]

    def _mixture(self, kind: str, split: str) -> Mixture:
        data, seed = self.config.data, [self.config.seed, BATCH_KINDS.index(kind), SPLITS.index(split)]
        sources = [
            Source(kind, corpus, rows, seed=[*seed, number], **self._options(kind, split, corpus))
            for number, (corpus, rows) in enumerate(self._rows(kind, split), 1)
        ]
        sizes = [float(source.corpus.lengths[source.rows].sum()) for source in sources]
        return Mixture(sources, data.weights if data.weights and kind != "pairs" else sizes, seed)

    def _options(self, kind: str, split: str, corpus: Corpus) -> dict[str, Any]:
        data, module = self.config.data, self._module
        if kind == "pairs":
            return {"batch_size": data.pair_batch}
        if kind in ("story", "faults"):
            return {"batch_size": self._story_batch(corpus), "feature": module.cached_feature(split)}
        backbone = module.model.backbone
        hints = backbone.config.hints and kind == "language_model" and split == "train"  # perplexity is of plain text
        return {
            "batch_size": data.text_batch,
            "cut": partial(cut_window, backbone.tokenizer, module.window_size, hints),
        }

    def _story_batch(self, corpus: Corpus) -> int:
        return self.config.data.story_batch * self.config.data.block_sentences // int(corpus.lengths.max())

    @property
    def _module(self) -> StoryModule:
        module = attached_trainer(self).lightning_module
        assert isinstance(module, StoryModule)
        return module


def corpus_sources(corpora: Corpora) -> list[CorpusSource]:
    """The paths, which must exist, and then the stories in memory, if any."""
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
