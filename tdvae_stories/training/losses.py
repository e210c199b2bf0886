"""The named loss terms of each kind of batch."""

from collections.abc import Collection

import torch
from torch import Tensor

from tdvae_stories.models.causal_lm import tokenise
from tdvae_stories.models.encoders.quick_thoughts import QuickThoughts
from tdvae_stories.models.planners.base import Planner
from tdvae_stories.models.planners.tdvae import TDVAE
from tdvae_stories.models.ragged import pad_blocks
from tdvae_stories.models.stack import Stack
from tdvae_stories.training.batches import Batch
from tdvae_stories.training.features import states_by_sentence
from tdvae_stories.training.pair_classifier import PairClassifier
from tdvae_stories.training.text_windows import spell_window


def story_losses(model: Stack, batch: Batch, parts: Collection[str]) -> dict[str, Tensor]:
    lengths, encoder = [len(block.sentences) for block in batch.blocks], model.encoder
    losses: dict[str, Tensor] = {}
    if "encoder" in parts:
        if isinstance(encoder, QuickThoughts):
            states = [rows for block in batch.features or [] for rows in states_by_sentence(block)]
            raw = encoder(_sentences(batch), states, learns_moments=encoder.training)
        else:
            raw = encoder(_sentences(batch)).to(model.device)
        losses |= encoder.loss(raw, torch.tensor(lengths, device=raw.device))
        if encoder.training:
            encoder.standardise.update(raw)
        # Detached, or the planner would teach the encoder to make every sentence easy to predict.
        vectors = encoder.standardise(raw.detach()).to(model.backbone.placement)
    elif batch.features:
        vectors = torch.cat([block["vectors"] for block in batch.features]).to(model.backbone.placement)
    else:
        vectors = model.embed(_sentences(batch))
    if "planner" in parts:
        losses |= model.planner.loss(*pad_blocks(vectors, lengths))
    return losses


def language_model_losses(model: Stack, batch: Batch, window_size: int) -> dict[str, Tensor]:
    spelt = [spell_window(model.backbone.tokenizer, block, window_size) for block in batch.blocks]
    room = model.backbone.lm.config.n_positions + 1  # hints may push a window past it
    texts, scored = [tokens[:room] for tokens, _ in spelt], [marks[:room] for _, marks in spelt]
    return {"language_model": model.backbone.loss(texts, scored)}


def memory_losses(model: Stack, batch: Batch, window_size: int) -> dict[str, Tensor]:
    assert model.memory is not None
    config, tokenizer, log_probs = model.memory.config, model.backbone.tokenizer, []
    for block in batch.blocks:
        with torch.set_grad_enabled(torch.is_grad_enabled() and config.trains_encoder):
            vectors = model.embed(block.sentences)
        if config.predicted_share:
            vectors = _partly_predicted(model.planner, vectors, config.predicted_share)
        sentences = [tokens[:window_size] for tokens in tokenise(tokenizer, block.sentences)]
        log_probs.append(model.memory.log_probs(model.backbone.lm, tokenizer.eos_token_id, sentences, vectors))
    return {"memory": -torch.cat(log_probs).mean()}


def pair_losses(model: Stack, batch: Batch, classifier: PairClassifier) -> dict[str, Tensor]:
    f, _ = model.encoder(_sentences(batch)).chunk(2, -1)
    labels = torch.tensor([block.label for block in batch.blocks], device=f.device)
    return {"pairs": classifier.loss(f[0::2], f[1::2], labels)}


def _partly_predicted(planner: Planner, vectors: Tensor, share: float) -> Tensor:
    """`vectors` [S, E], with about `share` of them replaced by what the planner expected, or sampled, just before."""
    with torch.no_grad():
        beliefs = planner.observe(vectors[None])[0][0]
        guesses = planner.predict(beliefs)[:, 0]
        if isinstance(planner, TDVAE):
            is_sampled = torch.rand(len(vectors), 1, device=vectors.device) < 0.25
            guesses = torch.where(is_sampled, planner.rollout(beliefs, 1)[:, 0], guesses)
    is_replaced = torch.rand(len(vectors), 1, device=vectors.device) < share
    is_replaced[0] = False  # nothing predicts the first
    return torch.where(is_replaced, guesses.roll(1, 0), vectors)


def _sentences(batch: Batch) -> list[str]:
    return [sentence for block in batch.blocks for sentence in block.sentences]
