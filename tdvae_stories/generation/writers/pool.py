"""Turn what a user names as the writer into one, and keep what was slow to set up."""

from pathlib import Path

import torch

from tdvae_stories.generation.settings import SearchSettings
from tdvae_stories.generation.writers.base import FunctionWriter, Writer, WriterFunction
from tdvae_stories.generation.writers.causal import CausalWriter, FastWriter
from tdvae_stories.generation.writers.kv_cache import DecodeBatch, Decoder
from tdvae_stories.models.attention import HOOKED_ATTENTION
from tdvae_stories.models.backbone import Backbone
from tdvae_stories.models.inference_copy import InferenceCopy, PackedLinear, inference_copy
from tdvae_stories.storage.base_models import LOADING, BaseModel, Tokenizer, load_model, load_tokenizer

WriterSource = str | Path | tuple[BaseModel, Tokenizer] | WriterFunction | None


class WriterPool:
    """Remembers the latest outside model: its weights, its twin for inference, and whether the fast sampler fits it."""

    def __init__(self) -> None:
        self._loaded: dict[str, tuple[BaseModel, Tokenizer]] = {}
        self._copy = InferenceCopy()
        self._is_fast: dict[BaseModel, bool] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return WriterPool, ()  # a copy of a story model does not take other models along

    def writer(self, source: WriterSource, backbone: Backbone, settings: SearchSettings) -> Writer:
        """An outside model runs on the backbone's device, in its precision."""
        if source is None:
            return FastWriter(backbone.packed_lm, backbone.tokenizer, settings, backbone.config.hints)
        if isinstance(source, torch.nn.Module):
            raise TypeError("pass a model with its tokenizer: writer=(model, tokenizer)")
        if callable(source):
            return FunctionWriter(source)
        return self.outside_writer(source, settings, backbone.placement.device, backbone.config.precision)

    def outside_writer(
        self,
        source: str | Path | tuple[BaseModel, Tokenizer],
        settings: SearchSettings,
        device: torch.device | str,
        precision: str = "float32",
    ) -> Writer:
        with LOADING:
            name = None
            if isinstance(source, str | Path):
                if (name := str(source)) not in self._loaded:
                    self._loaded = {name: (load_model(name, dtype="auto"), load_tokenizer(name))}
                source = self._loaded[name]
                source[0].to(device)
            model, tokenizer = source
            twin = self._copy.of(model, precision)
            if twin not in self._is_fast:
                self._is_fast = {twin: fits_fast_sampler(model)}
                if self._is_fast[twin]:
                    twin.set_attn_implementation(HOOKED_ATTENTION)
                if name and model.device.type == "cpu":
                    _hold_only_packed(twin, model, name)
            return (FastWriter if self._is_fast[twin] else CausalWriter)(twin, tokenizer, settings)


def _hold_only_packed(twin: BaseModel, model: BaseModel, name: str) -> None:
    """Pack the twin, and map the model's file afresh: weights that have been read would else stay in memory."""
    for layer in twin.modules():
        if isinstance(layer, PackedLinear):
            layer.pack_for_good()
    for weight, unread in zip(model.parameters(), load_model(name, dtype="auto").parameters(), strict=True):
        weight.data = unread.data


@torch.no_grad()
def fits_fast_sampler(model: BaseModel) -> bool:
    """Whether it gives the model's own logits: not every architecture mixes tokens by plain attention alone."""
    if not model.is_backend_compatible():
        return False
    tokens, twin = torch.arange(1, 9, device=model.device), inference_copy(model, None)
    expected = twin(input_ids=tokens[None], use_cache=False).logits[:, -1].float()
    try:
        twin.set_attn_implementation(HOOKED_ATTENTION)
        decoder = Decoder(twin)
        fast = DecodeBatch(decoder, [decoder.prefill(tokens[:-1].tolist())], [1], 1).decode_one_token(tokens[-1:])
    except (RuntimeError, TypeError, ValueError, IndexError):
        return False
    return bool((fast - expected).norm() <= max(1e-3, 8 * torch.finfo(model.dtype).eps) * expected.norm())
