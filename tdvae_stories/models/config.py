"""The settings of a whole stack. Each layer's own stand beside that layer."""

import math
from dataclasses import dataclass, field, fields
from typing import Self

from tdvae_stories.models.backbone import BackboneConfig
from tdvae_stories.models.calibration import Calibration
from tdvae_stories.models.critic.head import CriticConfig
from tdvae_stories.models.encoders.base import EncoderConfig
from tdvae_stories.models.kinds import BUILT_IN
from tdvae_stories.models.memory import MemoryConfig
from tdvae_stories.models.planners.base import PlannerConfig
from tdvae_stories.models.precision import PRECISIONS
from tdvae_stories.storage.settings import check_values

PARTS = ("backbone", "encoder", "planner", "memory")
"""The layers that train together, from the bottom up. The critic trains alone, afterwards."""

PERCENTILES = (5.0, 25.0, 50.0, 75.0, 90.0, 97.0, 99.0, 99.8)

_CHOICES = {"backbone.tuning": ("frozen", "full", "lora"), "backbone.precision": PRECISIONS}
_LEAST = dict.fromkeys(["backbone.layer", "backbone.lora_skips", "encoder.source_layer", "memory.predicted_share"], 0.0)
_LEAST |= {"backbone.sentence_tokens": 8, "scoring.calibration.threshold": 0.0}
_LEAST |= {
    f"scoring.{name}": -math.inf
    for name in ("percentiles", "calibration.slope", "calibration.intercept", "calibration.upper_quartile")
}


@dataclass
class ScoringConfig:
    """How the planner's evidence is added up into misfit: see docs/how-it-works.md."""

    incoming_weight: float = 0.5
    dead_end_weight: float = 0.5
    bridge_weight: float = 0.8
    regret_weight: float = 0.5
    percentiles: list[float] | None = None
    """The misfit at each of `PERCENTILES` in ordinary stories. `tdvae-stories calibrate` measures them."""
    calibration: Calibration = field(default_factory=lambda: Calibration(0.514, -3.84, 0.236, 1.561))
    """For findings without a critic. Until `calibrate` fits it, it is that of `tdvae-small`."""


@dataclass
class Provenance:
    """What a model records of its training. Training fills it in."""

    split_seed: int = 0
    """The `data.split_seed` that it was trained with, which says which stories it has not seen."""


@dataclass
class ModelConfig:
    backbone: BackboneConfig = field(default_factory=BackboneConfig)
    encoder: EncoderConfig = field(default_factory=EncoderConfig)
    planner: PlannerConfig = field(default_factory=PlannerConfig)
    memory: MemoryConfig = field(default_factory=MemoryConfig)
    scoring: ScoringConfig = field(default_factory=ScoringConfig, kw_only=True)
    critic: CriticConfig = field(default_factory=CriticConfig, kw_only=True)
    provenance: Provenance = field(default_factory=Provenance, kw_only=True)

    @classmethod
    def of(cls, config: "ModelConfig") -> Self:
        """The model's sections of a larger config."""
        return cls(**{section.name: getattr(config, section.name) for section in fields(cls)})

    @property
    def outside_classes(self) -> set[str]:
        """The `module:Class` names that building this model would import."""
        return {kind for part, kinds in BUILT_IN.items() if (kind := getattr(self, part).kind) not in kinds}

    def check(self) -> None:
        check_values(ModelConfig.of(self), _CHOICES, _LEAST)
        for part, kinds in BUILT_IN.items():
            if (kind := getattr(self, part).kind) not in kinds and ":" not in kind:
                raise ValueError(f"{part}.kind should be {', '.join(kinds)} or module:Class, not {kind!r}")
        if self.backbone.hints and self.backbone.tuning == "frozen":
            raise ValueError("backbone.hints are learnt by fine-tuning, so they need backbone.tuning=lora or full")
        if self.encoder.skips_states and not self.encoder.reads_embeddings:
            raise ValueError("encoder.skips_states leaves nothing to read without encoder.reads_embeddings")
        if self.encoder.width % self.encoder.heads:
            raise ValueError("encoder.width should be a multiple of encoder.heads")
        if self.planner.kind == "transformer" and self.planner.width % self.planner.heads:
            raise ValueError("planner.width should be a multiple of planner.heads")
        if self.scoring.percentiles and len(self.scoring.percentiles) != len(PERCENTILES):
            raise ValueError(f"scoring.percentiles should hold one misfit for each of {PERCENTILES}")
