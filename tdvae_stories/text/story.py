"""What a reader yields."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Story:
    """Normalised sentences, and the prompt they answer where the corpus has one."""

    sentences: list[str]
    prompt: str | None = None
    paragraph_starts: list[int] = field(default_factory=list, compare=False, repr=False)
    """Indices into `sentences`, where the story came as running text."""
