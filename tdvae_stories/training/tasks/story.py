"""The story task: the encoder learns which sentences are neighbours, and the planner what comes next."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor

from tdvae_stories.lm.precision import inference
from tdvae_stories.lm.ragged import pad_blocks
from tdvae_stories.training.batches import Batch
from tdvae_stories.training.retrieval import RETRIEVALS, neighbour_retrieval, next_retrieval
from tdvae_stories.training.shards import Blocks, Feature, Tensors
from tdvae_stories.training.tasks.base import Task
from tdvae_stories.training.tasks.states import states_feature, states_of


class StoryTask(Task):
    """Trains the encoder and the planner by their own losses. It caches whatever lies beneath the part that trains."""

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        raw, vectors = self._encoded(batch)
        losses: dict[str, Tensor] = {}
        if raw is not None:
            losses |= self.model.encoder.loss(raw, torch.tensor(batch.lengths, device=raw.device))
        if "planner" in self.config.trained_parts:
            losses |= self.model.planner.loss(*pad_blocks(vectors, batch.lengths))
        return losses

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        raw, vectors = self._encoded(batch)
        blocks, lengths = pad_blocks(vectors, batch.lengths)
        figures: dict[str, Tensor] = {}
        if raw is not None:
            figures |= neighbour_retrieval(self.model.encoder, raw, lengths)
            figures["vector_variance"] = raw.float().var(0).mean()
        if "planner" in self.config.trained_parts:
            figures |= next_retrieval(self.model.planner, blocks, lengths) | self.model.planner.measure(blocks, lengths)
        return figures

    def criterion(self, figures: Mapping[str, float]) -> float:
        # Not the loss: a constant vector is the easiest of all to reconstruct.
        return sum(1 - figures[name] for name in RETRIEVALS if name in figures)

    def _encoded(self, batch: Batch) -> tuple[Tensor | None, Tensor]:
        """Return the encoder's own output if it trains, and the standardised vectors that the planner reads."""
        encoder = self.model.encoder
        raw = None
        if "encoder" in self.config.trained_parts:
            raw = encoder.forward_batch(batch.sentences, states_of(batch.features or [])).to(self.model.device)
            if encoder.training:
                encoder.standardise.update(raw)
            # Detached, or the planner would teach the encoder to make every sentence easy to predict.
            vectors = encoder.standardise(raw.detach())
        elif batch.features:
            vectors = torch.cat([block["vectors"] for block in batch.features])
        else:
            vectors = self.model.embed(batch.sentences)
        return raw, vectors.to(self.model.backbone.placement)

    def feature(self, split: str) -> Feature | None:
        parts = self.config.trained_parts
        if not self.config.data.cache_features or ("backbone" in parts and self.model.reads_tuned_states):
            return None
        states = states_feature(self.model)
        if "encoder" in parts:
            return states if self.model.encoder.has_frozen_states else None
        return Feature("vectors", self.model.vectors_fingerprint(), lambda blocks: self._vectors(blocks, states))

    def _vectors(self, blocks: Blocks, states: Feature) -> list[Tensors]:
        """Encode the blocks, from the frozen states if an earlier stage left those on disk."""
        encoder = self.model.encoder
        sentences = list(chain.from_iterable(blocks))
        with inference(self.model):
            if stored := states_of(states.stored(Path(self.config.data.cache_dir), blocks)):
                vectors = encoder.standardise(
                    encoder.forward_batch(sentences, [rows.to(self.model.device) for rows in stored])
                )
            else:
                vectors = self.model.embed(sentences)
        return [{"vectors": rows} for rows in vectors.half().split(list(map(len, blocks)))]
