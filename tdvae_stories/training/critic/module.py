"""The Lightning module that trains the critic, alone, over a finished model."""

import warnings
from typing import Any, ClassVar

from tdvae_stories.training.calibration import fit_calibration
from tdvae_stories.training.critic.task import FaultTask
from tdvae_stories.training.loss_module import from_all_ranks
from tdvae_stories.training.module import StoryModule


class CriticModule(StoryModule):
    """Trains the critic, and calibrates it at each validation so that every checkpoint holds one that is ready."""

    built_in_tasks: ClassVar = {"faults": FaultTask}
    tasks: Any

    def default_tasks(self) -> list[str]:
        if self.parts != ["critic"]:
            raise ValueError("a CriticModule needs critic.enabled=true and training.parts=[critic]")
        return ["faults"]

    def on_validation_epoch_start(self) -> None:
        self.tasks.faults.odds = {"clean": [], "faulty": []}

    def on_validation_epoch_end(self) -> None:
        super().on_validation_epoch_end()
        ranks = from_all_ranks(self.trainer, self.tasks.faults.odds)
        clean, faulty = (sorted(value for rank in ranks for value in rank[side]) for side in ("clean", "faulty"))
        if clean and faulty:
            self.model.critic.calibration = fit_calibration(clean, faulty)
        else:
            warnings.warn("too few stories are held out to calibrate the critic's probabilities", stacklevel=2)
