"""Words and n-grams, for counting."""

import re
from typing import TypeVar

from more_itertools import sliding_window

Item = TypeVar("Item")

# Each person's pronouns: subject, object, before a noun, standing alone, and reflexive.
PRONOUNS = {
    "I": ("i", "me", "my", "mine", "myself"),
    "he": ("he", "him", "his", "his", "himself"),
    "she": ("she", "her", "her", "hers", "herself"),
    "we": ("we", "us", "our", "ours", "ourselves"),
    "they": ("they", "them", "their", "theirs", "themselves"),
}
PERSONAL_WORDS = frozenset(["narrator", "it", "its", *(form for forms in PRONOUNS.values() for form in forms)])
_WORD = re.compile(r"\w+(?:'\w+)*")


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def content_words(text: str) -> set[str]:
    """Return the words that say what a text is about, leaving out stop words and very short ones."""
    from spacy.lang.en.stop_words import STOP_WORDS

    stems = (word.partition("'")[0] for word in words(text) if not word.endswith("n't"))
    return {stem for stem in stems if len(stem) > 2 and stem not in STOP_WORDS}


def ngrams(items: list[Item], size: int) -> list[tuple[Item, ...]]:
    return list(sliding_window(items, size))
