"""Where Quick-Thoughts gets its token states from: the stack's own language model, or any Hugging Face encoder."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from tdvae_stories.lm.backbone import Backbone
from tdvae_stories.lm.inference_copy import InferenceCopy
from tdvae_stories.lm.ragged import Tokens, encoder_inputs, length_groups
from tdvae_stories.lm.tokens import clip
from tdvae_stories.models.encoders.base import EncoderConfig


class BackboneStates(nn.Module):
    """The backbone as a source of states. It is not a child module, since the stack moves, trains and stores it."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self._backbone = [backbone]  # in a list, or torch would take it for a child
        self.width: int = backbone.lm.config.hidden_size

    def forward(self, sentences: Sequence[str]) -> list[Tensor]:
        return self._backbone[0].states(sentences, self._backbone[0].config.layer)

    def embeddings(self, sentences: Sequence[str]) -> list[Tensor]:
        return self._backbone[0].states(sentences, 0)


class PretrainedStates(nn.Module):
    """A frozen encoder such as RoBERTa, cut off after `source_layer`. It takes the backbone's limit and precision."""

    def __init__(self, config: EncoderConfig, backbone: Backbone) -> None:
        super().__init__()
        assert config.source is not None
        name = config.source
        revision = config.source_revision
        self._settings = backbone.config
        layers = backbone.hub.load_architecture(name, revision).num_hidden_layers
        if (kept := layers if config.source_layer is None else config.source_layer) > layers:
            raise ValueError(f"encoder.source_layer is {kept}, but {name} has {layers} layers")
        self.model = backbone.hub.load_model(name, "AutoModel", revision, num_hidden_layers=kept).requires_grad_(False)
        self._tokenizer = backbone.hub.load_tokenizer(name, revision)
        self._copy = InferenceCopy()
        self.width: int = self.model.config.hidden_size
        config.source_revision = revision or backbone.hub.revision_of(name)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    @torch.no_grad()
    def forward(self, sentences: Sequence[str]) -> list[Tensor]:
        precision = self._settings.precision
        device = self.model.device
        model = self.model if precision == "float32" else self._copy.of(self.model, precision)
        clipped = self._tokens(sentences)
        states: dict[int, Tensor] = {}
        for group in length_groups([len(tokens) for tokens in clipped], device):
            hidden = model(**encoder_inputs([clipped[index] for index in group], device)).last_hidden_state
            states.update((index, row[: len(clipped[index])]) for index, row in zip(group, hidden, strict=True))
        return [states[index] for index in range(len(clipped))]

    @torch.no_grad()
    def embeddings(self, sentences: Sequence[str]) -> list[Tensor]:
        table = self.model.get_input_embeddings().weight
        return [table[tokens] for tokens in self._tokens(sentences)]

    def _tokens(self, sentences: Sequence[str]) -> list[Tokens]:
        encoded = self._tokenizer(list(sentences), split_special_tokens=True, verbose=False)["input_ids"]
        return [clip(tokens, self._settings.sentence_tokens) for tokens in encoded]
