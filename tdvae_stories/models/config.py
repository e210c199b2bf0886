"""The settings of a whole stack. Each layer's own settings are defined beside that layer."""

from collections.abc import Collection
from dataclasses import dataclass, field, fields
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from tdvae_stories.lm.backbone import BackboneConfig
from tdvae_stories.models.calibration import Calibration
from tdvae_stories.models.critic.head import CriticConfig
from tdvae_stories.models.encoders.base import EncoderConfig
from tdvae_stories.models.kinds import ENCODERS, PLANNERS, class_of
from tdvae_stories.models.memory import MemoryConfig
from tdvae_stories.models.planners.base import PlannerConfig
from tdvae_stories.storage.settings import Settings

PARTS = ("backbone", "encoder", "planner", "memory")
"""The layers that train together, from the bottom up. The critic trains alone, afterwards."""
PERCENTILES = (5.0, 25.0, 50.0, 75.0, 90.0, 97.0, 99.0, 99.8)


@dataclass
class CriticMisfit(Settings):
    """The weights of a sentence's misfit where there is a critic. The defaults were chosen for the bundled one."""

    faults: float = 0.25
    """The weight of the log-odds of any fault."""
    incoherence: float = 0.25
    """The weight of the log-odds that the sentence does not follow."""
    planner: float = 0.375
    """The weight of the planner's own misfit."""
    disorder: float = 1.0
    """The weight of the softplus of the log-odds that the sentence stands in the wrong place."""
    planner_excess: float = 0.5
    """The weight of the planner's misfit above 2, which is a strong sign of a wrong place."""
    surprise: float = 0.375
    """The weight of the language model's mean loss."""
    long_surprise: float = 0.1
    """The weight of that loss times the square root of the sentence's length."""


@dataclass
class ScoringConfig(Settings):
    """How the evidence is added up into misfit: see docs/how-it-works.md."""

    incoming_weight: NonNegativeFloat = 0.5
    """The weight of the evidence that a sentence follows those before it."""
    dead_end_weight: NonNegativeFloat = 0.5
    """The weight of the evidence that nothing nearby follows the sentence."""
    bridge_weight: NonNegativeFloat = 0.8
    """The weight of the evidence that the story runs on across the sentence."""
    regret_weight: NonNegativeFloat = 0.5
    """The weight of what exchanging the sentence with another would gain."""
    percentiles: Annotated[list[float], Field(min_length=8, max_length=8)] | None = None
    """The misfit at eight percentiles in ordinary stories. `tdvae-stories calibrate` measures them."""
    calibration: Calibration = field(default_factory=lambda: Calibration(0.514, -3.84, 0.236, 1.561))
    """The calibration of findings without a critic. Until `calibrate` fits it, it is that of `tdvae-small`."""
    critic_misfit: CriticMisfit = field(default_factory=CriticMisfit)
    exact_checks: bool = True
    """Also look through the whole text for passages that repeat, and for names that drift."""


@dataclass
class Stage(Settings):
    """One training run of a model."""

    parts: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    """The run's seed, optimiser and batch sizes."""
    corpora: list[str] = field(default_factory=list)
    """The names of its files, without their folders."""
    steps: NonNegativeInt = 0
    figures: dict[str, float] = field(default_factory=dict)
    """Those of its latest validation."""


@dataclass
class Provenance(Settings):
    """What a model records of its training. Training fills it in."""

    split_seed: NonNegativeInt = 0
    """The `data.split_seed` that it was trained with, which says which stories it has not seen."""
    stages: list[Stage] = field(default_factory=list)
    untrained: dict[str, str] = field(default_factory=dict)
    """The parts that no run has trained, each with a hash that tells whether its weights are still the initial ones."""


@dataclass
class ModelConfig(Settings):
    backbone: BackboneConfig = field(default_factory=BackboneConfig)
    encoder: EncoderConfig = field(default_factory=EncoderConfig)
    planner: PlannerConfig = field(default_factory=PlannerConfig)
    memory: MemoryConfig = field(default_factory=MemoryConfig)
    scoring: ScoringConfig = field(default_factory=ScoringConfig)
    critic: CriticConfig = field(default_factory=CriticConfig)
    provenance: Provenance = field(default_factory=Provenance)

    def model_sections(self) -> "ModelConfig":
        """Return only the sections that describe the model, where this is a larger config."""
        return ModelConfig(**{section.name: getattr(self, section.name) for section in fields(ModelConfig)})

    @property
    def outside_classes(self) -> set[str]:
        """The `module:Class` names that these settings would import."""
        return {kind for kind in (self.encoder.kind, self.planner.kind) if ":" in kind}

    def check_trusted(self, trusted: bool | Collection[str]) -> None:
        """Refuse to import classes from outside the package, unless all or those very ones are `trusted`."""
        if trusted is not True and (strangers := self.outside_classes - set(trusted or ())):
            raise ValueError(
                f"it would import {min(strangers)}; allow that with trust_planner_code=True or --trust-planner-code, "
                "or in training by naming that class in your own settings"
            )

    def check(self) -> None:
        if ":" not in self.encoder.kind:
            class_of("encoder.kind", self.encoder.kind, ENCODERS, object)
        if ":" not in self.planner.kind:
            class_of("planner.kind", self.planner.kind, PLANNERS, object)
        if self.backbone.hints and self.backbone.tuning == "frozen":
            raise ValueError("backbone.hints are learnt by fine-tuning, so they need backbone.tuning=lora or full")
        if self.backbone.keyword_hints and not self.backbone.hints:
            raise ValueError("backbone.keyword_hints needs backbone.hints=true")
        if self.backbone.trains_packed and self.backbone.tuning == "full":
            raise ValueError("backbone.trains_packed is for frozen layers, so it needs backbone.tuning=lora or frozen")
        if self.planner.gap_weight and not self.planner.summary_width:
            raise ValueError("planner.gap_weight needs planner.summary_width")
        if self.encoder.skips_states and not self.encoder.reads_embeddings:
            raise ValueError("encoder.skips_states leaves nothing to read without encoder.reads_embeddings")
        if self.encoder.width % self.encoder.heads:
            raise ValueError("encoder.width should be a multiple of encoder.heads")
        if self.planner.kind == "transformer" and self.planner.width % self.planner.heads:
            raise ValueError("planner.width should be a multiple of planner.heads")
