"""The causal language model at the bottom of the stack."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Annotated, Any, Literal, Self

import tokenizers
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from tdvae_stories.lm.architectures import Shape, blocks, final_norm, label_log_probs, layer_states, window_size
from tdvae_stories.lm.attention import HOOKED_ATTENTION, sentences_alone
from tdvae_stories.lm.inference_copy import InferenceCopy, fuse_activations
from tdvae_stories.lm.lora import add_lora, set_dropout
from tdvae_stories.lm.packed_linear import available_precision
from tdvae_stories.lm.precision import Float32Buffers, Precision
from tdvae_stories.lm.ragged import Tokens, length_groups, packed_groups, pad_tokens
from tdvae_stories.lm.tokens import clip, start_token, tokenise
from tdvae_stories.storage.hub import HUB, LOADING, BaseModel, Hub, Tokenizer
from tdvae_stories.storage.settings import Dropout, Settings

WholeModel = dict[str, Any]
"""What it takes to build a fully tuned language model without its base: `config`, `special_tokens` and `tokenizer`."""


@dataclass
class BackboneConfig(Settings):
    name: str = "openai-community/gpt2"
    """A Hub id or a folder: GPT-2, GPT-NeoX, Llama (as SmolLM2 is), Mistral, OLMo 2, Phi-3, Qwen2 or Qwen3."""
    tuning: Literal["frozen", "full", "lora"] = "frozen"
    """How much of the language model trains."""
    layer: NonNegativeInt | None = 2
    """The encoder reads the states after this many layers: 0 is the embeddings, and null the last layer."""
    sentence_tokens: Annotated[int, Field(ge=8)] = 64
    """The encoder reads at most this many tokens of a sentence: its start, and its last few."""
    lora_rank: PositiveInt = 8
    """The rank of the LoRA adapters."""
    activation_checkpointing: bool = False
    """Recompute activations in the backward pass, to save memory."""
    lora_skips: NonNegativeInt = 0
    """The number of lowest layers that get no LoRA. If it is `layer` or more, the encoder's inputs never change."""
    dropout: Dropout | None = None
    """The dropout rate while fine-tuning. null keeps the base model's."""
    hints: bool = False
    """Fine-tuning also shows premises, and the text after a gap. Generation then shows them in the same way."""
    keyword_hints: bool = False
    """With `hints`: what is to come is shown as keywords. The writer then learns to follow an outline."""
    precision: Precision = "float32"
    """The dtype of the linear layers on a CPU, wherever no gradient is needed."""
    trains_packed: bool = False
    """Frozen linear layers run in `precision` in training too, without dropout. In int8 that is 1.4 times as fast."""
    revision: str | None = None
    """The base model's commit, or a hash of its folder. It is filled in at the first load, and checked from then on."""


class Backbone(Float32Buffers):
    """A causal language model and its tokenizer. It writes sentences, and lends its states to the layers above.

    A frozen one is loaded when it is first used, which may be never under an encoder that reads another model.

    Args:
        config: Which model it is, and how it is tuned.
        hub: Where to get that model from.
        whole: What `described` gave, to build a fully tuned model from. Its weights are then still to be loaded.
    """

    placement: Tensor

    def __init__(self, config: BackboneConfig, hub: Hub = HUB, whole: WholeModel | None = None) -> None:
        super().__init__()
        self.config = config
        self.hub = hub
        self.register_buffer("placement", torch.empty(0), persistent=False)  # follows `to`, for a later load
        self._copy = InferenceCopy()
        self._unmerged_copy = InferenceCopy(shared={})
        if whole:
            self.architecture = AutoConfig.for_model(**whole["config"])
            self.tokenizer = _tokenizer_from(whole)
            self._install(AutoModelForCausalLM.from_config(self.architecture, dtype=torch.float32))
        elif config.tuning != "frozen":
            self._install(self._load())
        self.train()

    @cached_property
    def architecture(self) -> Any:
        """The language model's transformers config."""
        return self.hub.load_architecture(self.config.name, self.config.revision)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return self.hub.load_tokenizer(self.config.name, self.config.revision)

    @property
    def lm(self) -> BaseModel:
        """The transformers model, with the weights that train and are saved."""
        with LOADING:
            if "lm" not in self._modules:
                self._install(self._load())
        return self._modules["lm"]

    @property
    def packed_lm(self) -> BaseModel:
        """The inference copy of `lm`, in `config.precision`."""
        return self._copy.of(self.lm, self.config.precision)

    @property
    def reading_lm(self) -> BaseModel:
        """The model for long forward passes. In float32 it is `lm`, since packing would not repay its memory."""
        return self.lm if self.precision == "float32" else self.packed_lm

    @property
    def training_lm(self) -> BaseModel:
        """The model that a loss's gradient passes through."""
        if self.config.trains_packed and self.precision != "float32":
            return self._unmerged_copy.of(self.lm, self.precision)
        return self.lm

    @property
    def precision(self) -> str:
        """The precision that is really used on this device, which is float32 if `config.precision` has no kernel."""
        return available_precision(self.config.precision) if self.placement.is_cpu else "float32"

    @property
    def room(self) -> int:
        """The most tokens that the model can read after its start token."""
        return window_size(self.architecture, is_hooked=True) - 1

    @property
    def start(self) -> int:
        """The token that opens every text."""
        return start_token(self.tokenizer)

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and any(weight.requires_grad for weight in self.parameters()))

    def described(self) -> WholeModel:
        """Return the model's config and tokenizer, as plain values."""
        special = {name: getattr(self.tokenizer, name) for name in ("bos_token", "eos_token")}
        config = self.lm.config.to_diff_dict()
        return {"config": config, "special_tokens": special, "tokenizer": self.tokenizer.backend_tokenizer.to_str()}

    def stored_weights(self) -> dict[str, Tensor]:
        """Return the weights that train. One that is tied to another is given once."""
        if self.config.tuning == "full":
            return {name: weight.detach() for name, weight in self.named_parameters()}
        return {name: weight for name, weight in self.state_dict().items() if ".lora_" in name}

    def loss(self, texts: Sequence[Tokens], scored: Sequence[Sequence[bool]]) -> Tensor:
        """Return the mean loss of the tokens that are marked in `scored`. A text's first token never is."""
        device = self.placement.device
        lm = self.training_lm
        log_probs = []
        for group in length_groups(list(map(len, texts)), device):
            tokens = pad_tokens([texts[index] for index in group], device)  # [N, T]
            counts = pad_tokens([list(scored[index][1:]) for index in group], device).bool()  # [N, T - 1]
            hidden = lm.base_model(input_ids=tokens[:, :-1], use_cache=False).last_hidden_state
            log_probs.append(label_log_probs(lm, hidden[counts], tokens[:, 1:][counts]))
        return -torch.cat(log_probs).mean()

    def clipped_tokens(self, sentences: Sequence[str]) -> list[Tokens]:
        """Return the tokens that `states` reads of each sentence."""
        limit = min(self.config.sentence_tokens, self.room)
        return [clip(tokens, limit) for tokens in tokenise(self.tokenizer, sentences)]

    @torch.no_grad()  # story losses do not train the language model
    def states(self, sentences: Sequence[str], layer: int | None) -> list[Tensor]:
        """Return the token states [T, H] of each sentence, read alone, after `layer` layers. None means all layers."""
        lm = self.reading_lm
        clipped = self.clipped_tokens(sentences)
        depth = len(blocks(lm)) if layer is None else layer
        states: dict[int, Tensor] = {}
        for group in packed_groups(list(map(len, clipped)), lm.device):
            lengths = [len(clipped[index]) for index in group]
            # The first position holds huge activations that say little of its token, so a start token takes it.
            tokens = [self.start, *chain.from_iterable(clipped[index] for index in group)]
            positions = [0, *chain.from_iterable(range(1, length + 1) for length in lengths)]
            inputs = torch.tensor([tokens, positions], device=lm.device)
            layers = layer_states(lm, inputs[0], inputs[1], sentences_alone(lengths))
            hidden = next(islice(layers, depth, None))
            if layer is None:
                hidden = final_norm(lm)(hidden)
            states.update(zip(group, hidden[1:].split(lengths), strict=True))
        return [states[index] for index in range(len(clipped))]

    def _load(self) -> BaseModel:
        config = self.config
        layers = Shape.of(self.architecture).layers  # before the download
        for name, value, most in (("layer", config.layer or 0, layers), ("lora_skips", config.lora_skips, layers - 1)):
            if value > most:
                raise ValueError(f"backbone.{name} is {value}, but {config.name} has {layers} layers")
        lm = self.hub.load_model(config.name, revision=config.revision)
        config.revision = config.revision or self.hub.revision_of(config.name)
        return lm

    def _install(self, lm: BaseModel) -> None:
        config = self.config
        lm.set_attn_implementation(HOOKED_ATTENTION)
        lm.requires_grad_(config.tuning == "full")
        fuse_activations(lm)
        if config.tuning == "lora":
            add_lora(lm, config.lora_rank, blocks(lm)[config.lora_skips :])
        if config.dropout is not None:
            set_dropout(lm, config.dropout)
        if config.activation_checkpointing:
            # transformers renamed this between 5.17 and 5.27.
            enable = getattr(lm, "activation_checkpointing_enable", lm.gradient_checkpointing_enable)
            enable({"use_reentrant": False})
        with torch.inference_mode(False):
            self._modules["lm"] = lm
            self.to(self.placement)


def _tokenizer_from(whole: WholeModel) -> Tokenizer:
    try:
        backend = tokenizers.Tokenizer.from_str(whole["tokenizer"])
    except Exception as error:  # tokenizers raises no narrower type
        raise ValueError(f"its tokenizer is damaged ({error})") from error
    return PreTrainedTokenizerFast(tokenizer_object=backend, **whole["special_tokens"])
