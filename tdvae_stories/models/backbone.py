"""GPT-2 at the bottom of the stack: it writes sentences, and lends its states to the layers above."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Self

import torch
from torch import Tensor, nn

from tdvae_stories.models.adapters import add_lora
from tdvae_stories.models.attention import HOOKED_ATTENTION, sentences_alone
from tdvae_stories.models.causal_lm import gpt2_log_probs, tokenise
from tdvae_stories.models.inference_copy import InferenceCopy, fuse_activations
from tdvae_stories.models.packed_linear import available_precision
from tdvae_stories.models.ragged import Tokens, length_groups, packed_groups, pad_tokens
from tdvae_stories.storage.base_models import (
    LOADING,
    BaseModel,
    Tokenizer,
    load_architecture,
    load_model,
    load_tokenizer,
    revision_of,
)

_ENDING_TOKENS = 4


@dataclass
class BackboneConfig:
    name: str = "openai-community/gpt2"
    """A GPT-2 of any size: a Hub id or a folder."""
    tuning: str = "frozen"
    """frozen, full or lora."""
    layer: int | None = 2
    """The encoder reads the states after this many layers: 0 is the embeddings, null the last layer."""
    sentence_tokens: int = 64
    """The encoder reads at most this many tokens of a sentence: its start, and its last few."""
    lora_rank: int = 8
    activation_checkpointing: bool = False
    """Recompute activations in the backward pass, to save memory."""
    lora_skips: int = 0
    """So many of the lowest layers get no LoRA. If that is `layer` or more, the encoder's inputs never change."""
    dropout: float | None = None
    """While fine-tuning. null keeps the base model's."""
    hints: bool = False
    """Fine-tuning also shows premises, and the text after a gap. Generation then shows them in the same way."""
    precision: str = "float32"
    """Of the linear layers on a CPU, wherever no gradient is needed: float32, bfloat16 or int8."""
    revision: str | None = None
    """The base model's commit, or a hash of its folder. It is filled in at the first load, and checked from then on."""


class Backbone(nn.Module):
    """A frozen GPT-2 is loaded when it is first used, which may be never under an encoder that reads another model."""

    placement: Tensor

    def __init__(self, config: BackboneConfig, lm: BaseModel = None, tokenizer: Tokenizer = None) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("placement", torch.empty(0), persistent=False)  # follows `to`, for a later load
        self._copy = InferenceCopy()
        if tokenizer is not None:
            self.tokenizer = tokenizer
        if lm is not None or config.tuning != "frozen":
            self._install(lm)
        self.train()

    @property
    def lm(self) -> BaseModel:
        """transformers' model, with the weights that train and are saved."""
        with LOADING:
            if "lm" not in self._modules:
                self._install(None)
        return self._modules["lm"]

    @property
    def packed_lm(self) -> BaseModel:
        """Its twin in `config.precision`, for inference."""
        return self._copy.of(self.lm, self.config.precision)

    @property
    def reading_lm(self) -> BaseModel:
        """The model to read long runs of tokens with. In float32, packing would not repay its memory."""
        return self.lm if self.precision == "float32" else self.packed_lm

    @property
    def precision(self) -> str:
        """What `config.precision` comes to on this device."""
        return available_precision(self.config.precision) if self.placement.is_cpu else "float32"

    @property
    def architecture(self) -> Any:
        """transformers' config."""
        return self.lm.config if "lm" in self._modules else load_architecture(self.config.name, self.config.revision)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(self.config.name, self.config.revision)

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and any(weight.requires_grad for weight in self.parameters()))

    def loss(self, texts: Sequence[Tokens], scored: Sequence[Sequence[bool]]) -> Tensor:
        """The mean loss of the tokens that are marked in `scored`. A text's first token never is."""
        device, log_probs = self.placement.device, []
        for group in length_groups([len(text) for text in texts], device):
            tokens = pad_tokens([texts[index] for index in group], device)  # [N, T]
            counts = pad_tokens([list(scored[index][1:]) for index in group], device).bool()  # [N, T - 1]
            hidden = self.lm.transformer(input_ids=tokens[:, :-1], use_cache=False).last_hidden_state
            log_probs.append(gpt2_log_probs(self.lm, hidden[counts], tokens[:, 1:][counts]))
        return -torch.cat(log_probs).mean()

    @torch.no_grad()  # story losses do not train the language model
    def states(self, sentences: Sequence[str], layer: int | None) -> list[Tensor]:
        """The token states [T, H] of each sentence, read alone, after so many layers, or with None after all."""
        gpt, device = self.reading_lm.transformer, self.placement.device
        limit = min(self.config.sentence_tokens, gpt.config.n_positions - 1)
        clipped = [clip(tokens, limit) for tokens in tokenise(self.tokenizer, sentences)]
        states: dict[int, Tensor] = {}
        for group in packed_groups([len(tokens) for tokens in clipped], device):
            lengths = [len(clipped[index]) for index in group]
            # GPT-2's first position holds huge activations that say little of its token, so a start token takes it.
            tokens = [self.tokenizer.eos_token_id, *chain.from_iterable(clipped[index] for index in group)]
            positions = [0, *chain.from_iterable(range(1, length + 1) for length in lengths)]
            hidden = gpt.wte(torch.tensor([tokens], device=device)) + gpt.wpe.weight[positions]  # [1, T, H]
            attend = sentences_alone(lengths)
            for block in gpt.h[:layer]:
                hidden = block(hidden, attend=attend)
            if layer is None:
                hidden = gpt.ln_f(hidden)
            states.update(zip(group, hidden[0, 1:].split(lengths), strict=True))
        return [states[index] for index in range(len(clipped))]

    def _install(self, lm: BaseModel) -> None:
        config = self.config
        if lm is None:
            lm = load_model(config.name, revision=config.revision)
            config.revision = config.revision or revision_of(config.name)
        if lm.config.model_type != "gpt2":
            raise ValueError(f"backbone.name should be a GPT-2, but {config.name} is a {lm.config.model_type}")
        layers = lm.config.n_layer
        for name, value, most in (("layer", config.layer or 0, layers), ("lora_skips", config.lora_skips, layers - 1)):
            if value > most:
                raise ValueError(f"backbone.{name} is {value}, but {config.name} has {layers} layers")
        lm.set_attn_implementation(HOOKED_ATTENTION)
        lm.requires_grad_(config.tuning == "full")
        fuse_activations(lm)
        if config.tuning == "lora":
            targets, tuned = ["c_attn", "c_proj", "c_fc"], list(range(config.lora_skips, layers))
            add_lora(lm, config.lora_rank, targets, fan_in_fan_out=True, layers_to_transform=tuned)
        for module in lm.modules():
            if isinstance(module, nn.Dropout) and config.dropout is not None:
                module.p = config.dropout
        if config.activation_checkpointing:
            # transformers renamed this between 5.17 and 5.27.
            enable = getattr(lm, "activation_checkpointing_enable", lm.gradient_checkpointing_enable)
            enable({"use_reentrant": False})
        with torch.inference_mode(False):
            self._modules["lm"] = lm.to(self.placement)


def clip(sentence: Tokens, limit: int) -> Tokens:
    """At most `limit` tokens. The ending stays, since a closing quote says who speaks next."""
    return sentence if len(sentence) <= limit else sentence[: limit - _ENDING_TOKENS] + sentence[-_ENDING_TOKENS:]
