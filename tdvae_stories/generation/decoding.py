"""Write sentence vectors out as sentences, through the memory."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from more_itertools import chunked
from torch import Tensor

from tdvae_stories.generation.candidates import draw_candidates, next_seed
from tdvae_stories.generation.writers.base import Writer, WriterRequest
from tdvae_stories.lm.reading import read_branches, reading_window
from tdvae_stories.lm.sampling import Sampling
from tdvae_stories.lm.tokens import clip
from tdvae_stories.models.stack import Stack
from tdvae_stories.scoring.critic_inputs import sentence_tokens
from tdvae_stories.text import split_sentences
from tdvae_stories.text.words import ngrams, words

_SAMPLING = Sampling(max_tokens=60, temperature=0.7, no_repeat=0, guidance=0.0, presence_penalty=0.0)
_CANDIDATES = 16
_ROUNDS = 3
_CORRECTION = 0.5
_FLUENCY = 0.25  # a jumble of the right words has much the same vector as the sentence
_LOOP_PENALTY = 8.0  # in nats a token, since nothing is as likely as a loop
_SOUND_REPEATS = 0.25  # a sentence may repeat this share of its pairs of words and be no loop
_VECTORS_AT_ONCE = 8


def decode(model: Stack, writer: Writer, vectors: Tensor, context: list[str] | None, seed: int) -> list[str]:
    """Return a sentence for each of `vectors` [N, E]. With a context, each follows it and those before."""
    sentences: list[str] = []
    for rows in chunked(range(len(vectors)), _VECTORS_AT_ONCE if context is None else 1):
        story = [] if context is None else context + sentences
        requests = [
            WriterRequest(story, _CANDIDATES, next_seed(seed, row), _SAMPLING, plan=vectors[row]) for row in rows
        ]
        sentences += _nearest(model, writer, requests)
    return sentences


def _nearest(model: Stack, writer: Writer, requests: Sequence[WriterRequest]) -> list[str]:
    """Keep the fluent sample whose own vector is nearest. As in vec2text, later rounds make up for what it misses."""
    targets = [request.plan for request in requests]
    best = [(-torch.inf, "", target) for target in targets]
    for _ in range(_ROUNDS):
        for index, texts in enumerate(draw_candidates(writer, requests, relaxes=True)):
            texts = list(dict.fromkeys(texts or _unfiltered(writer, requests[index])))
            found = model.embed(texts)
            distances = 1 - torch.cosine_similarity(found.float(), targets[index].float(), dim=-1)
            nearness = -distances.clamp(min=1e-6).log()  # so that the very sentence wins, however odd it is
            scores = (nearness + _FLUENCY * nearness.new_tensor(_fluencies(model, texts))).tolist()
            best[index] = max([best[index], *zip(scores, texts, found, strict=True)], key=lambda option: option[0])
        requests = [
            replace(request, seed=next_seed(request.seed), plan=target + _CORRECTION * _missed(target, found))
            for request, target, (_, _, found) in zip(requests, targets, best, strict=True)
        ]
    if not all(text for _, text, _ in best):
        raise ValueError("the memory wrote no whole sentence for one of the vectors; are they this model's?")
    return [text for _, text, _ in best]


def _unfiltered(writer: Writer, request: WriterRequest) -> list[str]:
    """Sample without the filter for what is not story, since a vector may be of just such a sentence."""
    return [sentence for text in writer.write(request) for sentence in split_sentences(text)[:1]]


def _fluencies(model: Stack, texts: list[str]) -> list[float]:
    """Return the mean log-probability of each text's tokens, without the memory, less a penalty for looping."""
    third = reading_window(model.backbone) // 3
    branches = [clip(tokens, third) for tokens in sentence_tokens(model.backbone, texts)]
    readings = read_branches(model.backbone, [], branches)[1:] if texts else []
    return [
        reading.log_probs.mean().item() - _LOOP_PENALTY * max(0, _repeated_share(text) - _SOUND_REPEATS)
        for reading, text in zip(readings, texts, strict=True)
    ]


def _repeated_share(text: str) -> float:
    """Return the share of a text's pairs of words that it has already used."""
    pairs = ngrams(words(text), 2)
    return 1 - len(set(pairs)) / len(pairs) if pairs else 0.0


def _missed(target: Tensor, found: Tensor) -> Tensor:
    """Return the part of `target` that is not along `found`."""
    return target - found * (target @ found) / (found @ found).clamp(min=1e-6)


def checked_vectors(vectors: Any, width: int) -> Tensor:
    """Return a tensor, an array or nested lists as finite vectors [N, E]."""
    try:
        rows = (
            torch.stack(list(vectors))
            if isinstance(vectors, list) and vectors and torch.is_tensor(vectors[0])
            else torch.as_tensor(vectors)
        )
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"vectors should be a tensor or an array of numbers, not {vectors!r:.40}") from None
    if rows.dim() not in (1, 2) or (rows.shape[-1] != width and rows.shape != (0,)):
        raise ValueError(f"vectors should have the shape [N, {width}], and not {list(rows.shape)}")
    if not rows.isfinite().all():
        raise ValueError("the vectors hold numbers that are not finite")
    return rows.detach().reshape(-1, width)
