"""The layers, put together."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from tdvae_stories.models.adapters import PartlyStored
from tdvae_stories.models.backbone import Backbone, BackboneConfig
from tdvae_stories.models.causal_lm import tokenise
from tdvae_stories.models.memory import Memory, MemoryConfig
from tdvae_stories.models.planner import PlannerConfig
from tdvae_stories.models.planner_kinds import build_planner
from tdvae_stories.models.ragged import Tokens
from tdvae_stories.models.sentence_encoder import EncoderConfig, SentenceEncoder

PARTS = ("backbone", "encoder", "planner", "memory")
_SENTENCES_AT_ONCE = 512


@dataclass
class ModelConfig:
    backbone: BackboneConfig = field(default_factory=BackboneConfig)
    encoder: EncoderConfig = field(default_factory=EncoderConfig)
    planner: PlannerConfig = field(default_factory=PlannerConfig)
    memory: MemoryConfig = field(default_factory=MemoryConfig)


class Stack(PartlyStored):
    def __init__(self, config: ModelConfig, backbone: Backbone | None = None) -> None:
        super().__init__()
        self.config = ModelConfig(config.backbone, config.encoder, config.planner, config.memory)
        self.backbone = backbone or Backbone(config.backbone)
        self.encoder = SentenceEncoder(config.encoder, self.backbone.width)
        self.planner = build_planner(config.planner, self.encoder.vector_width)
        self.memory = Memory(config.memory, self.encoder.vector_width, self.backbone) if config.memory.enabled else None

    @property
    def device(self) -> torch.device:
        return self.encoder.standardise.moments.device

    def embed(self, sentences: Sequence[str]) -> Tensor:
        """`vectors`, for sentences that are already normalised."""
        return self.vectors(tokenise(self.backbone.tokenizer, sentences))

    def vectors(self, sentences: Sequence[Tokens]) -> Tensor:
        """[N, E], standardised: the one space in which predictions and sentences are compared."""
        chunks = (
            sentences[start : start + _SENTENCES_AT_ONCE] for start in range(0, len(sentences), _SENTENCES_AT_ONCE)
        )
        vectors = [self.encoder(self.backbone.states(chunk)) for chunk in chunks]
        empty = torch.empty(0, self.encoder.vector_width, device=self.device)
        return self.encoder.standardise(torch.cat([empty, *vectors]))

    def fingerprint(self, parts: Sequence[str] = PARTS) -> str:
        """A hash of the settings and weights of `parts`, to name what is computed from them."""
        digest = hashlib.sha256(repr([getattr(self.config, part) for part in parts]).encode())
        # A frozen GPT-2 is known by its name, and by one small tensor in case a folder has been given new weights.
        weights = self.own_weights() | {"backbone.positions": self.backbone.lm.transformer.wpe.weight}
        for name, tensor in weights.items():
            if name.partition(".")[0] in parts:
                digest.update(tensor.detach().float().cpu().numpy().tobytes())
        return digest.hexdigest()

    def own_weights(self) -> dict[str, Tensor]:
        """What has to be stored: not a frozen GPT-2, which is known by name, nor the output layer that it ties."""
        tuning = self.config.backbone.tuning

        def is_own(name: str) -> bool:
            if not name.startswith("backbone."):
                return True
            return ".lora_" in name if tuning == "lora" else tuning == "full" and ".lm_head." not in name

        return {name: tensor for name, tensor in self.state_dict().items() if is_own(name)}
