"""The one place that decides in which number type, and on which device, the layers compute.

Weights keep the type and device that the user gave them, and inputs are cast to match. Distributions, losses and
scores are float32 whatever that is. A base model's linear layers may run in a faster `precision`: see
`inference_copy.py`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import torch
from torch import Tensor, nn

PRECISIONS = ("float32", "bfloat16", "int8")


def check_precision(precision: str) -> str:
    if precision not in PRECISIONS:
        raise ValueError(f"precision should be one of {', '.join(PRECISIONS)}, not {precision!r}")
    return precision


def cast_for(module: nn.Module, inputs: Tensor) -> Tensor:
    """`inputs` in the type, and on the device, of the module's weights."""
    return inputs.to(next(chain(module.parameters(), module.buffers())))


@contextmanager
def inference(model: nn.Module) -> Iterator[None]:
    """No gradients and no dropout, even in the middle of training."""
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        with torch.no_grad():
            yield
    finally:
        for module in training:
            module.training = True
