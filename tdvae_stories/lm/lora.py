"""Low-rank adapters, through peft."""

from torch import nn
from transformers.pytorch_utils import Conv1D


def add_lora(model: nn.Module, rank: int, within: nn.Module) -> None:
    """Adapt every linear layer `within` the model, in place. Only the adapters, named `.lora_`, are left to train."""
    from peft import LoraConfig, inject_adapter_in_model

    linear = {layer for layer in within.modules() if isinstance(layer, nn.Linear | Conv1D)}
    names = [name for name, layer in model.named_modules() if layer in linear]
    is_transposed = any(isinstance(layer, Conv1D) for layer in linear)
    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=names, fan_in_fan_out=is_transposed)
    inject_adapter_in_model(config, model)


def set_dropout(model: nn.Module, rate: float) -> None:
    for layer in model.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = rate
