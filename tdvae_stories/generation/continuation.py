"""What `generate` and `futures` return."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from tdvae_stories.report.page import continuation_fragment, plans_fragment, whole_page


@dataclass(frozen=True)
class Candidate:
    text: str
    score: float | None
    """The ranking's score, or None where nothing was reranked."""


@dataclass(frozen=True)
class Choice(Candidate):
    """A sentence that was kept."""

    alternatives: list[Candidate]
    """The other candidates for its place, best first. With a beam, one may score higher yet lead to a worse path."""
    beat: int | None = None
    """The index of the outline's beat that happens in it."""
    insertion: str = field(default="", compare=False)
    """The sentence as it goes into the draft, with the white space that it needs and in the draft's own quotes."""


@dataclass(frozen=True)
class Beat:
    text: str
    index: int | None
    """The index of the new sentence in which it happens, or None if it does not seem to."""


@dataclass(frozen=True)
class Continuation:
    opening: list[str]
    choices: list[Choice]
    after: list[str] = field(default_factory=list)
    """The sentences that it was written to lead into."""
    outline: list[str] = field(default_factory=list)
    plan: Any = field(default=None, compare=False, repr=False)
    """From `futures`: the vectors [sentences, E] that it was written to."""

    @property
    def sentences(self) -> list[str]:
        """The new sentences, normalised."""
        return [choice.text for choice in self.choices]

    @property
    def text(self) -> str:
        """What to insert between the draft's `text` and its `after`."""
        return "".join(choice.insertion for choice in self.choices)

    @property
    def beats(self) -> list[Beat]:
        places = {choice.beat: index for index, choice in enumerate(self.choices)}
        return [Beat(text, places.get(number)) for number, text in enumerate(self.outline)]

    def to_html(self) -> str:
        """Return a self-contained HTML page."""
        return whole_page("A continuation", self._repr_html_())

    def _repr_html_(self) -> str:
        return continuation_fragment(self.opening, self.choices, self.after, self.beats)


class Futures(list[Continuation]):
    """Several continuations of one story, which can draw themselves as a map."""

    def to_html(self) -> str:
        """Return a self-contained HTML page."""
        return whole_page("Where the story may go", self._repr_html_())

    def _repr_html_(self) -> str:
        places = _main_direction(torch.stack([future.plan for future in self]).float().cpu().cumsum(1))
        return plans_fragment(self[0].opening, [future.sentences for future in self], places.tolist(), self[0].after)


def _main_direction(paths: Tensor) -> Tensor:
    """Project paths [N, S, E] on the direction in which they differ most."""
    centred = paths - paths.mean(0)
    return centred @ torch.linalg.svd(centred.flatten(0, 1), full_matrices=False).Vh[0]
