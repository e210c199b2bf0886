"""The memory's tasks: the language model's loss on a sentence given its own vector, in its story or alone."""

import numpy as np
import torch
from torch import Tensor

from tdvae_stories.lm.precision import inference
from tdvae_stories.lm.ragged import packed_groups
from tdvae_stories.lm.tokens import tokenise
from tdvae_stories.models.encoders.sources import BackboneStates
from tdvae_stories.models.memory import Memory
from tdvae_stories.training.batches import Batch
from tdvae_stories.training.corpus import Block
from tdvae_stories.training.shards import Feature
from tdvae_stories.training.tasks.base import Task
from tdvae_stories.training.tasks.language_model import LanguageModelTask, cut_window
from tdvae_stories.training.tasks.states import states_feature, states_of

_SAMPLED_SHARE = 0.25  # of the predicted vectors


class MemoryTask(LanguageModelTask):
    """Trains the memory, the backbone unless it is frozen, and the encoder with `memory.trains_encoder`."""

    def cut(self, split: str, block: Block, rng: np.random.Generator) -> Block:
        return cut_window(self.model.backbone.tokenizer, self.window, False, block, rng)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        memory = _memory_of(self)
        backbone = self.model.backbone
        log_probs = []
        for block in batch.blocks:
            with torch.set_grad_enabled(torch.is_grad_enabled() and memory.config.trains_encoder):
                vectors = _partly_noisy(memory, self.model.embed(block.sentences))
            if memory.config.predicted_share:
                vectors = self._partly_predicted(vectors, memory.config.predicted_share)
            sentences = [tokens[: self.window] for tokens in tokenise(backbone.tokenizer, block.sentences)]
            log_probs.append(memory.log_probs(backbone.training_lm, backbone.start, sentences, vectors))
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


class DecodingTask(Task):
    """Trains the memory to write a sentence from its vector alone. With no context to read, a token costs half."""

    def feature(self, split: str) -> Feature | None:
        return states_feature(self.model) if self._shares_states and self.config.data.cache_features else None

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        memory = _memory_of(self)
        backbone = self.model.backbone
        encoder = self.model.encoder
        states = states_of(batch.features or []) or backbone.states(batch.sentences, memory.config.skips)
        with inference(encoder):
            raw = encoder.forward_batch(batch.sentences, states if self._shares_states else [])
        vectors = _partly_noisy(memory, encoder.standardise(raw.to(self.model.device)))
        sentences = backbone.clipped_tokens(batch.sentences)
        lm = backbone.training_lm
        # Attention's cost grows with the square of a row's length.
        log_probs = [
            memory.log_probs_alone(
                lm, backbone.start, [sentences[at] for at in group], vectors[group], [states[at] for at in group]
            )
            for group in packed_groups(list(map(len, sentences)), vectors.device)
        ]
        return {"decoding": -torch.cat(log_probs).mean()}

    @property
    def _shares_states(self) -> bool:
        """Whether the states that the encoder reads are those that the memory starts from, and stay as they are."""
        encoder = self.model.encoder
        is_tuned = "backbone" in self.config.trained_parts and self.model.reads_tuned_states
        is_same_layer = self.config.memory.skips == self.config.backbone.layer
        return (
            is_same_layer
            and isinstance(getattr(encoder, "source", None), BackboneStates)
            and encoder.has_frozen_states
            and not is_tuned
        )


def _memory_of(task: Task) -> Memory:
    if task.model.memory is None:
        raise ValueError(f"the {task.name} task needs memory.enabled=true")
    return task.model.memory


def _partly_noisy(memory: Memory, vectors: Tensor) -> Tensor:
    """Replace some `vectors` [S, E] by a best guess from a noisy copy, which is shorter the less is known."""
    if not (memory.training and memory.config.noisy_share):
        return vectors
    chance, known = torch.rand(2, len(vectors), 1, device=vectors.device)
    guesses = known * vectors + (known * (1 - known)).sqrt() * torch.randn_like(vectors)
    return torch.where(chance < memory.config.noisy_share, guesses, vectors)
