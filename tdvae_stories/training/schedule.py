"""The learning rate and early stopping, as plain values.

Lightning steps its plateau scheduler after it writes an epoch's checkpoint, so a resumed run would miss a halving.
"""

from dataclasses import dataclass

from tdvae_stories.config import RunConfig


@dataclass
class Plateau:
    best: float = float("inf")
    epochs_without_gain: int = 0
    halvings: int = 0

    def record(self, loss: float) -> None:
        if loss < self.best:
            self.best, self.epochs_without_gain = loss, 0
        else:
            self.epochs_without_gain += 1
            self.halvings += 1


def rate_factor(config: RunConfig, step: int, total_steps: float, plateau: Plateau) -> float:
    # A short run would otherwise end before it had warmed up.
    warmup = min(1.0, (step + 1) / max(1.0, min(config.warmup_steps, total_steps / 10)))
    if config.schedule == "plateau":
        return warmup * 0.5**plateau.halvings
    return warmup * max(0.0, 1 - step / max(1.0, total_steps))
