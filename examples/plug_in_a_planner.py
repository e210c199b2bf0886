"""Train and use a planner of your own, without touching the package."""

from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from torch import Tensor, nn

from tdvae_stories import StoryDataModule, StoryModule, load_config
from tdvae_stories.models import Planner, PlannerConfig


class GRUPlanner(Planner):
    def __init__(self, config: PlannerConfig, vector_width: int) -> None:
        super().__init__(config, vector_width)
        self.gru = nn.GRU(vector_width, config.width, batch_first=True)
        self.head = nn.Linear(config.width, vector_width)

    def observe(self, vectors: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        return self.gru(vectors, state)

    def predict(self, beliefs: Tensor) -> Tensor:
        return self.head(beliefs).unsqueeze(-2)

    def loss(self, vectors: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        errors = (self.head(self.observe(vectors)[0][:, :-1]) - vectors[:, 1:]).square().mean(-1)
        return {"squared_error": sum(row[: length - 1].mean() for row, length in zip(errors, lengths, strict=True))}


story = Path(__file__).with_name("lighthouse.txt")
config = load_config(
    overrides=["training.start_from=tdvae", "training.parts=[planner]", "planner.kind=__main__:GRUPlanner"]
)
module = StoryModule(config)
pl.Trainer(max_epochs=3, logger=False, enable_checkpointing=False).fit(
    module, datamodule=StoryDataModule(config, [story])
)
print(module.model.score(story.read_text(encoding="utf-8")).coherence)
