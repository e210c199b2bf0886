"""A finding's reason in plain words. The critic knows a kind and, for some, a word; a reason claims no more."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.models.config import PERCENTILES
from tdvae_stories.storage.hub import Tokenizer
from tdvae_stories.text.words import ngrams, words

_ABOUT_A_WORD = {
    "name": '"{}" may be the wrong name here.',
    "gender": '"{}" may be the wrong pronoun for this character.',
    "tense": '"{}" seems to be in another tense than the narration around it.',
    "viewpoint": '"{}" seems to shift the point of view.',
}
_ABOUT_AN_EARLIER_SENTENCE = {
    "repeat": 'It says much the same as an earlier sentence: "{}"',
    "contradiction": 'It may contradict an earlier sentence: "{}"',
}
_IN_GENERAL = {
    "repeat": "It seems to say again what was said before.",
    "contradiction": "It may contradict what was said before.",
    "intruder": "It seems to belong to another story or scene.",
    "order": "It seems to stand in the wrong place.",
    "incoherent": "It does not seem to follow from what comes before.",
}
_LOOK_BACK = 75  # sentences
_LEAST_OVERLAP = 0.25


class Reasons:
    """Explains the findings of one story in plain words."""

    def __init__(self, sentences: Sequence[str], tokenizer: Tokenizer) -> None:
        self._sentences = sentences
        self._tokenizer = tokenizer

    def suspect(self, kind: str, tokens: Tokens, suspicion: list[float]) -> str:
        """Find the word that is likeliest to be wrong. `suspicion` has a score for each of the sentence's `tokens`."""
        text = self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
        for place in np.argsort(suspicion)[::-1].tolist():
            end = len(self._tokenizer.decode(tokens[: place + 1], clean_up_tokenization_spaces=False))
            if found := [
                match[0] for match in re.finditer(r"\w+(?:'\w+)*", text) if match.start() < end <= match.end()
            ]:
                return found[0].removesuffix("'s") if kind == "name" else found[0]
        return ""

    def about_word(self, kind: str, word: str) -> str:
        if not word:
            return _IN_GENERAL["incoherent"]
        is_lone = kind == "name" and self._word_counts[word] == 1
        return _ABOUT_A_WORD[kind].format(word) + (" It appears nowhere else." if is_lone else "")

    def about_sentence(self, kind: str, index: int) -> str:
        if kind in _ABOUT_AN_EARLIER_SENTENCE and index:
            earlier = self._sentences[max(0, index - _LOOK_BACK) : index]
            overlap, likest = max((_overlap(self._sentences[index], other), other) for other in earlier)
            if overlap >= _LEAST_OVERLAP:
                return _ABOUT_AN_EARLIER_SENTENCE[kind].format(textwrap.shorten(likest, 80, placeholder="..."))
        return _IN_GENERAL[kind]

    @cached_property
    def _word_counts(self) -> Counter[str]:
        return Counter(re.findall(r"\w+", " ".join(self._sentences)))


def about_repeat(first_sentence: str, sentences: int) -> str:
    subject = "This sentence repeats" if sentences == 1 else f"These {sentences} sentences repeat"
    return f'{subject} an earlier passage: "{textwrap.shorten(first_sentence, 80, placeholder="...")}"'


def about_drift(spelling: str, usual: str, count: int) -> str:
    return f'"{spelling}" may be a slip for "{usual}", which the text has {count} times.'


def about_misfit(misfit: float, percentiles: Sequence[float] | None) -> str:
    """Say how badly a sentence fits, since the planner alone cannot say what is wrong."""
    if not percentiles:
        return "It fits its place badly."
    share = int(np.interp(misfit, percentiles, PERCENTILES))
    return f"It fits its place worse than {share}% of sentences in ordinary stories."


def _overlap(first: str, second: str) -> float:
    """Return the Jaccard index of the two texts' words and word bigrams."""
    one, other = ({*ngrams(words(text), 1), *ngrams(words(text), 2)} for text in (first, second))
    return len(one & other) / max(1, len(one | other))
