"""Caches of sentence vectors and language model outputs, so that scoring a similar text need not recompute them."""

from collections.abc import Callable, Sequence
from itertools import chain

import torch
from cachetools import LRUCache
from more_itertools import chunked
from torch import Tensor

from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.lm.reading import Reading, read_in_windows
from tdvae_stories.models.critic.head import Critic
from tdvae_stories.models.stack import Stack
from tdvae_stories.report.progress import track

_SENTENCES_AT_ONCE = 256
_VECTORS_KEPT = 50_000
_TOKENS_KEPT = 200_000


class VectorCache:
    """Wraps `encode`, so that each distinct sentence is encoded once."""

    def __init__(self, encode: Callable[[list[str]], Tensor], progress: bool = False) -> None:
        self._encode = encode
        self._progress = progress
        self._vectors: LRUCache[str, Tensor] = LRUCache(_VECTORS_KEPT)

    def __call__(self, sentences: Sequence[str]) -> Tensor:
        found = {sentence: self._vectors[sentence] for sentence in sentences if sentence in self._vectors}
        new = [sentence for sentence in dict.fromkeys(sentences) if sentence not in found]
        for some in track(list(chunked(new, _SENTENCES_AT_ONCE)), "Encoding sentences", self._progress):
            found.update(zip(some, self._encode(some), strict=True))
        self._vectors.update(found)
        return torch.stack([found[sentence] for sentence in sentences]) if sentences else self._encode([])


class CachedModel:
    """A stack with its latest sentence vectors and readings. Models with the same encoder can share `embed`."""

    def __init__(self, model: Stack, progress: bool = False, embed: VectorCache | None = None) -> None:
        self.model = model
        self.embed = embed or VectorCache(model.embed, progress)
        self._progress = progress
        self._readings: LRUCache[tuple[int, ...], Reading] = LRUCache(
            _TOKENS_KEPT, lambda read: min(len(read.tokens), _TOKENS_KEPT)
        )

    def read(self, critic: Critic, sentences: list[Tokens]) -> Reading:
        """Have the language model read a story, and keep what the critic needs of that."""
        tokens = tuple(chain.from_iterable(sentences))
        if tokens not in self._readings:
            windows = read_in_windows(self.model.backbone, list(tokens), critic, self._progress)
            self._readings[tokens] = Reading.joined([critic.narrow(window) for window in windows])
        return self._readings[tokens]
