"""First words that take a story back in time. The writer finishes the sentence, and the ranking picks one."""

import torch

_FIRST_WORDS = (
    "Years earlier,",
    "The night before,",
    "A week earlier,",
    "Once, long ago,",
    "The winter before,",
    "Two days before,",
    "Months ago,",
    "One summer, years ago,",
    "The last time,",
    "Ten years before,",
    "Earlier that day,",
    "Three years ago,",
    "Only yesterday,",
    "Long before that,",
    "It had started when",
    "The first time,",
)


def draw_first_words(count: int, generator: torch.Generator) -> list[str]:
    """A few of them, so that no one phrase can win everywhere."""
    return [_FIRST_WORDS[index] for index in torch.randperm(len(_FIRST_WORDS), generator=generator)[:count].tolist()]
