"""Train the temporal labeller."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from tdvae_stories.storylines.temporal.labelled_pairs import read_labelled
from tdvae_stories.storylines.temporal.labeller import TemporalLabeller
from tdvae_stories.storylines.temporal.tense_pairs import tense_pairs
from tdvae_stories.text import read_stories
from tdvae_stories.text.time_order import LABELS
from tdvae_stories.training.corpus import content_hash
from tdvae_stories.training.examples import ExampleDataModule, Examples, Pool
from tdvae_stories.training.flashback.config import LabellerRunConfig
from tdvae_stories.training.loss_module import LossModule

_TARGETS = {label: index for index, label in enumerate(LABELS)} | {"equal": LABELS.index("vague")}


class LabellerModule(LossModule):
    kind = "labeller"

    def __init__(self, config: LabellerRunConfig | Mapping[str, Any]) -> None:
        super().__init__()
        self.config = LabellerRunConfig.validated(config)
        with self.seeded(self.config.seed):
            self.model = TemporalLabeller(self.config.model)
        self.save_hyperparameters({"config": asdict(self.config)})
        self.train()

    def loss_terms(self, batch: Examples) -> dict[str, Tensor]:
        story_weights = self.config.data.story_label_weights
        targets = [
            (_TARGETS[label], item.sentences and not item.is_by_rule) for item in batch.items for label in item.labels
        ]
        logits = self.model(batch.items).float()
        losses = cross_entropy(logits, logits.new_tensor([target for target, _ in targets]).long(), reduction="none")
        weights = logits.new_tensor([story_weights[target] if is_story else 1 for target, is_story in targets])
        return {"order": (losses * weights).mean()}


class LabellerDataModule(ExampleDataModule):
    def __init__(self, config: LabellerRunConfig, files: Sequence[str | Path]) -> None:
        super().__init__(config, config.data.story_share)
        if not files:
            raise ValueError("give at least one file of labelled pairs to train on")
        self._sources = [*files, *config.data.corpora]
        passages = [passage for file in files for passage in read_labelled(file, for_reporting=False)]
        for corpus in config.data.corpora:
            passages += tense_pairs(islice(read_stories(corpus), config.data.max_stories))
        self.pool = Pool(
            passages.__getitem__,
            lengths=np.zeros(len(passages)),  # so that a batch mixes news and stories; the labeller groups by length
            is_rare=np.array([bool(passage.sentences) for passage in passages]),
            is_held_out=np.array([passage.is_for_validation for passage in passages]),
        )

    def content_hashes(self) -> list[str]:
        return list(map(content_hash, self._sources))
