"""First words that take a story back in time, or bring it back. The writer finishes the sentence."""

import random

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
    "An hour before,",
    "Earlier that morning,",
    "The previous evening,",
    "The day before,",
    "Last week,",
    "Last night,",
    "Last year,",
    "A month before,",
    "A year ago,",
    "Some weeks back,",
    "A few days earlier,",
    "A few hours ago,",
    "Six months earlier,",
    "Five years earlier,",
    "Not long before,",
    "The previous spring,",
    "Before all this,",
    "Back when",
    "Long ago, when",
    "It all began when",
    "The last time this happened,",
    "The trouble had begun when",
    "On the first day,",
    "At the very start,",
)
RETURNING_WORDS = ("Now", "Now,", "But now", "And now")


def draw_first_words(count: int, seed: int) -> list[str]:
    """Draw a few openings, so that no one phrase can win everywhere."""
    return random.Random(seed).sample(_FIRST_WORDS, count)
