"""From a writer's logits to the scores that tokens are drawn by: guidance, the ban on repeats, and temperature."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from tdvae_stories.generation.settings import SearchSettings
from tdvae_stories.models.ragged import Tokens

_PLAUSIBLE = 0.1  # guidance chooses among tokens at least this likely, relative to the best


class TokenRules:
    """For the samples of one prompt. Only a token that `starts_word` is banned, or the writer would misspell its way
    round the ban, and could not close a speech as the story closed the last."""

    def __init__(self, settings: SearchSettings, prompt: Tokens, starts_word: Callable[[int], bool]) -> None:
        self.settings, self._starts_word = settings, starts_word
        self._prompt_end = prompt[max(0, len(prompt) - settings.no_repeat) :]
        self._followers = self._followers_in(prompt)

    def apply(self, logits: Tensor, samples: Sequence[Tokens], unguided: Tensor | None = None) -> Tensor:
        """`logits` [N, V] are for the token after each sample. `unguided` are the same, without the story."""
        settings = self.settings
        if settings.no_repeat:
            banned = [(row, token) for row, sample in enumerate(samples) for token in self._banned(sample)]
            rows, tokens = torch.tensor(banned, dtype=torch.long, device=logits.device).view(-1, 2).T
            logits = logits.index_put((rows, tokens), logits.new_tensor(-torch.inf))
        if unguided is not None:
            # Malkin et al. 2022, with Li et al. 2023's cut. A softmax ignores each row's constant, so logits will do.
            is_implausible = logits < logits.amax(-1, keepdim=True) + math.log(_PLAUSIBLE)
            logits = (logits + settings.guidance * (logits - unguided)).masked_fill_(is_implausible, -torch.inf)
        return logits if settings.temperature == 1 else logits / settings.temperature

    def _banned(self, sample: Tokens) -> list[int]:
        tokens = self._prompt_end + sample
        latest = tuple(tokens[len(tokens) - self.settings.no_repeat + 1 :])
        return list(filter(self._starts_word, self._followers[latest] | self._followers_in(tokens)[latest]))

    def _followers_in(self, tokens: Tokens) -> dict[tuple[int, ...], set[int]]:
        followers, size = defaultdict(set), self.settings.no_repeat
        for end in range(size - 1, len(tokens) if size else -1):
            followers[tuple(tokens[end - size + 1 : end])].add(tokens[end])
        return followers
