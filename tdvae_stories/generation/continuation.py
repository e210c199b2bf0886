"""What `generate` returns."""

from dataclasses import dataclass, field

from tdvae_stories.report.page import continuation_fragment, whole_page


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


@dataclass(frozen=True)
class Continuation:
    opening: list[str]
    choices: list[Choice]
    after: list[str] = field(default_factory=list)
    """The sentences that it was written to lead into."""

    @property
    def sentences(self) -> list[str]:
        return [choice.text for choice in self.choices]

    @property
    def text(self) -> str:
        return " ".join(self.sentences)

    def to_html(self) -> str:
        """Return a self-contained HTML page."""
        return whole_page("A continuation", self._repr_html_())

    def _repr_html_(self) -> str:
        return continuation_fragment(self.opening, self.choices, self.after)
