"""Models of which only some weights are trained and stored."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn


def add_lora(model: nn.Module, rank: int, layers: list[str] | str = "all-linear", **options: Any) -> None:
    """In place. Only the adapters, whose names hold `.lora_`, are left to train."""
    from peft import LoraConfig, inject_adapter_in_model

    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=layers, **options), model)


def check_fit(own: Mapping[str, Tensor], stored: Mapping[str, Tensor]) -> None:
    misshapen = {name for name in own.keys() & stored.keys() if own[name].shape != stored[name].shape}
    faults = {"missing": own.keys() - stored.keys(), "unexpected": stored.keys() - own.keys(), "misshapen": misshapen}
    if found := [f"{len(names)} {fault}, such as {min(names)}" for fault, names in faults.items() if names]:
        raise ValueError(f"the weights do not fit the settings: {'; '.join(found)}")
