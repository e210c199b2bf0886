"""What a model has computed for passages of text, so that scoring an edited draft costs only the edited passages."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from importlib.metadata import version
from itertools import chain
from typing import Any

import torch
from cachetools import LRUCache
from more_itertools import chunked
from torch import Tensor

from tdvae_stories.lm.reading import Reading, Window, read_window
from tdvae_stories.models.critic.head import Critic
from tdvae_stories.models.stack import Stack
from tdvae_stories.storage.disk_cache import DiskCache
from tdvae_stories.text.passages import passages

Tensors = dict[str, Tensor]
_SENTENCES_AT_ONCE = 256
_VECTORS_KEPT = 50_000
_BYTES_KEPT = 2**27
_REACH = 700  # characters, which make passages of about 25 sentences


class VectorCache:
    """Wraps `encode`, so that each distinct sentence is encoded once. Its last bits may depend on its first batch."""

    def __init__(self, encode: Callable[[list[str]], Tensor], known: Tensors | None = None) -> None:
        self._encode = encode
        self._vectors: LRUCache[str, Tensor] = LRUCache(_VECTORS_KEPT)
        self._vectors.update(known or {})

    def __call__(self, sentences: Sequence[str]) -> Tensor:
        found = {sentence: self._vectors[sentence] for sentence in sentences if sentence in self._vectors}
        new = [sentence for sentence in dict.fromkeys(sentences) if sentence not in found]
        for some in chunked(new, _SENTENCES_AT_ONCE):
            found.update(zip(some, self._encode(some), strict=True))
        self._vectors.update(found)
        return torch.stack([found[sentence] for sentence in sentences]) if sentences else self._encode([])


class PassageCache:
    """The latest passages' tensors, for as long as a model's weights stay as they are. Threads may share it."""

    def __init__(self) -> None:
        self.disk: DiskCache | None = None
        self._lock = threading.Lock()
        self._entries: LRUCache[bytes, Tensors] = LRUCache(_BYTES_KEPT, _size)
        self._state: Any = None
        self._fingerprint = ""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return PassageCache, ()

    def follow(self, model: Stack) -> None:
        """Forget everything if the model has changed."""
        weights = [(it.data_ptr(), it._version) for it in chain(model.parameters(), model.buffers())]
        state = (weights, repr(model.config), torch.is_autocast_enabled(model.device.type), self.disk)
        with self._lock:
            if state != self._state:
                self._state = state
                self._entries.clear()
                machine = [model.device.type, torch.backends.cpu.get_cpu_capability(), torch.get_num_threads()]
                software = list(map(version, ("tdvae_stories", "torch", "transformers"))) if self.disk else []
                self._fingerprint = repr([model.fingerprint(), machine, software]) if self.disk else ""

    def get(self, passage: Any, compute: Callable[[], Tensors]) -> Tensors:
        key = hashlib.sha256(ascii([self._fingerprint, passage]).encode()).digest()
        with self._lock:
            found = self._entries.get(key)
        found = found or (self.disk.get(key) if self.disk else None)
        if not found:
            found = compute()
            if self.disk:
                self.disk.put(key, found)
        with self._lock:
            self._entries[key] = found
        return found


class CachedModel:
    """A stack that computes a passage at a time, and so gives the very same numbers with a cache and without.

    Args:
        model: The stack.
        cache: What it has computed so far.
        vectors: Encodes sentence by sentence instead, which suits a benchmark's shuffled stories.
    """

    def __init__(self, model: Stack, cache: PassageCache | None = None, vectors: VectorCache | None = None) -> None:
        self.model = model
        self._cache = cache or PassageCache()
        self._cache.follow(model)
        self._vectors = vectors

    def embed(self, sentences: Sequence[str], on_done: Callable[[int], None] = lambda _: None) -> Tensor:
        """Return the sentences' vectors. `on_done` is told how many more of them are ready."""
        if self._vectors or not sentences:
            return (self._vectors or self.model.embed)(list(sentences))
        vectors = []
        for passage in passages(sentences, list(map(len, sentences)), _REACH, 4 * _REACH):
            texts = list(sentences[passage])
            vectors.append(self._cache.get(texts, lambda: {"vectors": self.model.embed(texts)})["vectors"])  # noqa: B023
            on_done(len(texts))
        return torch.cat([rows.to(self.model.device) for rows in vectors])

    def read(self, critic: Critic, window: Window) -> Reading:
        """Have the language model read a window, and keep what the critic needs of that."""

        def compute() -> Tensors:
            reading = critic.narrow(read_window(self.model.backbone, window, critic))
            return {name: tensor for name, tensor in vars(reading).items() if name != "tokens"}

        found = {"tokens": torch.tensor(window.tokens[window.skip :]), **self._cache.get(window, compute)}
        return Reading(**{name: tensor.to(self.model.device) for name, tensor in found.items()})


def _size(tensors: Tensors) -> int:
    return min(_BYTES_KEPT, sum(tensor.untyped_storage().nbytes() for tensor in tensors.values()))
