"""The text of a stack's model card: what it is, what it was trained on, and how it did."""

from collections.abc import Mapping
from typing import Any

from tdvae_stories.models.config import ModelConfig, Stage
from tdvae_stories.storage.hub import portable_name
from tdvae_stories.storage.model_card import card_header, without_folders


def describe(config: ModelConfig) -> str:
    base = portable_name(config.backbone.name)
    is_elsewhere = config.backbone.tuning != "full" and without_folders(base) != base
    base_argument = f', base_model="path/to/{without_folders(base)}"' if is_elsewhere else ""
    stages = "".join(_stage(number, stage) for number, stage in enumerate(config.provenance.stages, 1))
    return f"""{card_header(base)}
# A story planner

A `{config.planner.kind}` planner over `{config.encoder.kind}` sentence vectors, with `{without_folders(base)}` \
({config.backbone.tuning}) as its writer. `config.json` has the settings of every layer.

    from tdvae_stories import StoryModel
    model = StoryModel.from_pretrained("path/to/this/folder"{base_argument})
{stages}"""


def _stage(number: int, stage: Stage) -> str:
    figures = {name: f"{value:.4g}" for name, value in stage.figures.items()}
    return f"""
## Training, stage {number}: {", ".join(stage.parts)}

- Data: {", ".join(stage.corpora) or "not recorded"}
- Steps: {stage.steps:,}
- Settings: {_listed(stage.settings)}
- On held-out stories: {_listed(figures) or "not measured"}
"""


def _listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"`{name}` {value}" for name, value in values.items() if value is not None)
