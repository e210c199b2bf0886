"""The one place that decides in which dtype, and on which device, the layers compute.

Weights keep the type and device that the user gave them, and inputs are cast to match. Distributions, losses and
scores are float32 whatever that is. A base model's linear layers may run in a faster `precision`: see
`inference_copy.py`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Literal, Self

import torch
from torch import Tensor, nn

Precision = Literal["float32", "bfloat16", "int8"]


def cast_for(module: nn.Module, inputs: Tensor) -> Tensor:
    """Cast `inputs` to the dtype and device of the module's weights."""
    return inputs.to(next(chain(module.parameters(), module.buffers())))


@contextmanager
def inference(model: nn.Module) -> Iterator[None]:
    """Turn off gradients and dropout within the block, even in the middle of training."""
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        with torch.no_grad():
            yield
    finally:
        for module in training:
            module.training = True


class Float32Buffers(nn.Module):
    """A module whose buffers follow it to any device, but keep their dtype.

    Running moments and rotary frequencies need all 32 bits. An empty buffer holds nothing to lose, and is cast.
    """

    def _apply(self, convert: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        exact = {name: buffer for name, buffer in self.named_buffers() if buffer.numel()}
        super()._apply(convert, recurse)
        for name, buffer in exact.items():
            owner, _, attribute = name.rpartition(".")
            setattr(self.get_submodule(owner), attribute, buffer.to(self.get_buffer(name).device))
        return self


def float32_product(left: Tensor, right: Tensor) -> Tensor:
    """Multiply two matrices in float32, even under autocast."""
    with torch.autocast(left.device.type, enabled=False):
        return left.float() @ right.float()


def checked_finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise FloatingPointError(
            "the model gives numbers that are not finite: its weights are damaged or have diverged"
        )
    return values


@contextmanager
def seeded_globally(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators of the CPU and of `device` within the block, for dropout and the like.

    Their states are restored afterwards.
    """
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield
