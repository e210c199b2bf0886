"""The stack, which puts the layers together in one model."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import torch
from more_itertools import chunked
from torch import Tensor

from tdvae_stories.lm.backbone import Backbone, WholeModel
from tdvae_stories.lm.precision import checked_finite
from tdvae_stories.models import stack_folder
from tdvae_stories.models.config import ModelConfig
from tdvae_stories.models.critic.head import Critic
from tdvae_stories.models.encoders.base import Encoder
from tdvae_stories.models.kinds import ENCODERS, PLANNERS, class_of
from tdvae_stories.models.memory import Memory
from tdvae_stories.models.planners.base import Planner
from tdvae_stories.storage.hub import HUB, Hub, relocated
from tdvae_stories.storage.pretrained import Pretrained

_SENTENCES_AT_ONCE = 512


class Stack(Pretrained):
    """A language model, a sentence encoder, a planner and, if they are enabled, a memory and a critic.

    Args:
        config: The settings of all the layers.
        hub: Where to get the base models from.
        whole: A fully tuned language model's description, to build it without its base.
    """

    def __init__(self, config: ModelConfig, hub: Hub = HUB, whole: WholeModel | None = None) -> None:
        super().__init__()
        self.config = config = deepcopy(config.model_sections())  # the layers note their base models' revisions in it
        self.backbone = Backbone(config.backbone, hub, whole)
        encoder = class_of("encoder.kind", config.encoder.kind, ENCODERS, Encoder)
        self.encoder: Encoder = encoder.in_stack(config.encoder, self.backbone)
        width = self.encoder.vector_width
        self.planner: Planner = class_of("planner.kind", config.planner.kind, PLANNERS, Planner)(config.planner, width)
        self.memory = Memory(config.memory, width, self.backbone.architecture) if config.memory.enabled else None
        self.critic = (
            Critic(config.critic, self.backbone.architecture, self.planner.max_jump) if config.critic.enabled else None
        )

    @classmethod
    def load(
        cls,
        source: str | Path,
        trusted: bool | Collection[str],
        revision: str | None = None,
        hub: Hub = HUB,
        base_model: str | Path | None = None,
    ) -> Self:
        """Open a model folder. `trusted` is whether it may import classes of its own, or the names of those it may."""
        with stack_folder.opened(source, revision, hub) as (config, whole, weights):
            config.check_trusted(trusted)
            config.backbone = relocated(config.backbone, base_model)
            model = cls(config, hub, whole)
            model.load_stored_weights(weights)
        return model.eval()

    def save_pretrained(self, folder: str | Path, *, half: bool = False) -> None:
        stack_folder.save(Path(folder).expanduser(), self.config, self.whole_model(), self.stored_weights(), half)

    def whole_model(self) -> WholeModel | None:
        """Describe the language model if it is fully tuned, and so must be stored whole."""
        return self.backbone.described() if self.config.backbone.tuning == "full" else None

    def stored_weights(self) -> dict[str, Tensor]:
        weights: dict[str, Tensor] = {}
        for part, layer in self.named_children():
            stored = layer.stored_weights() if isinstance(layer, Backbone | Encoder) else layer.state_dict()
            weights |= {f"{part}.{name}": weight for name, weight in stored.items()}
        return weights

    @property
    def device(self) -> torch.device:
        return self.backbone.placement.device

    def embed(self, sentences: Sequence[str]) -> Tensor:
        """Return the standardised vectors [N, E] of normalised sentences: the space in which the planner predicts."""
        vectors = [self.encoder(some).to(self.device) for some in chunked(sentences, _SENTENCES_AT_ONCE)]
        raw = torch.cat([torch.empty(0, self.encoder.vector_width, device=self.device), *vectors])
        return checked_finite(self.encoder.standardise(raw)).to(self.backbone.placement)

    @property
    def reads_tuned_states(self) -> bool:
        """Whether fine-tuning the language model changes the sentence vectors."""
        backbone = self.config.backbone
        if backbone.tuning == "frozen" or not self.encoder.reads_backbone:
            return False
        return backbone.tuning == "full" or backbone.layer is None or backbone.layer > backbone.lora_skips

    def fingerprint(self, parts: Sequence[str] = ()) -> str:
        """Hash the settings and weights of `parts`, or of the whole model, to name what is computed from them."""
        parts = parts or list(vars(self.config))
        weights = (tensor for name, tensor in self.stored_weights().items() if name.partition(".")[0] in parts)
        return self._digest([getattr(self.config, part) for part in parts], weights)

    def states_fingerprint(self) -> str:
        """Hash all that the encoder's frozen states depend on. LoRA above them, for one, is no part of it."""
        backbone = self.config.backbone
        base = [backbone.name, backbone.revision, backbone.layer] if self.encoder.reads_backbone else None
        tuned = self.fingerprint(["backbone"]) if self.reads_tuned_states else None
        return self._digest([backbone.sentence_tokens, self.encoder.frozen_states_key(), base, tuned])

    def vectors_fingerprint(self) -> str:
        """Hash all that `embed` depends on."""
        return self._digest([self.states_fingerprint(), self.fingerprint(["encoder"])])

    def _digest(self, settings: Any, weights: Iterable[Tensor] = ()) -> str:
        digest = hashlib.sha256(repr([self.backbone.precision, self.backbone.placement.dtype, settings]).encode())
        for tensor in weights:
            digest.update(tensor.detach().float().cpu().numpy().tobytes())
        return digest.hexdigest()
