"""The memory task: the language model's loss on each sentence, given that sentence's vector."""

import numpy as np
import torch
from torch import Tensor

from tdvae_stories.lm.tokens import tokenise
from tdvae_stories.training.batches import Batch
from tdvae_stories.training.corpus import Block
from tdvae_stories.training.tasks.language_model import LanguageModelTask, cut_window

_SAMPLED_SHARE = 0.25  # of the predicted vectors


class MemoryTask(LanguageModelTask):
    """Trains the memory, the backbone unless it is frozen, and the encoder with `memory.trains_encoder`."""

    def cut(self, split: str, block: Block, rng: np.random.Generator) -> Block:
        return cut_window(self.model.backbone.tokenizer, self.window, False, block, rng)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        memory = self.model.memory
        if memory is None:
            raise ValueError("the memory task needs memory.enabled=true")
        backbone = self.model.backbone
        log_probs = []
        for block in batch.blocks:
            with torch.set_grad_enabled(torch.is_grad_enabled() and memory.config.trains_encoder):
                vectors = self.model.embed(block.sentences)
            if memory.config.predicted_share:
                vectors = self._partly_predicted(vectors, memory.config.predicted_share)
            sentences = [tokens[: self.window] for tokens in tokenise(backbone.tokenizer, block.sentences)]
            log_probs.append(memory.log_probs(backbone.lm, backbone.start, sentences, vectors))
        return {"memory": -torch.cat(log_probs).mean()}

    def _partly_predicted(self, vectors: Tensor, share: float) -> Tensor:
        """Replace about `share` of the `vectors` [S, E] by what the planner expected, or sampled, just before."""
        planner = self.model.planner
        with torch.no_grad():
            beliefs = planner.observe(vectors[None])[0][0]
            guesses = planner.predict(beliefs)[:, 0]
            if planner.can_sample:
                is_sampled = torch.rand(len(vectors), 1, device=vectors.device) < _SAMPLED_SHARE
                guesses = torch.where(is_sampled, planner.rollout(beliefs, 1)[:, 0], guesses)
        is_replaced = torch.rand(len(vectors), 1, device=vectors.device) < share
        is_replaced[0] = False  # nothing predicts the first
        return torch.where(is_replaced, guesses.roll(1, 0), vectors)
