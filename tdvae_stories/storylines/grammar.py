"""Constrained decoding, which makes BART write the requested separators in order, with text between them."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.storage.hub import Tokenizer

TOKENS_RESERVED_A_PIECE = 3  # an opening quote, a word and the separator
_IMPOSSIBLE = -1e9  # finite, so that a gradient can pass


@dataclass(frozen=True)
class Form:
    """The constraints on one output, which is a series of pieces (an event's fields, or sentences) and separators."""

    ends: Tokens
    """The separator that closes each piece."""
    needs_word: list[bool]
    """For each piece, whether it must contain a word."""
    longest_piece: int
    """The maximum number of tokens in a piece."""
    room: int
    """The maximum number of tokens in the whole output."""
    given: Tokens = field(default_factory=list)
    """The forced prefix of the output."""
    repeats: Callable[[Tokens], Iterable[int]] = lambda _: ()
    """A function from the tokens so far to the text tokens that are banned at the next step."""
    full_stop_penalty: float = 0.0
    """The amount taken off the log-probability of each token that ends a sentence."""


class _Step(NamedTuple):
    token: int
    """The one token, other than text, that may come next."""
    may_come: bool
    must_come: bool
    needs_word: bool = False


class Grammar:
    """A logits processor that holds each output to its `Form`."""

    def __init__(self, tokenizer: Tokenizer, separators: Collection[int]) -> None:
        self._tokenizer = tokenizer
        self._separators = separators
        self._built: dict[tuple[int, torch.device], Tensor] = {}

    def constrain(self, log_probs: Tensor, forms: Sequence[Form], written: Sequence[Tokens]) -> Tensor:
        """Mask and renormalise next-token log-probabilities [N, V], given each row's form and its tokens so far.

        The probability of every token that would end a piece is moved to the separator that is due.
        """
        steps = [self._step(form, tokens) for form, tokens in zip(forms, written, strict=True)]
        token, may_come, must_come, needs_word = torch.tensor(steps, device=log_probs.device).T[..., None]
        is_text, is_word, is_ending, is_full_stop = self._tables(log_probs.shape[1], log_probs.device)
        log_probs = log_probs - log_probs.new_tensor([[form.full_stop_penalty] for form in forms]) * is_full_stop
        allowed = torch.where(needs_word.bool(), is_word, is_text) & ~must_come.bool()
        if repeats := [(row, banned) for row, form in enumerate(forms) for banned in form.repeats(written[row])]:
            allowed[tuple(token.new_tensor(repeats).T)] = False
        ending = log_probs.masked_fill(~is_ending, -torch.inf).logsumexp(1, keepdim=True)
        text = log_probs.masked_fill(~allowed, _IMPOSSIBLE)
        return text.scatter(1, token, ending.masked_fill(~may_come.bool(), _IMPOSSIBLE)).log_softmax(1)

    def _step(self, form: Form, written: Tokens) -> _Step:
        if len(written) < len(form.given):
            return _Step(form.given[len(written)], True, True)
        ends = [place for place, token in enumerate(written) if token in self._separators]
        if len(ends) >= len(form.ends):
            return _Step(self._tokenizer.eos_token_id, True, True)
        piece = written[ends[-1] + 1 :] if ends else written
        if form.needs_word[len(ends)] and self._words.isdisjoint(piece):
            return _Step(form.ends[len(ends)], False, False, needs_word=bool(piece))
        reserved = TOKENS_RESERVED_A_PIECE * (len(form.ends) - len(ends) - 1) + 1
        return _Step(
            form.ends[len(ends)], True, len(piece) >= form.longest_piece or len(written) + reserved >= form.room
        )

    @cached_property
    def _texts(self) -> list[str]:
        return self._tokenizer.batch_decode([[token] for token in range(len(self._tokenizer))])

    @cached_property
    def _words(self) -> set[int]:
        return {token for token, text in enumerate(self._texts) if any(map(str.isalnum, text))}

    def _tables(self, size: int, device: torch.device) -> Tensor:
        """Return masks [4, size] of the tokens that are text, contain a word, end a piece, and end a sentence."""
        if (size, device) not in self._built:
            text = set(range(len(self._tokenizer))) - {*self._separators, *self._tokenizer.all_special_ids}
            full_stops = {token for token in text if self._texts[token].lstrip().startswith((".", "!", "?"))}
            kinds = text, text & self._words, {*self._separators, self._tokenizer.eos_token_id}, full_stops
            with torch.inference_mode(False):
                self._built[size, device] = torch.tensor(
                    [[token in kind for token in range(size)] for kind in kinds], device=device
                )
        return self._built[size, device]
