"""Made-up sentences for the mutation task."""

from functools import cached_property

import torch

from tdvae_stories.generation.writers.kv_cache import Decoder
from tdvae_stories.generation.settings import SearchSettings
from tdvae_stories.generation.writers.causal import FastWriter, Job, seeded
from tdvae_stories.models.causal_lm import Tokenizer, load_model, load_tokenizer

_TRIES_AT_ONCE = 2


class ModelForger:
    """Samples a whole sentence from the story so far. The model loads when it is first needed."""

    def __init__(self, name: str = "openai-community/gpt2", device: str = "cpu") -> None:
        self.fingerprint = name
        self._name, self._device = name, device

    @cached_property
    def _loaded(self) -> tuple[Decoder, Tokenizer]:
        return Decoder(load_model(self._name).to(self._device)), load_tokenizer(self._name)

    @torch.no_grad()
    def __call__(self, story: list[str], seed: int) -> str | None:
        writer = FastWriter(*self._loaded, SearchSettings(max_tokens=60))
        return next(iter(writer.write([Job(story, _TRIES_AT_ONCE, seeded(seed))])[0]), None)
