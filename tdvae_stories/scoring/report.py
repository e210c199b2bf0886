"""What `score` returns."""

from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic_core import to_jsonable_python

from tdvae_stories.report.page import score_fragment, whole_page
from tdvae_stories.scoring.findings import Finding


@dataclass(frozen=True)
class Report:
    sentences: list[str]
    """The story's normalised sentences."""
    misfit: list[float]
    """One score for each sentence. Higher fits worse."""
    coherence: float
    """The whole story's score, which is higher if it is more coherent. It is a mean, so length hardly moves it."""
    paragraph_starts: list[int] = field(default_factory=list, compare=False, repr=False)
    findings: list[Finding] = field(default_factory=list)
    """The findings, with the likeliest first."""
    text: str = field(default="", compare=False, repr=False)
    """What `spans` point into: the string that was passed, or the text of the file."""
    spans: list[tuple[int, int]] = field(default_factory=list, compare=False, repr=False)
    """Each sentence's start and end in `text`."""
    chapters: list[tuple[str, int]] = field(default_factory=list, compare=False, repr=False)
    """Each chapter's title, and the index of its first sentence."""
    scene_starts: list[int] = field(default_factory=list, compare=False, repr=False)
    headings: list[int] = field(default_factory=list, compare=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain values, as `--json` prints it."""
        names = ("sentences", "misfit", "coherence", "spans", "chapters", "text")
        values = {"findings": list(map(asdict, self.findings))} | {name: getattr(self, name) for name in names}
        return to_jsonable_python(values)

    def to_html(self) -> str:
        """Return a self-contained HTML page."""
        return whole_page("How the sentences fit", self._repr_html_())

    def _repr_html_(self) -> str:
        return score_fragment(self)
