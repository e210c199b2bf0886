"""Classify which of two events starts first, from their triggers' hidden states, as ECONET does."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Protocol

import torch
from more_itertools import chunked, flatten, split_into
from pydantic import PositiveInt
from torch import Tensor, nn

from tdvae_stories.lm.lora import add_lora, set_dropout
from tdvae_stories.lm.precision import inference
from tdvae_stories.lm.ragged import encoder_inputs, length_groups
from tdvae_stories.storage.hub import HUB, Hub
from tdvae_stories.storage.model_folder import FolderFormat
from tdvae_stories.storage.settings import Dropout, Settings
from tdvae_stories.storage.versions import ADAPTED_MODEL
from tdvae_stories.storylines.adapted import AdaptedModel
from tdvae_stories.storylines.temporal.events import Extractor, extract_events
from tdvae_stories.storylines.temporal.storyline import Event, Storyline
from tdvae_stories.text.sentences import Text, as_sentences
from tdvae_stories.text.time_order import LABELS

_WINDOW = 512
_REACH = 120  # characters of a sentence on each side of its trigger
_PASSAGES_AT_ONCE = 2048


@dataclass
class LabellerConfig(Settings):
    name: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The encoder to fine-tune, such as BERT or RoBERTa: a Hub id or a folder."""
    lora_rank: PositiveInt = 32
    """The rank of the LoRA adapters."""
    dropout: Dropout = 0.0
    """The dropout rate during training."""
    revision: str | None = None
    """The base model's commit, or a hash of its folder. It is filled in at the first load, and checked from then on."""


@dataclass(frozen=True)
class Passage:
    text: str
    pairs: list[tuple[int, int]]
    """The character offsets of each pair's two triggers."""


class Labeller(Protocol):
    def label(self, passages: Sequence[Passage]) -> list[str]:
        """Return one label for each pair of each passage."""


class TemporalLabeller(AdaptedModel):
    """A classifier that finds the time order of a story's events."""

    _format = FolderFormat("tdvae_stories.labeller", ADAPTED_MODEL, "a temporal labeller", ["labeller"])
    _schema = LabellerConfig

    def __init__(self, config: LabellerConfig, hub: Hub = HUB) -> None:
        super().__init__(config, hub)
        self.encoder = hub.load_model(config.name, "AutoModel", config.revision)
        self.tokenizer = hub.load_tokenizer(config.name, config.revision)
        self.encoder.pooler = None
        set_dropout(self.encoder, config.dropout)
        add_lora(self.encoder, config.lora_rank, self.encoder)
        width = self.encoder.config.hidden_size
        self.head = nn.Sequential(nn.Linear(4 * width, width // 2), nn.Tanh(), nn.Linear(width // 2, len(LABELS)))

    def storyline(
        self, text: Text, *, extractor: Extractor = extract_events, voters: Sequence["TemporalLabeller"] = ()
    ) -> Storyline:
        """Return a story's events and their order. A label is "vague" where any of `voters` disagrees with it."""
        if not (sentences := as_sentences(text)):
            raise ValueError("the text is empty: it holds no sentence")
        return find_storylines([sentences], Vote([self, *voters]), extractor)[0]

    def label(self, passages: Sequence[Passage]) -> list[str]:
        with inference(self):
            chunks = chunked(passages, _PASSAGES_AT_ONCE)
            return [LABELS[index] for chunk in chunks for index in self(chunk).argmax(-1).tolist()]

    def forward(self, passages: Sequence[Passage]) -> Tensor:
        """Return the logits [pairs, labels]. Each passage is encoded once, however many pairs it has."""
        encodings = self.tokenizer([passage.text for passage in passages], truncation=True, max_length=_WINDOW)
        tokens = encodings["input_ids"]
        triggers = {}
        for group in length_groups([len(row) for row in tokens], self.device):
            states = self.encoder(**encoder_inputs([tokens[index] for index in group], self.device)).last_hidden_state
            for index, row in zip(group, states, strict=True):
                places = [[encodings.char_to_token(index, at) or 0 for at in pair] for pair in passages[index].pairs]
                triggers[index] = row[torch.tensor(places, device=self.device)]
        first, second = torch.cat([triggers[index] for index in range(len(passages))]).unbind(1)
        return self.head(torch.cat([first, second, first - second, first * second], -1))

    def _is_stored(self, name: str) -> bool:
        return ".lora_" in name or name.startswith("head.")


@dataclass(frozen=True)
class Vote:
    """An ensemble of labellers, which answers "vague" wherever they disagree."""

    voters: Sequence[Labeller]

    def label(self, passages: Sequence[Passage]) -> list[str]:
        votes = zip(*(voter.label(passages) for voter in self.voters), strict=True)
        return [labels[0] if len(set(labels)) == 1 else "vague" for labels in votes]


def find_storylines(
    stories: Sequence[list[str]], labeller: Labeller, extractor: Extractor = extract_events
) -> list[Storyline]:
    sentences = list(flatten(stories))
    if len(found := extractor(sentences)) != len(sentences):
        raise ValueError(f"the extractor gave {len(found)} events for {len(sentences)} sentences")
    events = list(split_into(found, map(len, stories)))
    passages = [passage for pair in zip(stories, events, strict=True) for passage in neighbours(*pair)]
    labels = iter(labeller.label(passages))
    return [Storyline(story, list(islice(labels, len(story) - 1))) for story in events]


def neighbours(sentences: Sequence[str], events: Sequence[Event]) -> list[Passage]:
    """Return a passage for each pair of adjacent sentences, with each sentence clipped around its trigger."""
    clips = []
    for sentence, event in zip(sentences, events, strict=True):
        at = max(0, sentence.find(event.trigger)) if event.start is None else event.start
        clips.append((sentence[max(0, at - _REACH) : at + _REACH], min(at, _REACH)))
    return [Passage(f"{one} {other}", [(at, len(one) + 1 + later)]) for (one, at), (other, later) in pairwise(clips)]
