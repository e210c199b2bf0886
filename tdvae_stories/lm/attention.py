"""A hook into the attention of transformers' causal models.

The memory and the sampler need keys and values of their own. Taking over attention gives them that without a copy of
any model's forward pass, and without transformers' cache classes, which change from release to release.
"""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface

HOOKED_ATTENTION = "tdvae_stories"
_OPTIONS_NOT_HANDLED = ("softcap", "s_aux", "sinks", "alibi", "position_bias")  # a short trial might not show these

Attend = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]
"""A function from (layer, queries, keys, values, scale) to the attention output. Tensors are [N, A, T, D]."""

KeysValues = list[tuple[Tensor, Tensor]]
"""Each layer's keys and values, [N, A, T, D]."""


def mix(query: Tensor, keys: Tensor, values: Tensor, scale: float, visible: Tensor | None = None) -> Tensor:
    """Attend to the keys that are `visible` [queries, keys], or else causally. Query heads may share a key head."""
    return scaled_dot_product_attention(
        query, keys, values, visible, is_causal=visible is None, scale=scale, enable_gqa=True
    )


def sentences_alone(lengths: Sequence[int]) -> Attend:
    """Attend within one row that holds a start token and then sentences: each sees only the start and itself.

    Nothing is padded, so no work is wasted, and a sentence's states do not depend on the others in the row.
    """
    runs = [(length, len(list(equal))) for length, equal in groupby(lengths)]
    sizes = [1, *(length * count for length, count in runs)]

    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        start, *pieces = torch.cat([key, value]).split(sizes, 2)  # each [2, A, T, D]
        first, *queries = query.split(sizes, 2)
        places = torch.arange(max(lengths, default=0) + 1, device=query.device)
        sees = places[1:, None] >= places
        mixed = [mix(first, start[:1], start[1:], scale)]
        for (length, count), rows, piece in zip(runs, queries, pieces, strict=True):
            piece = rearrange(piece, "kv a (n t) d -> kv n a t d", n=count)
            keys, values = torch.cat([start[:, None].expand(-1, count, -1, -1, -1), piece], 3)
            visible = sees[:length, : length + 1]
            outputs = mix(rearrange(rows, "1 a (n t) d -> n a t d", n=count), keys, values, scale, visible)
            mixed.append(rearrange(outputs, "n a t d -> 1 a (n t) d"))
        return torch.cat(mixed, 2)

    return attend


def _hooked_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *args: Any,
    attend: Attend | None = None,
    **kwargs: Any,
) -> tuple[Tensor, None]:
    if attend is None:
        return AttentionInterface()["sdpa"](module, query, key, value, *args, **kwargs)
    if unknown := [name for name in _OPTIONS_NOT_HANDLED if kwargs.get(name) is not None]:
        raise ValueError(f"the hooked attention does not handle {unknown[0]}")
    layer: Any = module.layer_idx
    scale = kwargs.get("scaling") or query.shape[-1] ** -0.5
    return attend(layer, query, key, value, scale).transpose(1, 2), None


AttentionInterface.register(HOOKED_ATTENTION, _hooked_attention)
AttentionMaskInterface.register(HOOKED_ATTENTION, AttentionMaskInterface()["sdpa"])
