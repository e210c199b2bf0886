"""Get whole sentences out of a writer: filter what it offers, and ask again where too little is left."""

import operator
import random
from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch

from tdvae_stories.generation.filters import first_sentence
from tdvae_stories.generation.settings import PLAIN_SAMPLING
from tdvae_stories.generation.writers.base import Writer, WriterRequest
from tdvae_stories.text import split_sentences

_RETRIES = 8


def checked_seed(seed: int | None) -> int:
    """Return any whole number as a seed for torch. Without one, torch's own generator gives one."""
    return int(torch.randint(2**62, ())) if seed is None else operator.index(seed) % 2**64


def next_seed(seed: int, *place: int) -> int:
    """Derive the seed of one request from that of the whole call."""
    return random.Random(f"{seed} {place}").getrandbits(31)


def draw_candidates(
    writer: Writer,
    requests: Sequence[WriterRequest],
    at_least: int = 1,
    relaxes: bool = False,
    rejected: list[str] | None = None,
) -> list[list[str]]:
    """Return up to `count` sentences for each request. One that has fewer than `at_least` is tried a few more times.

    If it `relaxes`, the last tries sample plainly, since penalties and a low temperature can rule out every ending.
    The texts that gave no sentence are added to `rejected`.
    """
    rejected = [] if rejected is None else rejected
    found = _attempt(writer, requests, rejected)
    for attempt in range(_RETRIES):
        if not (short := [pair for pair in zip(requests, found, strict=True) if len(pair[1]) < at_least]):
            break
        again = [
            replace(request, count=max(4, 2 * (request.count - len(sentences))), seed=next_seed(request.seed, attempt))
            for request, sentences in short
        ]
        if relaxes and attempt >= _RETRIES // 2:
            again = [replace(request, sampling=replace(request.sampling, **PLAIN_SAMPLING)) for request in again]
        for (_, sentences), more in zip(short, _attempt(writer, again, rejected), strict=True):
            sentences += more
    return [sentences[: request.count] for request, sentences in zip(requests, found, strict=True)]


def _attempt(writer: Writer, requests: Sequence[WriterRequest], rejected: list[str]) -> list[list[str]]:
    found: list[list[str]] = []
    for request, texts in zip(requests, writer.write_many(requests), strict=True):
        if isinstance(texts, str) or not (isinstance(texts, Iterable) and all(isinstance(it, str) for it in texts)):
            raise TypeError(f"the writer should return a list of strings, not {texts!r:.60}")
        sentences = [_usable(text, request, writer.is_filtered) for text in texts]
        rejected += [text for text, sentence in zip(texts, sentences, strict=True) if not sentence]
        found.append(list(filter(None, sentences)))
    return found


def _usable(text: str, request: WriterRequest, is_filtered: bool) -> str | None:
    if not is_filtered:
        return next(iter(split_sentences(text)), None)
    if not (sentence := first_sentence(text, request.first_words)):
        return None
    if not request.story:
        return sentence if request.first_words else sentence[0].upper() + sentence[1:]
    # A start in lower case goes on with the last sentence, unless the story is written that way.
    is_run_on = sentence[0].islower() and not (request.first_words or request.story[-1].islower())
    return None if is_run_on else sentence
