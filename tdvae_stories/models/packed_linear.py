"""Linear layers for inference on a CPU, whose weights oneDNN has rearranged once, in 32, 16 or 8 bits.

BLAS rearranges the weights at every call, which for the few rows of a decoding step takes as long as the product.
"""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

Product = Callable[[Tensor], Tensor]
"""Inputs [N, in] -> float32 outputs [N, out]."""

_TYPICAL_ROWS = 32


def available_precision(precision: str) -> str:
    """`precision` if this processor has a kernel for it, and otherwise float32."""
    if precision == "int8" and _activation_levels():
        return precision
    if precision == "bfloat16" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported():
        return precision
    return "float32"


def pack(weight: Tensor, bias: Tensor | None, precision: str) -> Product:
    """The layer with `weight` [out, in], in an available precision."""
    offset = torch.zeros(len(weight)) if bias is None else bias.float()
    if precision == "int8":
        return _pack_int8(weight, offset, _activation_levels())
    weight = weight.to(getattr(torch, precision))
    if not torch.backends.mkldnn.is_available():
        return lambda inputs: torch.addmm(offset, inputs.float(), weight.T)
    packed, dtype = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS), weight.dtype
    offset = offset.to(dtype)
    return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs.to(dtype), packed, offset, "none", [], "").float()


def pack_output_layer(weight: Tensor, bias: Tensor | None, precision: str) -> Product:
    """`pack`, for the layer that gives logits. Rounded as it stands, GPT-2's would cost 0.7 nats a token in 8 bits.

    All its rows share a large mean, and a few inputs are huge where its columns are tiny. So the mean is multiplied
    apart, and each column's scale moves to the input.
    """
    if precision == "float32":
        return pack(weight, bias, precision)
    mean = weight.mean(0, dtype=torch.float32)
    centred = weight - mean
    scale = centred[:: max(1, len(weight) // 4096)].std(0).clamp(min=1e-8)
    product = pack(centred.div_(scale), bias, precision)
    return lambda inputs: product(inputs * scale).add_(inputs.float() @ mean[:, None])


def _pack_int8(weight: Tensor, bias: Tensor, levels: int) -> Product:
    """Each row of weights has a scale of its own. So has each row of inputs, which no other row can then affect."""
    scales = torch.maximum(weight.amax(1), -weight.amin(1)).float().clamp(min=1e-12) / 127
    rounded = (weight / scales[:, None]).round_()
    offsets = torch.stack([rounded.sum(1) * scales, bias])  # what an input of all ones gives, and the bias
    packed = torch.ops.onednn.qlinear_prepack(rounded.to(torch.int8).contiguous(), None)
    zero_points = torch.zeros(len(scales), dtype=torch.long)

    def product(inputs: Tensor) -> Tensor:
        inputs = inputs.float()
        low = inputs.amin(1, keepdim=True)
        step = (inputs.amax(1, keepdim=True) - low).clamp_(min=1e-12) / levels
        steps = torch.addcdiv(0.5 - low / step, inputs, step).to(torch.uint8)  # inputs ≈ low + step * steps
        outputs = torch.ops.onednn.qlinear_pointwise(
            steps, 1.0, 0, packed, scales, zero_points, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return outputs.mul_(step).addcmul_(low, offsets[0]).add_(offsets[1])

    return product


@cache
def _activation_levels() -> int:
    """The largest input that the 8-bit kernel multiplies without overflow: 127 before VNNI, and 0 with no kernel."""
    weight, inputs = torch.ones(64, 64), torch.ones(8, 64).index_fill(1, torch.tensor(0), 0)
    for levels in (255, 127):
        try:
            if torch.allclose(_pack_int8(weight, torch.zeros(64), levels)(inputs), inputs @ weight.T, atol=0.01):
                return levels
        except (AttributeError, RuntimeError):
            break
    return 0
