"""Tokenise storylines and stories for BART, as pieces of text that each end with a separator.

The markers reuse tokens that BART already has, so adapters need no new embeddings. They are words without a leading
space, which are rare in text. Where text does contain one, it is replaced by the same word with its space.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from more_itertools import split_at

from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.lm.tokens import tokenise
from tdvae_stories.storage.hub import Tokenizer
from tdvae_stories.storylines.temporal.storyline import Event, Storyline

MARKERS = {"before": "Then", "after": "Earlier", "vague": "Meanwhile", "eoe": "|"}
_BETWEEN_FIELDS = " ;"


@dataclass(frozen=True)
class Request:
    text: str
    """The opening sentence, or a writing prompt."""
    order: list[str]
    is_prompt: bool = False


class StorylineTokenizer:
    """A wrapper around BART's tokenizer that encodes and decodes storylines and stories with their markers."""

    def __init__(self, tokenizer: Tokenizer, with_markers: bool) -> None:
        self._tokenizer = tokenizer
        self._with_markers = with_markers
        self._markers = {name: self._token(text) for name, text in MARKERS.items()}
        self.between_fields = self._token(_BETWEEN_FIELDS)
        self._stand_ins = {self._token(text): self._token(f" {text}") for text in MARKERS.values()}
        self._stand_ins[self.between_fields] = self._token(_BETWEEN_FIELDS.strip())
        self.separators = frozenset(self._stand_ins)

    def text(self, texts: Sequence[str]) -> list[Tokens]:
        """Tokenise each text, replacing any separator in it with an ordinary token that reads the same."""
        pieces = zip(texts, tokenise(self._tokenizer, texts), strict=True)
        return [[self._stand_ins.get(token, token) for token in tokens] if text else [] for text, tokens in pieces]

    def markers(self, order: Sequence[str]) -> Tokens:
        """Return the marker token that ends each event, or each sentence."""
        return [self._markers[label if self._with_markers else "eoe"] for label in [*order, "eoe"]]

    def field_ends(self, order: Sequence[str]) -> Tokens:
        return [end for marker in self.markers(order) for end in (self.between_fields, self.between_fields, marker)]

    def masked(self, order: Sequence[str]) -> Tokens:
        """Return a storyline in which every field is a mask token, so that only the time order shows."""
        return [token for end in self.field_ends(order) for token in (self._tokenizer.mask_token_id, end)]

    def storyline(self, storyline: Storyline) -> Tokens:
        fields = [field for event in storyline.events for field in event.fields]
        return _joined(self.text(fields), self.field_ends(storyline.order))

    def story(self, sentences: Sequence[str], order: Sequence[str]) -> Tokens:
        return _joined(self.text(sentences), self.markers(order))

    def given(self, request: Request) -> Tokens:
        """Return the forced prefix of a story: its opening and the first marker, or nothing after a prompt."""
        return [] if request.is_prompt else [*self.text([request.text])[0], self.markers(request.order)[0]]

    def source(self, request: Request, plan: Tokens) -> Tokens:
        """Return the encoder input of either BART. `plan` is a storyline, masked for the storyline model."""
        (text,) = self.text([f"Prompt: {request.text}" if request.is_prompt else request.text])
        return [self._tokenizer.bos_token_id, *text, self._markers["eoe"], *plan, self._tokenizer.eos_token_id]

    def pieces(self, tokens: Tokens) -> list[str]:
        """Decode the text before each separator."""
        *pieces, _ = split_at(tokens, lambda token: token in self.separators)
        return [" ".join(self._tokenizer.decode(piece).split()) for piece in pieces]

    def starts_word(self, token: int) -> bool:
        return self._tokenizer.decode([token]).startswith(" ")

    def read_storyline(self, tokens: Tokens, order: list[str]) -> Storyline:
        fields = self.pieces(tokens)
        return Storyline(list(map(Event, fields[::3], fields[1::3], fields[2::3])), order)

    def _token(self, text: str) -> int:
        if len(tokens := self._tokenizer(text, add_special_tokens=False)["input_ids"]) != 1:
            raise ValueError(f"model.name should be a BART, whose vocabulary has {text!r} as one token")
        return tokens[0]


def _joined(pieces: list[Tokens], ends: Tokens) -> Tokens:
    return list(chain.from_iterable([*piece, end] for piece, end in zip(pieces, ends, strict=True)))
