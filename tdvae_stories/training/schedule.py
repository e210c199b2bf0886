"""The learning rate and early stopping.

Lightning steps its plateau scheduler after it writes an epoch's checkpoint, so a resumed run would miss a halving.
So the rate is a function of the step and of `Plateau`, which a checkpoint holds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from tdvae_stories.training.config import RunConfig


@dataclass
class Plateau:
    best: float = float("inf")
    epochs_without_gain: int = 0
    halvings: int = 0

    def record(self, loss: float) -> None:
        if loss < self.best:
            self.best = loss
            self.epochs_without_gain = 0
        else:
            self.epochs_without_gain += 1
            self.halvings += 1


def rate_factor(config: RunConfig, step: int, total_steps: float, plateau: Plateau) -> float:
    # A short run would otherwise end before it had warmed up.
    warmup = min(1.0, (step + 1) / max(1.0, min(config.warmup_steps, total_steps / 10)))
    if config.schedule == "plateau":
        return warmup * 0.5**plateau.halvings
    return warmup * max(0.0, 1 - step / max(1.0, total_steps))


class RateSchedule(LRScheduler):
    """Sets each group's rate to its initial one times `factor()`. It has no state, so an extra step does no harm."""

    def __init__(self, optimizer: Optimizer, factor: Callable[[], float]) -> None:
        self._factor: Callable[[], float] = lambda: 1.0  # the run's length is not known until it starts
        super().__init__(optimizer)
        self._factor = factor

    def step(self, epoch: int | None = None) -> None:
        self._last_lr = [group["initial_lr"] * self._factor() for group in self.optimizer.param_groups]
        for group, rate in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = rate

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        pass
