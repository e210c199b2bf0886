"""Causal models other than the backbone, made ready to sample from."""

from pathlib import Path

import torch

from tdvae_stories.lm.attention import HOOKED_ATTENTION
from tdvae_stories.lm.inference_copy import InferenceCopy, PackedLinear
from tdvae_stories.lm.samplers import FastSampler, GenerateSampler, Sampler, fits_fast_sampler
from tdvae_stories.storage.hub import HUB, LOADING, BaseModel, Hub, Tokenizer

ModelSource = str | Path | tuple[BaseModel, Tokenizer]
"""A Hub id, a folder, or a model with its tokenizer."""


class OutsideModels:
    """A cache of the latest model: its weights, its inference copy, and whether the fast sampler fits it."""

    def __init__(self) -> None:
        self._loaded: dict[str, tuple[BaseModel, Tokenizer]] = {}
        self._copy = InferenceCopy()
        self._is_fast: dict[BaseModel, bool] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return OutsideModels, ()  # a copy of a story model does not take other models along

    def sampler(
        self, source: ModelSource, device: torch.device | str, precision: str = "float32", hub: Hub = HUB
    ) -> tuple[Sampler, Tokenizer]:
        """Return a fresh sampler, and the model's tokenizer. One that is loaded by name is put on `device`."""
        with LOADING:
            name = str(source) if isinstance(source, str | Path) else None
            if name and name not in self._loaded:
                self._loaded = {name: (hub.load_model(name, dtype="auto"), hub.load_tokenizer(name))}
            model, tokenizer = source if isinstance(source, tuple) else self._loaded[str(source)]
            copied = self._copy.of(model.to(device) if name else model, precision)
            if copied not in self._is_fast:
                self._is_fast = {copied: fits_fast_sampler(model)}
                if self._is_fast[copied]:
                    copied.set_attn_implementation(HOOKED_ATTENTION)
                if name and model.device.type == "cpu":
                    _free_original_weights(copied, model, hub.load_model(name, dtype="auto"))
            return FastSampler(copied) if self._is_fast[copied] else GenerateSampler(copied), tokenizer


def _free_original_weights(copied: BaseModel, model: BaseModel, unread: BaseModel) -> None:
    """Quantise the inference copy, then swap in a fresh mmap of the checkpoint, whose pages take no memory."""
    for layer in copied.modules():
        if isinstance(layer, PackedLinear):
            layer.pack_permanently()
    for weight, mapped in zip(model.parameters(), unread.parameters(), strict=True):
        weight.data = mapped.data
