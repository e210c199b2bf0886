"""GPT-2 at the bottom of the stack."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from tdvae_stories.models.adapters import add_lora
from tdvae_stories.models.attention import HOOKED_ATTENTION
from tdvae_stories.models.causal_lm import CausalModel, Tokenizer, load_model, load_tokenizer, token_log_probs
from tdvae_stories.models.ragged import Tokens, length_groups, pad_tokens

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


class Backbone(nn.Module):
    def __init__(self, config: BackboneConfig, lm: CausalModel = None, tokenizer: Tokenizer = None) -> None:
        super().__init__()
        self.config = config
        self.lm = load_model(config.name) if lm is None else lm
        self.tokenizer = load_tokenizer(config.name) if tokenizer is None else tokenizer
        if self.lm.config.model_type != "gpt2":
            raise ValueError(f"backbone.name should be a GPT-2, but {config.name} is a {self.lm.config.model_type}")
        if (config.layer or 0) > self.lm.config.n_layer:
            raise ValueError(f"backbone.layer is {config.layer}, but {config.name} has {self.lm.config.n_layer} layers")
        self.width: int = self.lm.config.n_embd
        self.lm.set_attn_implementation(HOOKED_ATTENTION)
        self.lm.requires_grad_(config.tuning == "full")
        if config.tuning == "lora":
            add_lora(self.lm, config.lora_rank, ["c_attn", "c_proj", "c_fc"], fan_in_fan_out=True)
        if config.activation_checkpointing:
            # transformers renamed this between 5.17 and 5.27.
            enable = getattr(self.lm, "activation_checkpointing_enable", self.lm.gradient_checkpointing_enable)
            enable({"use_reentrant": False})
        self.train()

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and any(weight.requires_grad for weight in self.parameters()))

    def loss(self, texts: Sequence[Tokens]) -> Tensor:
        """The mean loss of every token after each text's first."""
        return -torch.cat(token_log_probs(self.lm, [text[:1] for text in texts], [text[1:] for text in texts])).mean()

    def clip(self, sentence: Tokens) -> Tokens:
        """Shorten a sentence for the encoder. Its ending stays, since a closing quote says who speaks next."""
        limit = min(self.config.sentence_tokens, self.lm.config.n_positions - 1)
        return sentence if len(sentence) <= limit else sentence[: limit - _ENDING_TOKENS] + sentence[-_ENDING_TOKENS:]

    @torch.no_grad()  # story losses do not train the language model
    def states(self, sentences: Sequence[Tokens]) -> list[Tensor]:
        """The token states [T, H] of each sentence, read alone."""
        gpt, device = self.lm.transformer, self.lm.device
        # GPT-2's first position holds huge activations that say little of its token, so a start token takes it.
        inputs = [[self.tokenizer.eos_token_id, *self.clip(sentence)] for sentence in sentences]
        states: dict[int, Tensor] = {}
        for group in length_groups([len(tokens) for tokens in inputs], device):
            tokens = pad_tokens([inputs[index] for index in group], device)
            hidden = gpt.wte(tokens) + gpt.wpe.weight[: tokens.shape[1]]
            for block in gpt.h[: self.config.layer]:
                hidden = block(hidden)
            if self.config.layer is None:
                hidden = gpt.ln_f(hidden)
            states.update((index, row[1 : len(inputs[index])]) for index, row in zip(group, hidden, strict=True))
        return [states[index] for index in range(len(inputs))]
