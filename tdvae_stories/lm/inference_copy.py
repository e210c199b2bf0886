"""A copy of a base model that shares its weights and runs its linear layers faster. Those cannot train."""

import copy
from contextlib import nullcontext
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from tdvae_stories.lm.packed_linear import Product, available_precision, pack, pack_output_layer
from tdvae_stories.storage.hub import LOADING, BaseModel

SharedLayers = dict[int, "PackedLinear"]
"""Packed layers by their weight's id, which several adapters over one base model share. LoRA is then not merged."""


class InferenceCopy:
    """A cache of the inference copy of the latest model that was asked for."""

    def __init__(self, shared: SharedLayers | None = None) -> None:
        self._shared = shared
        self._copied: BaseModel = None
        self._made_for: Any = None

    def __reduce__(self) -> tuple[type, tuple[SharedLayers | None]]:
        return InferenceCopy, (None if self._shared is None else {},)  # packed weights cannot be copied or pickled

    def of(self, model: BaseModel, precision: str = "float32") -> BaseModel:
        with LOADING:
            wanted = (model, precision, model.device, model.dtype, [id(weight) for weight in model.parameters()])
            if wanted != self._made_for:
                self._copied = inference_copy(model, precision, self._shared)
                self._made_for = wanted
            return self._copied


def inference_copy(
    model: BaseModel, precision: str | None = "float32", shared: SharedLayers | None = None
) -> BaseModel:
    """Return a copy that computes what `model` does in eval mode, up to `precision`.

    The copy shares the weights. Off the CPU, or if `precision` is None, no weight is packed.
    """
    copied = copy.deepcopy(model, {id(tensor): tensor for tensor in chain(model.parameters(), model.buffers())}).eval()
    fuse_activations(copied)
    if precision and model.dtype != torch.float64:
        head = copied.get_output_embeddings()
        if model.device.type == "cpu":
            _pack_layers(copied, available_precision(precision), head, shared)
        elif type(head) is nn.Linear:
            copied.set_output_embeddings(PackedLinear(head, "float32", gives_logits=True))
    return copied


def fuse_activations(model: nn.Module) -> None:
    """Replace GPT-2's GELU with torch's, which computes the same formula in one pass instead of eight."""
    for name, module in list(model.named_modules()):
        if isinstance(module, NewGELUActivation):
            model.set_submodule(name, nn.GELU(approximate="tanh"))


class PackedLinear(nn.Module):
    """A stand-in for a linear layer, LoRA included. It packs the weights at first use, and again after they change."""

    def __init__(self, layer: Any, precision: str, gives_logits: bool) -> None:
        super().__init__()
        self.layer = layer
        self.weight = layer.weight
        self.bias = layer.bias
        self._precision = precision
        self._gives_logits = gives_logits
        self._sources = list(layer.parameters())
        self._packed_from: Any = None
        self._product: Product
        self._transposed: Product | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        device = inputs.device.type
        # Entering autocast for nothing would slow a decoding step by some percent.
        with torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext():
            if (sources := [(weight.data_ptr(), weight._version) for weight in self._sources]) != self._packed_from:
                with LOADING:
                    if sources != self._packed_from:
                        self._product = self._packed()
                        self._transposed = None
                        self._packed_from = sources
            rows = inputs.reshape(-1, inputs.shape[-1])
            needs_gradient = rows.requires_grad and torch.is_grad_enabled()
            outputs = (
                _Differentiable.apply(rows, self._product, self._backward) if needs_gradient else self._product(rows)
            )
        outputs = outputs.view(*inputs.shape[:-1], outputs.shape[-1])
        return outputs if self._gives_logits else outputs.to(inputs.dtype)

    def pack_permanently(self) -> None:
        """Pack the weights now, and stop checking them for changes."""
        self._product = self._packed()
        self._sources = []
        self._packed_from = []

    @torch.no_grad()
    def _packed(self) -> Product:
        return (pack_output_layer if self._gives_logits else pack)(self._merged_weight(), self.bias, self._precision)

    def _backward(self, gradient: Tensor) -> Tensor:
        if self._gives_logits:  # 8 bits would round the many small probabilities to nothing
            return gradient @ self._merged_weight().float()
        self._transposed = self._transposed or pack(self._merged_weight().T, None, self._precision)
        return self._transposed(gradient)

    @torch.no_grad()
    def _merged_weight(self) -> Tensor:
        """Return the weight [out, in], with LoRA added."""
        base = getattr(self.layer, "base_layer", self.layer)
        weight = self.weight.detach()
        is_transposed = isinstance(base, Conv1D)
        if base is not self.layer:  # in the weight's own layout, which is ten times as quick as peft's merge
            up, down = (factor["default"].weight.to(weight) for factor in (self.layer.lora_B, self.layer.lora_A))
            factors = (down.T, up.T) if is_transposed else (up, down)
            weight = torch.addmm(weight, *factors, alpha=self.layer.scaling["default"])
        return weight.T if is_transposed else weight


class _Differentiable(torch.autograd.Function):
    """Passes a gradient through a packed product to its inputs, so that adapters below it can train."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, product: Product, backward: Product) -> Tensor:
        context.pass_back = backward
        return product(inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.pass_back(gradient), None, None


def _pack_layers(
    parent: nn.Module, precision: str, output_layer: nn.Module | None, shared: SharedLayers | None
) -> None:
    child: Any
    for name, child in list(parent.named_children()):
        if type(child) in (nn.Linear, Conv1D) or (shared is None and _can_merge_lora(child)):
            packed = PackedLinear(child, precision, child is output_layer)
            setattr(parent, name, packed if shared is None else shared.setdefault(id(child.weight), packed))
        elif not name.startswith("lora_") and (shared is not None or not hasattr(child, "lora_A")):
            _pack_layers(child, precision, output_layer, shared)


def _can_merge_lora(layer: Any) -> bool:
    if list(getattr(layer, "lora_A", [])) != ["default"] or type(layer.base_layer) not in (nn.Linear, Conv1D):
        return False
    return not (layer.merged or layer.disable_adapters or any(layer.use_dora.values()))
