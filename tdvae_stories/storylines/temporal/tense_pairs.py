"""Label pairs of sentences by their tenses, to add training data: people's labels hold few flashbacks."""

import random
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING

from more_itertools import flatten

from tdvae_stories.storylines.temporal.labelled_pairs import LabelledPassage, sentence_pairs
from tdvae_stories.text import Story
from tdvae_stories.text.parser import parse
from tdvae_stories.text.splits import split_of

if TYPE_CHECKING:
    from spacy.tokens import Doc

_MAY_BE_PERFECT = re.compile(r"\bhad(?:n't)? (?!(?:a|an|the|to|no|some|many|so|his|her)\b)\w")
_STATES = ("was", "were", "had", "wanted", "needed", "liked", "loved", "hated", "knew", "lived", "used", "felt")
_SHARE_OF_OTHERS = 0.03  # of the pairs without a past perfect, which nearly all are "before"


def tense_pairs(stories: Iterable[Story]) -> list[LabelledPassage]:
    """Label pairs of adjacent sentences from the training split by rule.

    A past perfect after a simple past is a flashback ("after"). An action in the simple past moves the story on
    ("before").
    """
    rng = random.Random(0)
    pairs = [
        list(pair)
        for story in stories
        if split_of(story, 0) == "train"
        for pair in pairwise(story.sentences)
        if _MAY_BE_PERFECT.search(pair[1]) or rng.random() < _SHARE_OF_OTHERS
    ]
    tenses = [_tense(doc) for doc in parse(flatten(pairs))]
    labels = map(_label, tenses[::2], tenses[1::2])
    return sentence_pairs([(pair[0], pair, label) for pair, label in zip(pairs, labels, strict=True) if label], True)


def may_hold_flashback(story: Story) -> bool:
    """Tell whether the tense rule would label any sentence of the story as a flashback."""
    pairs = (pair for pair in pairwise(story.sentences) if _MAY_BE_PERFECT.search(pair[1]))
    return any(_label(*map(_tense, parse(pair))) == "after" for pair in pairs)


def _tense(doc: "Doc") -> str | None:
    root = doc[:].root
    if any(child.lower_ == "had" and child.dep_ == "aux" for child in root.children):
        return "perfect"
    if root.tag_ == "VBD":
        return "state" if root.lower_ in _STATES else "action"
    return None


def _label(first: str | None, second: str | None) -> str | None:
    if second == "perfect" and first != "perfect":
        return "after"
    return "before" if first and second == "action" else None
