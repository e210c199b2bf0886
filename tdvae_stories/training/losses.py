"""The named loss terms of each kind of batch."""

from collections.abc import Collection
from itertools import chain

import torch
from torch import Tensor

from tdvae_stories.models.ragged import Tokens, pad_blocks
from tdvae_stories.models.stack import Stack
from tdvae_stories.training.batches import Batch
from tdvae_stories.training.pair_classifier import PairClassifier


def story_losses(model: Stack, batch: Batch, parts: Collection[str]) -> dict[str, Tensor]:
    lengths = [len(block.sentences) for block in batch.blocks]
    losses = {}
    if "encoder" in parts:
        raw = model.encoder(batch.features or model.backbone.states(_sentences(batch)))
        losses["quick_thoughts"] = model.encoder.loss(raw, torch.tensor(lengths, device=raw.device))
        if model.encoder.training:
            model.encoder.standardise.update(raw)
        # Detached, or the planner would teach the encoder to make every sentence easy to predict.
        vectors = model.encoder.standardise(raw.detach())
    else:
        vectors = torch.cat(batch.features).float() if batch.features else model.vectors(_sentences(batch))
    if "planner" in parts:
        losses |= model.planner.loss(*pad_blocks(vectors, lengths))
    return losses


def language_model_losses(model: Stack, batch: Batch) -> dict[str, Tensor]:
    end = [model.backbone.tokenizer.eos_token_id]
    texts = [[*end, *chain.from_iterable(block.sentences), *end * block.ends_story] for block in batch.blocks]
    return {"language_model": model.backbone.loss(texts)}


def memory_losses(model: Stack, batch: Batch) -> dict[str, Tensor]:
    assert model.memory is not None
    with torch.set_grad_enabled(torch.is_grad_enabled() and model.memory.config.trains_encoder):
        vectors = model.vectors(_sentences(batch)).split([len(block.sentences) for block in batch.blocks])
    log_probs = [
        model.memory.log_probs(model.backbone, block.sentences, own)
        for block, own in zip(batch.blocks, vectors, strict=True)
    ]
    return {"memory": -torch.cat(log_probs).mean()}


def pair_losses(model: Stack, batch: Batch, classifier: PairClassifier) -> dict[str, Tensor]:
    f, _ = model.encoder(model.backbone.states(_sentences(batch))).chunk(2, -1)
    labels = torch.tensor([block.label for block in batch.blocks], device=f.device)
    return {"pairs": classifier.loss(f[0::2], f[1::2], labels)}


def _sentences(batch: Batch) -> list[Tokens]:
    return [sentence for block in batch.blocks for sentence in block.sentences]
