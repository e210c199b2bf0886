"""Made-up sentences, for the mutation benchmark and for the critic to learn from."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from tdvae_stories.generation.candidates import draw_candidates
from tdvae_stories.generation.settings import PLAIN_SAMPLING
from tdvae_stories.generation.writers.base import Writer, WriterRequest
from tdvae_stories.generation.writers.local import LocalWriter
from tdvae_stories.lm.outside_models import OutsideModels
from tdvae_stories.lm.sampling import Sampling
from tdvae_stories.storage.hub import HUB

Forger = Callable[[list[str], int], str | None]
"""A function from the story so far and a seed to a made-up next sentence, or None if none came."""
_TRIES_AT_ONCE = 2


def forge(writer: Writer, story: list[str], seed: int, **changes: Any) -> str | None:
    """Sample as the paper does, so that the benchmark's figures stay comparable when the defaults change."""
    request = WriterRequest(story, _TRIES_AT_ONCE, seed, Sampling(max_tokens=60, **PLAIN_SAMPLING | changes))
    return next(iter(draw_candidates(writer, [request])[0]), None)


class ModelForger:
    """Samples a whole sentence from the story so far. The model loads when it is first needed."""

    def __init__(self, name: str = "openai-community/gpt2", device: str = "cpu", precision: str = "float32") -> None:
        self._source = name, device, precision
        self._models = OutsideModels()

    @cached_property
    def fingerprint(self) -> str:
        return f"{self._source[0]} {HUB.revision_of(self._source[0])}"

    def __call__(self, story: list[str], seed: int, **changes: Any) -> str | None:
        return forge(LocalWriter(*self._models.sampler(*self._source)), story, seed, **changes)
