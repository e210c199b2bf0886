"""Models of which only some weights are trained and stored."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn


def add_lora(model: nn.Module, rank: int, layers: list[str] | str = "all-linear", **options: Any) -> None:
    """In place. Only the adapters, whose names hold `.lora_`, are left to train."""
    from peft import LoraConfig, inject_adapter_in_model

    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=layers, **options), model)


class PartlyStored(nn.Module):
    """A model over a base model that is known by name, and so need not be stored with it."""

    def stored_weights(self) -> dict[str, Tensor]:
        """All but the base model's."""
        raise NotImplementedError

    def load_stored_weights(self, weights: Mapping[str, Tensor]) -> None:
        expected = self.stored_weights()
        faults = {
            "missing": expected.keys() - weights.keys(),
            "unexpected": weights.keys() - expected.keys(),
            "misshapen": {
                name for name in expected.keys() & weights.keys() if expected[name].shape != weights[name].shape
            },
        }
        if found := [f"{len(names)} {fault}, such as {min(names)}" for fault, names in faults.items() if names]:
            raise ValueError(f"the weights do not fit the settings: {'; '.join(found)}")
        self.load_state_dict(weights, strict=False)
