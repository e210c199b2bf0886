"""Linear layers for inference on a CPU, whose weights oneDNN has rearranged once, in 32, 16 or 8 bits.

BLAS rearranges the weights at every call, which for the few rows of a decoding step takes as long as the product.
"""

import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import torch
from torch import Tensor

Product = Callable[[Tensor], Tensor]
"""A function from inputs [N, in] to float32 outputs [N, out]."""

_MOST_LEVELS = 255
_TYPICAL_ROWS = 32
_ROWS_ROUNDED_AT_ONCE = 256
_CALLS_BEFORE_REARRANGING = 16  # in 8 bits that takes as long as scoring a page, and changes no result


def available_precision(precision: str) -> str:
    """Return `precision` if this processor has a kernel for it, and otherwise float32."""
    if precision == "int8" and _activation_levels():
        return precision
    if precision == "bfloat16" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported():
        return precision
    return "float32"


def pack(weight: Tensor, bias: Tensor | None, precision: str) -> Product:
    """Return the linear map with `weight` [out, in] and `bias`, packed in a precision that is available."""
    if not weight.is_cpu:
        return lambda inputs: torch.nn.functional.linear(inputs.to(weight.dtype), weight, bias).float()
    offset = torch.zeros(len(weight)) if bias is None else bias.float()
    if precision == "int8":
        return _Int8Product(weight, offset, _activation_levels())
    weight = weight.to(getattr(torch, precision))
    if not torch.backends.mkldnn.is_available():
        return lambda inputs: torch.addmm(offset, inputs.float(), weight.T)
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
    dtype = weight.dtype
    offset = offset.to(dtype)
    linear = torch.ops.mkldnn._linear_pointwise
    return lambda inputs: linear(_padded(inputs.to(dtype)), packed, offset, "none", [], "")[: len(inputs)].float()


def pack_output_layer(weight: Tensor, bias: Tensor | None, precision: str) -> Product:
    """Pack the layer that gives logits. Quantised to 8 bits as it stands, GPT-2's would lose 0.7 nats a token.

    All its rows share a large mean, and a few inputs are huge where its columns are tiny. So the mean is multiplied
    apart, and each column's scale moves to the input.
    """
    if precision == "float32" and (weight.is_cpu or weight.dtype == torch.float32):
        return pack(weight, bias, precision)
    mean = weight.mean(0, dtype=torch.float32)
    centred = weight - mean
    scale = centred[:: max(1, len(weight) // 4096)].std(0).clamp(min=1e-8)
    product = pack(centred.div_(scale).to(torch.float32 if weight.is_cpu else weight.dtype), bias, precision)
    return lambda inputs: product(inputs * scale).add_(inputs.float() @ mean[:, None])


class _Int8Product:
    """An 8-bit linear map with a scale for each row of weights and of inputs, so that no input row affects another."""

    def __init__(self, weight: Tensor, bias: Tensor, levels: int) -> None:
        self._levels = levels
        self._calls = 0
        self._scales = torch.maximum(weight.amax(1), -weight.amin(1)).float().clamp(min=1e-12) / 127
        rounded = torch.empty_like(weight, dtype=torch.int8)
        sums = torch.empty_like(self._scales)
        for start in range(0, len(weight), _ROWS_ROUNDED_AT_ONCE):
            rows = slice(start, start + _ROWS_ROUNDED_AT_ONCE)
            rounded[rows] = steps = (weight[rows] / self._scales[rows, None]).round_()
            sums[rows] = steps.sum(1)
        self._for_ones = sums * self._scales
        self._bias = bias
        self._weight: Tensor | None = rounded.T.contiguous().to_mkldnn()
        self._multiply = _onednn(self._weight, self._scales)
        self._lock = threading.Lock()

    def __call__(self, inputs: Tensor) -> Tensor:
        with self._lock:
            # Before VNNI, only a few rows gain from another layout.
            self._calls += self._levels == _MOST_LEVELS or len(inputs) < _TYPICAL_ROWS
            if self._calls == _CALLS_BEFORE_REARRANGING and self._weight is not None:
                self._multiply = _rearranged(self._weight.to_dense().T.contiguous(), self._scales, self._levels)
                self._weight = None
        inputs = inputs.float()
        low = inputs.amin(1, keepdim=True)
        step = (inputs.amax(1, keepdim=True) - low).clamp_(min=1e-12) / self._levels
        outputs = self._multiply(torch.addcdiv(0.5 - low / step, inputs, step))  # inputs ≈ low + step * floor(that)
        return torch.addcmul(self._bias, outputs, step, out=outputs).addcmul_(low, self._for_ones)


def _rearranged(weight: Tensor, scales: Tensor, levels: int) -> Product:
    """Lay 8-bit weights out for the fastest kernel. Before VNNI, FBGEMM is three times as fast on few rows."""
    if levels < _MOST_LEVELS and torch.backends.quantized.engine in ("x86", "fbgemm"):
        with suppress(AttributeError, RuntimeError):  # torch means to remove it
            return _fbgemm(weight, scales)
    return _onednn(torch.ops.onednn.qlinear_prepack(weight, None), scales)


def _onednn(weight: Tensor, scales: Tensor) -> Product:
    zeros = torch.zeros(len(scales), dtype=torch.long)
    arguments: tuple[object, ...] = (1.0, 0, weight, scales, zeros, None, 1.0, 0, torch.float32, "none", [], "")
    # The cast is three times as fast by way of 16 bits.
    return lambda steps: torch.ops.onednn.qlinear_pointwise(_padded(steps.short().byte()), *arguments)[: len(steps)]


def _padded(rows: Tensor) -> Tensor:
    """Round a large number of rows up. oneDNN builds and keeps a kernel for each number, which fills 400 MB."""
    missing = -len(rows) % _TYPICAL_ROWS if len(rows) > 4 * _TYPICAL_ROWS else 0
    return torch.nn.functional.pad(rows, (0, 0, 0, missing)) if missing else rows


def _fbgemm(weight: Tensor, scales: Tensor) -> Product:
    zeros = torch.zeros(len(scales), dtype=torch.long)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        packed = torch.ops.quantized.linear_prepack(
            torch._make_per_channel_quantized_tensor(weight, scales.double(), zeros, 0), None
        )
    multiply = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32
    return lambda steps: multiply(steps.floor_(), 1.0, 0, packed)


@cache
def _activation_levels() -> int:
    """Return the largest input that the 8-bit kernel takes without overflow: 127 before VNNI, and 0 with no kernel."""
    weight = torch.ones(64, 64)
    inputs = torch.ones(8, 64).index_fill(1, torch.tensor(0), 0)
    for levels in (_MOST_LEVELS, 127):
        try:
            product = _Int8Product(weight, torch.zeros(64), levels)
            outputs = torch.stack([product(inputs) for _ in range(_CALLS_BEFORE_REARRANGING)])
            if torch.allclose(outputs, inputs @ weight.T, atol=0.01):
                return levels
        except (AttributeError, RuntimeError):
            break
    return 0
