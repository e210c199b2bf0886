"""What the search asks of a writer, and the writer that is a user's function."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import torch

from tdvae_stories.models.attention import KeysValues
from tdvae_stories.text import split_sentences

WriterFunction = Callable[[list[str], int], Sequence[str]]
"""(the story's sentences so far, how many) -> candidates for the next sentence."""

_ROUNDS = 8


@dataclass(frozen=True)
class CandidateRequest:
    """Up to `count` candidates for the sentence after `story`, which may be empty."""

    story: list[str]
    count: int
    generator: torch.Generator
    memory: KeysValues | None = None
    premise: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    """The text that follows the gap."""
    written: int = 0
    """So many of the story's last sentences are already part of the gap."""
    first_words: str = ""
    """Each candidate starts with these."""


def seeded(seed: int | None) -> torch.Generator:
    """Without a seed, torch's own generator gives one."""
    return torch.Generator().manual_seed(
        int(torch.randint(2**62, ())) if seed is None else operator.index(seed) % 2**64
    )


class Writer(ABC):
    @abstractmethod
    def attempt(self, requests: list[CandidateRequest]) -> list[list[str]]:
        """For each request, the usable sentences among `count` tries."""

    def write(self, requests: list[CandidateRequest], at_least: int = 1) -> list[list[str]]:
        """Tries again a few times for a request that has fewer than `at_least` sentences."""
        written = list(zip(requests, self.attempt(requests), strict=True))
        for _ in range(_ROUNDS):
            if not (short := [(request, found) for request, found in written if len(found) < at_least]):
                break
            again = [replace(request, count=max(4, 2 * (request.count - len(found)))) for request, found in short]
            for (_, found), more in zip(short, self.attempt(again), strict=True):
                found += more
        return [found[: request.count] for request, found in written]


class FunctionWriter(Writer):
    """The function sees a premise as the story's first sentences, and does not see the text after a gap."""

    def __init__(self, function: WriterFunction) -> None:
        self._function = function

    def attempt(self, requests: list[CandidateRequest]) -> list[list[str]]:
        if any(request.first_words for request in requests):
            raise ValueError("a flashback has to start with given words, so its writer must be a model, not a function")
        answers = [self._function([*request.premise, *request.story], request.count) for request in requests]
        if any(isinstance(texts, str) for texts in answers):
            raise TypeError("the writer should return a list of sentences, not one string")
        return [[sentences[0] for sentences in map(split_sentences, texts) if sentences] for texts in answers]
