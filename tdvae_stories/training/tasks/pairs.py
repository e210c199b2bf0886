"""The encoder's optional sentence-pair task, from the paper's appendix."""

import numpy as np
import torch
from torch import Tensor, nn

from tdvae_stories.lm.precision import cast_for
from tdvae_stories.story_model import StoryModel
from tdvae_stories.text.formats.pairs import LABELS, NLI_LABELS
from tdvae_stories.training.batches import Batch
from tdvae_stories.training.config import Config
from tdvae_stories.training.corpus import Corpus, PreparedData
from tdvae_stories.training.tasks.base import Task


class PairTask(Task):
    """Classifies labelled pairs from the first half of their vectors, which in Quick-Thoughts is f."""

    def __init__(self, name: str, model: StoryModel, config: Config) -> None:
        super().__init__(name, model, config)
        if not config.data.pairs:
            raise ValueError("the pairs task needs data.pairs")
        self.linear = nn.Linear(3 * (model.encoder.vector_width // 2), len(LABELS))

    def rows(self, data: PreparedData, split: str) -> list[tuple[Corpus, np.ndarray]]:
        return [(corpus, corpus.rows(split)) for corpus in data.pairs]

    def corpus_weights(self) -> None:
        return None

    def batch_size(self, corpus: Corpus) -> int:
        return self.config.data.pair_batch

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        halves = self.model.encoder(batch.sentences)[:, : self.linear.in_features // 3]
        first, second = halves.unflatten(0, (-1, 2)).unbind(1)
        logits = self.linear(cast_for(self, torch.cat([first, second, (first - second).abs()], -1))).float()
        labels = torch.tensor([block.label for block in batch.blocks], device=logits.device)
        # A label competes only with those of its own set, NLI or ATOMIC.
        is_nli = torch.arange(len(LABELS), device=logits.device) < len(NLI_LABELS)
        logits = logits.masked_fill(is_nli[labels, None] != is_nli, -torch.inf)
        return {"pairs": nn.functional.cross_entropy(logits, labels)}
