"""The interface between the search and whatever writes its candidates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tdvae_stories.generation.gap import Revision
from tdvae_stories.lm.sampling import Sampling
from tdvae_stories.text.lexicon import SENTENCE_OPENERS
from tdvae_stories.text.words import words


@dataclass(frozen=True)
class WriterRequest:
    """Asks for candidates for the sentence after `story`."""

    story: list[str]
    """The normalised sentences so far. There may be none."""
    count: int
    """How many candidates are wanted."""
    seed: int
    """The same seed should give the same candidates. In a search it is below 2**31."""
    sampling: Sampling = field(default_factory=Sampling)
    """The user's settings. A writer applies those that it can."""
    premise: list[str] = field(default_factory=list)
    """What the story is about. It is no part of the text."""
    after: list[str] = field(default_factory=list)
    """The text that follows the gap, which the candidates should lead towards and not repeat."""
    written: int = 0
    """The number of the story's last sentences that are already part of the gap."""
    first_words: str = ""
    """The words that each candidate must start with: the draft's unfinished sentence, or those of a flashback."""
    to_go: int = 0
    """The number of sentences that will still come after this one."""
    outline: list[str] = field(default_factory=list)
    """The beats that are still to happen, in order."""
    is_due: bool = False
    """Whether the first of them should happen in this very sentence."""
    flashback: bool = False
    """Whether this sentence tells of an earlier time."""
    resumes: bool = False
    """Whether this sentence comes back from a flashback, to the scene with which `story` ends."""
    revision: Revision | None = None
    """The `sentence` that the candidates should say again, and its `fault`."""
    plan: Any = field(default=None, repr=False)
    """The sentence vector [E] to condition on. Only the model's own language model is given one."""
    is_direct: bool = False
    """Whether to ask outright for a sentence that tells the due beat, and not for more story that brings it."""

    @property
    def opens_the_story(self) -> bool:
        """Whether the gap has no text before it."""
        return len(self.story) == self.written


class WriterError(ConnectionError):
    """A writer cannot answer. The search keeps what it has written."""


class Writer(ABC):
    """Offers candidates for a story's next sentence, from text to text. A subclass implements `write`.

    The search normalises each text, keeps its first sentence, drops what is unfinished or is not story, and asks again
    if nothing is left. So a writer returns only new text, and may run past the sentence's end.
    """

    is_filtered = True
    """If false, the search keeps every first sentence, such as one with no full stop."""

    @abstractmethod
    def write(self, request: WriterRequest) -> Sequence[str]:
        """Return up to `request.count` texts, each of which could come next."""

    def write_many(self, requests: Sequence[WriterRequest]) -> Sequence[Sequence[str]]:
        """Answer several requests. A writer that can do so side by side overrides this."""
        return [self.write(request) for request in requests]


WriterFunction = Callable[[list[str], int], Sequence[str]]
"""A function from the story's sentences so far, and a count, to candidates for the next sentence."""


class FunctionWriter(Writer):
    """Makes a writer of a plain function, which sees a premise as the story's first sentences.

    It sees a flashback's first words as a last, unfinished sentence, and they are put before what it returns.
    """

    is_filtered = False

    def __init__(self, function: WriterFunction) -> None:
        self._function = function

    def write(self, request: WriterRequest) -> Sequence[str]:
        story = [*request.premise, *request.story]
        if not (start := request.first_words):
            return self._function(story, request.count)
        if not (request.flashback or request.resumes):
            return []  # the search then closes the draft's unfinished sentence
        texts = self._function([*story, start], request.count)
        return [text if text.startswith(start) else f"{start} {_run_on(text.lstrip())}" for text in texts]


def _run_on(text: str) -> str:
    """Take the capital off a first word that has it only for starting a sentence."""
    first = next(iter(words(text)), "i").partition("'")[0]
    return text[0].lower() + text[1:] if first != "i" and first in SENTENCE_OPENERS else text
