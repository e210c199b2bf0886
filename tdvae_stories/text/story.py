"""What a reader yields."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Story:
    """Normalised sentences, and the prompt they answer where the corpus has one."""

    sentences: list[str]
    prompt: str | None = None
