"""From a writer's logits to the scores that tokens are drawn by: guidance, curbs on repeats, and temperature."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from tdvae_stories.generation.settings import SearchSettings
from tdvae_stories.models.ragged import Tokens
from tdvae_stories.text.words import content_words

_PLAUSIBLE = 0.1  # guidance chooses among tokens at least this likely, relative to the best
_RECENT = 60  # tokens


class TokenRules:
    """For the samples of one prompt. `word_start` spells a token that starts a word, and is empty for others.

    Only those are curbed, or the writer would misspell its way round a ban, and could not close a speech as the story
    closed the last.
    """

    def __init__(self, settings: SearchSettings, prompt: Tokens, word_start: Callable[[int], str]) -> None:
        self.settings, self._word_start = settings, word_start
        self._prompt_end, self._recent = prompt[max(0, len(prompt) - settings.no_repeat) :], prompt[-_RECENT:]
        self._followers = self._followers_in(prompt)

    def apply(self, logits: Tensor, samples: Sequence[Tokens], unguided: Tensor | None = None) -> Tensor:
        """`logits` [N, V] are for the token after each sample. `unguided` are the same, without the story."""
        settings = self.settings
        if settings.no_repeat:
            banned = [(row, token) for row, sample in enumerate(samples) for token in self._banned(sample)]
            rows, tokens = torch.tensor(banned, dtype=torch.long, device=logits.device).view(-1, 2).T
            logits = logits.index_put((rows, tokens), logits.new_tensor(-torch.inf))
        if settings.presence_penalty:
            penalties = settings.presence_penalty * self._echoes(samples, logits)
            logits, unguided = logits - penalties, None if unguided is None else unguided - penalties
        if unguided is not None:
            # Malkin et al. 2022, with Li et al. 2023's cut. A softmax ignores each row's constant, so logits will do.
            is_implausible = logits < logits.amax(-1, keepdim=True) + math.log(_PLAUSIBLE)
            logits = (logits + settings.guidance * (logits - unguided)).masked_fill_(is_implausible, -torch.inf)
        return logits if settings.temperature == 1 else logits / settings.temperature

    def _echoes(self, samples: Sequence[Tokens], logits: Tensor) -> Tensor:
        """[N, V]: 1 for a content word that was just used, and a half for any word that would repeat a recent pair."""
        echoes = torch.zeros_like(logits)
        for row, sample in enumerate(samples):
            recent = (self._recent + sample)[-_RECENT:]
            echoes[row, [token for token in set(recent) if content_words(self._word_start(token))]] = 1
            followers = {token for before, token in pairwise(recent) if before == recent[-1]}
            echoes[row, list(filter(self._word_start, followers))] += 0.5
        return echoes

    def _banned(self, sample: Tokens) -> list[int]:
        tokens = self._prompt_end + sample
        latest = tuple(tokens[len(tokens) - self.settings.no_repeat + 1 :])
        return list(filter(self._word_start, self._followers[latest] | self._followers_in(tokens)[latest]))

    def _followers_in(self, tokens: Tokens) -> dict[tuple[int, ...], set[int]]:
        followers, size = defaultdict(set), self.settings.no_repeat
        for end in range(size - 1, len(tokens) if size else -1):
            followers[tuple(tokens[end - size + 1 : end])].add(tokens[end])
        return followers
