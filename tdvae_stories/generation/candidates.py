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
    writer: Writer, requests: Sequence[WriterRequest], at_least: int = 1, relaxes: bool = False
) -> list[list[str]]:
    """Return up to `count` sentences for each request. One that has fewer than `at_least` is tried a few more times.

    If it `relaxes`, the last tries sample plainly, since penalties and a low temperature can rule out every ending.
    """
    found = _attempt(writer, requests)
    for attempt in range(_RETRIES):
        if not (short := [pair for pair in zip(requests, found, strict=True) if len(pair[1]) < at_least]):
            break
        again = [
            replace(request, count=max(4, 2 * (request.count - len(sentences))), seed=next_seed(request.seed, attempt))
            for request, sentences in short
        ]
        if relaxes and attempt >= _RETRIES // 2:
            again = [replace(request, sampling=replace(request.sampling, **PLAIN_SAMPLING)) for request in again]
        for (_, sentences), more in zip(short, _attempt(writer, again), strict=True):
            sentences += more
    return [sentences[: request.count] for request, sentences in zip(requests, found, strict=True)]


def _attempt(writer: Writer, requests: Sequence[WriterRequest]) -> list[list[str]]:
    found = []
    for request, texts in zip(requests, writer.write_many(requests), strict=True):
        if isinstance(texts, str):
            raise TypeError("the writer should return a list of sentences, not one string")
        if writer.is_filtered:
            # A start in lower case goes on with the last sentence, unless the story is written that way.
            allows_lower_case = bool(request.story) and request.story[-1].islower()
            whole: Iterable[str] = filter(None, map(first_sentence, texts))
            if not request.story:
                whole = (sentence[0].upper() + sentence[1:] for sentence in whole)
            found.append([sentence for sentence in whole if allows_lower_case or not sentence[0].islower()])
        else:
            found.append([sentence for text in texts for sentence in split_sentences(text)[:1]])
    return found
