"""Turn what a user names as the writer into one, and keep what was slow to set up."""

from pathlib import Path
from typing import Any

import torch

from tdvae_stories.generation.decoder import Decoder, Rows
from tdvae_stories.generation.inference_copy import weights_identity
from tdvae_stories.generation.settings import SearchSettings
from tdvae_stories.generation.writers import FastWriter, FunctionWriter, ModelWriter, Writer, WriterFunction
from tdvae_stories.models.backbone import Backbone
from tdvae_stories.models.causal_lm import CausalModel, Tokenizer, load_model, load_tokenizer

WriterSource = str | Path | tuple[CausalModel, Tokenizer] | WriterFunction | None


class WriterPool:
    """Remembers the latest model that it loaded, and the latest decoder."""

    def __init__(self) -> None:
        self._loaded: dict[str, tuple[CausalModel, Tokenizer]] = {}
        self._decoder: Decoder | None = None
        self._decoder_is_for: Any = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return WriterPool, ()  # packed weights can be neither copied nor pickled

    def writer(self, source: WriterSource, backbone: Backbone, settings: SearchSettings) -> Writer:
        if isinstance(source, torch.nn.Module):
            raise TypeError("pass a model with its tokenizer: writer=(model, tokenizer)")
        if callable(source):
            return FunctionWriter(source)
        if isinstance(source, str | Path):
            name = str(source)
            if name not in self._loaded:
                self._loaded = {name: (load_model(name), load_tokenizer(name))}
            source = self._loaded[name]
            source[0].to(backbone.lm.device)
        model, tokenizer = source or (backbone.lm, backbone.tokenizer)

        identity = weights_identity(model)
        if identity != self._decoder_is_for:
            self._decoder = Decoder(model) if source is None else _checked_decoder(model)
            self._decoder_is_for = identity
        if self._decoder is None:
            return ModelWriter(model, tokenizer, settings)
        return FastWriter(self._decoder, tokenizer, settings)


def _checked_decoder(model: CausalModel) -> Decoder | None:
    """None unless it gives the model's own logits: not every architecture mixes tokens by plain attention alone."""
    if not model.is_backend_compatible():
        return None
    tokens = torch.arange(1, 9, device=model.device)
    decoder = Decoder(model)
    try:
        fast = Rows(decoder, [decoder.read(tokens[:-1].tolist())], [1], 1).step(tokens[-1:])
    except (RuntimeError, TypeError, ValueError, IndexError):
        return None
    own = decoder.model(input_ids=tokens[None], use_cache=False).logits[:, -1].float()
    tolerance = max(1e-3, 8 * torch.finfo(model.dtype).eps)
    return decoder if (fast - own).norm() <= tolerance * own.norm() else None
