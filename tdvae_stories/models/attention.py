"""A hook into the attention of transformers' causal models.

The memory and the sampler need keys and values of their own. Taking over attention gives them that without a copy of
any model's forward pass, and without transformers' cache classes, which change from release to release.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

HOOKED_ATTENTION = "tdvae_stories"

Attend = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]
"""(layer, queries, keys, values, scale) -> mixed values. Tensors are [N, A, T, D]."""

KeysValues = list[tuple[Tensor, Tensor]]
"""Each layer's keys and values, [N, A, T, D]."""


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
    layer: Any = module.layer_idx
    scale = kwargs.get("scaling") or query.shape[-1] ** -0.5
    return attend(layer, query, key, value, scale).transpose(1, 2), None


AttentionInterface.register(HOOKED_ATTENTION, _hooked_attention)
AttentionMaskInterface.register(HOOKED_ATTENTION, AttentionMaskInterface()["sdpa"])
