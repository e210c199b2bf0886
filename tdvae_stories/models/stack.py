"""The layers, put together."""

import hashlib
from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from tdvae_stories.models.adapters import PartlyStored
from tdvae_stories.models.backbone import Backbone
from tdvae_stories.models.config import PARTS, ModelConfig
from tdvae_stories.models.critic.head import Critic
from tdvae_stories.models.encoders.base import Encoder
from tdvae_stories.models.encoders.quick_thoughts import QuickThoughts
from tdvae_stories.models.kinds import class_of
from tdvae_stories.models.memory import Memory
from tdvae_stories.models.planners.base import Planner
from tdvae_stories.models.precision import checked_finite

_SENTENCES_AT_ONCE = 512


class Stack(PartlyStored):
    """GPT-2, a sentence encoder, a planner and, if enabled, a memory and a critic.

    `backbone` is one that is already loaded.
    """

    def __init__(self, config: ModelConfig, backbone: Backbone | None = None) -> None:
        super().__init__()
        self.config = config = deepcopy(ModelConfig.of(config))  # the layers note their base models' revisions in it
        self.backbone = backbone or Backbone(config.backbone)
        config.backbone = self.backbone.config
        encoder = class_of("encoder", config.encoder.kind, Encoder)
        arguments = (config.encoder, self.backbone) if issubclass(encoder, QuickThoughts) else (config.encoder,)
        self.encoder: Encoder = encoder(*arguments)
        width = self.encoder.vector_width
        self.planner: Planner = class_of("planner", config.planner.kind, Planner)(config.planner, width)
        self.memory = Memory(config.memory, width, self.backbone.architecture) if config.memory.enabled else None
        self.critic = None
        if config.critic.enabled:
            self.critic = Critic(config.critic, self.backbone.architecture, self.planner.max_jump)

    @property
    def device(self) -> torch.device:
        return self.backbone.placement.device

    def embed(self, sentences: Sequence[str]) -> Tensor:
        """The standardised vectors [N, E] of normalised sentences: the space in which the planner predicts."""
        starts = range(0, len(sentences), _SENTENCES_AT_ONCE)
        vectors = [self.encoder(sentences[start : start + _SENTENCES_AT_ONCE]).to(self.device) for start in starts]
        raw = torch.cat([torch.empty(0, self.encoder.vector_width, device=self.device), *vectors])
        return checked_finite(self.encoder.standardise(raw)).to(self.backbone.placement.dtype)

    def stored_weights(self) -> dict[str, Tensor]:
        """All but those of a frozen base model, and the output layer that a fully tuned GPT-2 ties to its input."""
        tuning, has_source = self.config.backbone.tuning, isinstance(self.encoder, QuickThoughts)

        def is_stored(name: str) -> bool:
            if not name.startswith("backbone."):
                return not (has_source and name.startswith("encoder.source."))
            return ".lora_" in name if tuning == "lora" else tuning == "full" and ".lm_head." not in name

        return {name: tensor for name, tensor in self.state_dict().items() if is_stored(name)}

    def fingerprint(self, parts: Sequence[str] = PARTS) -> str:
        """A hash of the settings and weights of `parts`, to name what is computed from them."""
        weights = (tensor for name, tensor in self.stored_weights().items() if name.partition(".")[0] in parts)
        return _digest([self._number_types, *(getattr(self.config, part) for part in parts)], weights)

    def states_fingerprint(self) -> str:
        """A hash of all that Quick-Thoughts' token states depend on. LoRA above them, for one, is no part of it."""
        backbone, encoder = self.config.backbone, self.config.encoder
        common = [self._number_types, backbone.sentence_tokens]
        if encoder.source:
            return _digest([*common, encoder.source, encoder.source_revision, encoder.source_layer], [])
        tuned = self.fingerprint(["backbone"]) if self.reads_tuned_states else None
        return _digest([*common, backbone.name, backbone.revision, backbone.layer, tuned], [])

    def vectors_fingerprint(self) -> str:
        """A hash of all that `embed` depends on."""
        states = self.states_fingerprint() if isinstance(self.encoder, QuickThoughts) else None
        return _digest([states, self.fingerprint(["encoder"])], [])

    @property
    def _number_types(self) -> tuple[str, torch.dtype]:
        return self.backbone.precision, self.backbone.placement.dtype

    @property
    def reads_tuned_states(self) -> bool:
        """Whether fine-tuning GPT-2 changes the sentence vectors."""
        backbone = self.config.backbone
        if backbone.tuning == "frozen" or self.config.encoder.source or not isinstance(self.encoder, QuickThoughts):
            return False
        return backbone.tuning == "full" or backbone.layer is None or backbone.layer > backbone.lora_skips


def _digest(settings: Any, weights: Iterable[Tensor]) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for tensor in weights:
        digest.update(tensor.detach().float().cpu().numpy().tobytes())
    return digest.hexdigest()
