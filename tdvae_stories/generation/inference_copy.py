"""A copy of a causal model that shares its weights and is laid out for decoding."""

import copy
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from tdvae_stories.models.causal_lm import CausalModel

_TYPICAL_ROWS = 32


class PackedLinear(nn.Module):
    """A linear layer whose weights oneDNN has rearranged once.

    BLAS rearranges them at every call, which for the few rows of a decoding step takes as long as the product itself.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), _TYPICAL_ROWS)
        self.weight, self.bias = weight, bias

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, self.bias, "none", [], "")


def inference_copy(model: CausalModel, merge_lora: bool = False) -> CausalModel:
    """The same function as `model` in eval mode. On a CPU it holds the linear layers' weights a second time."""
    shared = {id(tensor): tensor for tensor in chain(model.parameters(), model.buffers())}
    twin = copy.deepcopy(model, shared).eval()
    pack = model.device.type == "cpu" and model.dtype == torch.float32 and torch.backends.mkldnn.is_available()
    _lay_out(twin, pack, merge_lora)
    return twin


def weights_identity(model: CausalModel) -> list[Any]:
    """It changes when the weights move or train, and a copy of them goes stale."""
    return [model, *((weight.data_ptr(), weight._version) for weight in model.parameters())]


def _lay_out(parent: nn.Module, pack: bool, merge_lora: bool) -> None:
    child: Any
    for name, child in list(parent.named_children()):
        if isinstance(child, NewGELUActivation):  # the same formula in one pass, not eight
            setattr(parent, name, nn.GELU(approximate="tanh"))
        elif pack and type(child) in (nn.Linear, Conv1D):
            setattr(
                parent, name, PackedLinear(child.weight.T if isinstance(child, Conv1D) else child.weight, child.bias)
            )
        elif pack and merge_lora and hasattr(child, "lora_A"):
            setattr(parent, name, PackedLinear(child.weight + child.get_delta_weight("default"), child.bias))
        else:
            _lay_out(child, pack, merge_lora)
