"""The architectures that can be the backbone, and the few places in which they differ."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from tdvae_stories.lm.attention import Attend
from tdvae_stories.storage.hub import BaseModel

_LLAMA_STYLE = ("layers", "norm")
ARCHITECTURES = {
    "gpt2": ("h", "ln_f"),
    "gpt_neox": ("layers", "final_layer_norm"),
    **dict.fromkeys(["llama", "mistral", "qwen2", "qwen3", "phi3", "olmo2"], _LLAMA_STYLE),
}
"""For each `model_type` of transformers: what its base model calls its list of blocks, and its final norm."""
_LONGEST_WINDOW = 2048


@dataclass(frozen=True)
class Shape:
    """The sizes of a causal language model."""

    layers: int
    width: int
    vocabulary: int
    key_heads: int
    """With grouped-query attention, these are fewer than the query heads."""
    head_width: int

    @classmethod
    def of(cls, config: Any) -> Self:
        """Read the sizes from a transformers config. An architecture that does not fit the stack is refused."""
        if config.model_type not in ARCHITECTURES:
            raise ValueError(
                f"a {config.model_type} model cannot be the backbone; these can: {', '.join(ARCHITECTURES)}"
            )
        heads = config.num_attention_heads
        key_heads = getattr(config, "num_key_value_heads", None) or heads
        head_width = getattr(config, "head_dim", None) or config.hidden_size // heads
        return cls(config.num_hidden_layers, config.hidden_size, config.vocab_size, key_heads, head_width)


def window_size(config: Any, is_hooked: bool = False) -> int:
    """Return the most tokens to give a model. Hooked attention never slides, so a sliding window limits only that."""
    names = ["max_position_embeddings", "sliding_window"] if is_hooked else ["max_position_embeddings"]
    return min([_LONGEST_WINDOW, *filter(None, (getattr(config.get_text_config(), name, None) for name in names))])


def blocks(model: BaseModel) -> nn.ModuleList:
    return getattr(model.base_model, ARCHITECTURES[model.config.model_type][0])


def final_norm(model: BaseModel) -> nn.Module:
    return getattr(model.base_model, ARCHITECTURES[model.config.model_type][1])


def layer_states(model: BaseModel, tokens: Tensor, positions: Tensor, attend: Attend) -> Iterator[Tensor]:
    """Yield the states [T, H] of `tokens` [T]: the embeddings, and then each block's output, as they are asked for."""
    hidden = model.get_input_embeddings()(tokens)
    if model.config.model_type == "gpt2":
        hidden = hidden + model.base_model.wpe(positions)
    yield hidden
    yield from states_above(model, hidden, 0, positions, attend)


def states_above(model: BaseModel, hidden: Tensor, layer: int, positions: Tensor, attend: Attend) -> Iterator[Tensor]:
    """Go on from the states `hidden` [T, H] after `layer` layers, and yield each further block's output."""
    hidden = hidden[None]
    options: dict[str, Any] = {"attend": attend}
    if model.config.model_type != "gpt2":
        options["position_embeddings"] = model.base_model.rotary_emb(hidden, positions[None])
    for block in blocks(model)[layer:]:
        hidden = block(hidden, attention_mask=None, **options)
        yield hidden[0]


def output_layer(model: BaseModel) -> Callable[[Tensor], Tensor]:
    """Return the function from the final norm's output to float32 logits, up to a constant in each row.

    GPT-2's logits share an offset near -100, where 16 bits are too coarse. Taking it away changes no probability.
    """
    head = model.get_output_embeddings()
    if type(head) is nn.Linear and (head.weight.dtype.itemsize < 4 or torch.is_autocast_enabled(model.device.type)):
        centred = head.weight - head.weight.mean(0)
        return lambda hidden: nn.functional.linear(hidden, centred, head.bias).float()
    return lambda hidden: head(hidden).float()


def label_log_probs(model: BaseModel, hidden: Tensor, labels: Tensor) -> Tensor:
    """Return log p [T] of the `labels` [T] that follow the base model's last states [T, H]."""
    return -nn.functional.cross_entropy(output_layer(model)(hidden), labels, reduction="none")
