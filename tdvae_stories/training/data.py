"""The Lightning data module: corpora in, alternating kinds of batch out."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from tdvae_stories.config import Config
from tdvae_stories.models.causal_lm import load_tokenizer
from tdvae_stories.text.readers import story_files
from tdvae_stories.text.splits import SPLITS
from tdvae_stories.training.batches import Batch, Mixture, Source
from tdvae_stories.training.corpus import Corpus, prepare_pairs, prepare_stories
from tdvae_stories.training.features import Features, prepare_features
from tdvae_stories.training.loaders import Loader, attached_trainer, held_out_loader, training_loader
from tdvae_stories.training.module import BATCH_KINDS, StoryModule


class StoryDataModule(pl.LightningDataModule):
    """Mixes `corpora`, each a file or a folder that `read_stories` reads. Every rank gets batches of its own."""

    def __init__(self, config: Config, corpora: Sequence[str | Path] | str | Path) -> None:
        super().__init__()
        self.config = config
        self.corpora = [Path(path).expanduser() for path in ([corpora] if isinstance(corpora, str | Path) else corpora)]
        if not self.corpora:
            raise ValueError("give at least one corpus to train on")
        for path in [*self.corpora, *map(Path, config.data.pairs + config.data.exclude)]:
            story_files(path)
        weights = config.data.weights
        if weights is not None and (len(weights) != len(self.corpora) or not any(weights)):
            raise ValueError(f"data.weights should give a share to each of the {len(self.corpora)} corpora: {weights}")

    def prepare_data(self) -> None:
        """Fill the cache. Lightning calls this on one rank; you can call it beforehand to do the text's part."""
        self._open()

    def setup(self, stage: str) -> None:
        self._stories, self._pairs, self._features = self._open()

    def train_dataloader(self) -> Loader:
        trainer = attached_trainer(self)
        mixtures = [self._mixture(kind, "train") for kind in self._module.batch_kinds]
        one_pass = math.ceil(self._mixture("story", "train").batches_in_a_pass / trainer.world_size)
        length = self.config.training.batches_per_epoch or one_pass * len(mixtures)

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
        places = [place for kind in self._module.batch_kinds for place in self._mixture(kind, split).first(count)]
        return held_out_loader(attached_trainer(self), [partial(source.batch, number) for source, number in places])

    def _mixture(self, kind: str, split: str) -> Mixture:
        data, seed = self.config.data, [self.config.seed, BATCH_KINDS.index(kind), SPLITS.index(split)]
        sources = []
        for index, corpus in enumerate(self._pairs if kind == "pairs" else self._stories):
            options: dict[str, Any] = {"batch_size": data.pair_batch}
            if kind == "story":
                options["batch_size"] = data.story_batch * data.block_sentences // int(corpus.lengths.max())
                options["features"] = self._features.get(index) if split != "test" else None
            elif kind != "pairs":
                positions = self._module.model.backbone.lm.config.n_positions
                options = {"batch_size": data.text_batch, "window": min(data.text_tokens, positions - 1)}
            sources.append(Source(kind, corpus, corpus.rows(split), seed=[*seed, index + 1], **options))
        sizes = [float(source.corpus.lengths[source.rows].sum()) for source in sources]
        return Mixture(sources, data.weights if data.weights and kind != "pairs" else sizes, seed)

    def _open(self) -> tuple[list[Corpus], list[Corpus], dict[int, Features]]:
        data, trainer = self.config.data, self.trainer
        tokenizer = self._module.model.backbone.tokenizer if trainer else load_tokenizer(self.config.backbone.name)
        stories = [Corpus(prepare_stories(path, data, tokenizer)) for path in self.corpora]
        pairs = [Corpus(prepare_pairs(Path(path).expanduser(), data, tokenizer)) for path in data.pairs]
        features = {}
        if trainer and (kind := self._module.cached_features):
            for index, corpus in enumerate(stories):
                features[index] = Features(
                    prepare_features(corpus, self._module.model, kind, trainer.strategy.root_device)
                )
        return stories, pairs, features

    @property
    def _module(self) -> StoryModule:
        module = attached_trainer(self).lightning_module
        assert isinstance(module, StoryModule)
        return module
