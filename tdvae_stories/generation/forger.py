"""Made-up sentences, for the mutation benchmark and for the critic to learn from."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import torch

from tdvae_stories.generation.settings import PRESETS, SearchSettings
from tdvae_stories.generation.writers.base import CandidateRequest, Writer, seeded
from tdvae_stories.generation.writers.pool import WriterPool
from tdvae_stories.storage.base_models import revision_of

Forger = Callable[[list[str], int], str | None]
"""(the story so far, a seed) -> a made-up next sentence, or None if none came."""

_TRIES_AT_ONCE = 2


def plain_sampling(temperature: float = 1.0) -> SearchSettings:
    """As the paper samples, so that the benchmark's figures stay comparable when the defaults change."""
    return replace(PRESETS["paper"], max_tokens=60, temperature=temperature)


def forge(writer: Writer, story: list[str], seed: int) -> str | None:
    with torch.no_grad():
        return next(iter(writer.write([CandidateRequest(story, _TRIES_AT_ONCE, seeded(seed))])[0]), None)


class ModelForger:
    """Samples a whole sentence from the story so far, in float32. The model loads when it is first needed."""

    def __init__(self, name: str = "openai-community/gpt2", device: str = "cpu") -> None:
        self._name, self._device, self._pool = name, device, WriterPool()

    @cached_property
    def fingerprint(self) -> str:
        return f"{self._name} {revision_of(self._name)}"

    def __call__(self, story: list[str], seed: int) -> str | None:
        return forge(self._pool.outside_writer(self._name, plain_sampling(), self._device), story, seed)
