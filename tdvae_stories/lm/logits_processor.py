"""Turn a model's logits into the scores to sample from, by guidance, repetition penalties and temperature."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from itertools import pairwise

import torch
from torch import Tensor

from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.lm.sampling import Sampling
from tdvae_stories.text.words import content_words, ngrams

_PLAUSIBLE = 0.1  # guidance chooses among tokens at least this likely, relative to the best
_RECENT = 60  # tokens


class LogitsProcessor:
    """Applies the sampling settings to the samples of one prompt.

    Only tokens that start a word are penalised. Otherwise the model would misspell its way round a ban, and could not
    close a quotation as the story closed the last one.

    Args:
        sampling: The sampling settings.
        prompt: The tokens that the samples follow.
        token_text: Gives a token's text as the tokenizer stores it.
        word_bias: What a memory adds to the logits [V] of the tokens that a sample does not have yet.
        wanted: Words in lower case that the samples are meant to use, and may use once at no cost.
    """

    def __init__(
        self,
        sampling: Sampling,
        prompt: Tokens,
        token_text: Callable[[int], str | None],
        word_bias: Tensor | None = None,
        wanted: Collection[str] = (),
    ) -> None:
        self._word_bias = word_bias
        self.sampling = sampling
        self._prompt = prompt
        self._followers = self._followers_in(prompt)

        @cache
        def word(token: int) -> str:
            piece = token_text(token) or ""
            # These are how byte-level BPE and SentencePiece spell a space.
            return piece[1:] if piece[:1] in "Ġ▁" and piece[1:2].isalnum() else ""

        self._word = word
        self._wanted = wanted

    def __call__(self, logits: Tensor, samples: Sequence[Tokens], unguided: Tensor | None = None) -> Tensor:
        """Score the token after each sample, from its `logits` [N, V] and the `unguided` ones without the story."""
        if self._word_bias is not None:
            written = torch.tensor(samples, dtype=torch.long, device=logits.device)
            logits = logits + self._word_bias.expand_as(logits).scatter(1, written, 0)
        # One list for all rows, since each transfer to a GPU costs more than the work.
        entries = [
            (row, *entry)
            for row, sample in enumerate(samples)
            for entry in self._penalties(sample)
            if self._word(entry[0])
        ]
        if entries:
            rows, tokens, costs = logits.new_tensor(entries).T
            penalties = torch.zeros_like(logits).index_put_((rows.long(), tokens.long()), costs, accumulate=True)
        scores = logits - penalties if entries else logits
        if unguided is not None:
            # Malkin et al. 2022, with Li et al. 2023's cut. A softmax ignores each row's constant, so logits will do.
            is_implausible = scores < scores.amax(-1, keepdim=True) + math.log(_PLAUSIBLE)
            scores = (scores + self.sampling.guidance * (logits - unguided)).masked_fill_(is_implausible, -torch.inf)
        return scores / self.sampling.temperature

    def _penalties(self, sample: Tokens) -> Iterator[tuple[int, float]]:
        """Yield the tokens to penalise, each with the amount to subtract from its logit."""
        if size := self.sampling.no_repeat:
            tokens = self._prompt[-size:] + sample
            latest = tuple(tokens[len(tokens) - size + 1 :])
            yield from ((token, math.inf) for token in self._followers[latest] | self._followers_in(tokens)[latest])
        if penalty := self.sampling.presence_penalty:
            recent = (self._prompt[-_RECENT:] + sample)[-_RECENT:]
            spared = {token for token in recent if self._word(token).lower() in self._wanted} - set(sample)
            yield from ((token, penalty) for token in set(recent) - spared if content_words(self._word(token)))
            would_repeat_a_pair = {token for before, token in pairwise(recent) if before == recent[-1]}
            yield from ((token, penalty / 2) for token in would_repeat_a_pair)

    def _followers_in(self, tokens: Tokens) -> dict[tuple[int, ...], set[int]]:
        followers = defaultdict(set)
        for *start, last in ngrams(tokens, self.sampling.no_repeat) if self.sampling.no_repeat else []:
            followers[tuple(start)].add(last)
        return followers
