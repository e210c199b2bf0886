"""Measures of a continuation's text. Some need the `metrics` extra, spaCy's small English pipeline and WordNet."""

import warnings
from collections import Counter
from collections.abc import Callable
from statistics import fmean
from typing import Any

from more_itertools import flatten
from torchmetrics.functional.text import bleu_score

from tdvae_stories.text.words import ngrams, words

Measure = Callable[[list[str], list[str], list[str]], dict[str, float]]
"""A function from a context, its continuation and the gold continuation to values by column name."""


def counted_measures(context: list[str], continuation: list[str], gold: list[str]) -> dict[str, float]:
    written = words(" ".join(continuation))
    said = set(ngrams(words(" ".join(context)), 4))
    values = {
        "repetition/Words a sentence": len(written) / len(continuation),
        "repetition/Copied 4-grams": fmean([gram in said for gram in ngrams(written, 4)] or [0]),
        "overlap/BLEU-2": bleu_score([" ".join(written)], [[" ".join(words(" ".join(gold)))]], 2, smooth=True).item(),
    }
    for size in (1, 2, 3):
        grams = ngrams(written, size)
        values[f"repetition/Distinct {size}-grams"] = len(set(grams)) / max(1, len(grams))
    return values


class LemmaMeasures:
    """Lexical diversity, and chains of repeated names and nouns. This is not coreference: pronouns join no chain."""

    def __init__(self) -> None:
        import spacy

        self._tag = spacy.load("en_core_web_sm", disable=["parser", "ner"])

    def __call__(self, context: list[str], continuation: list[str], gold: list[str]) -> dict[str, float]:
        before = list(flatten(self._tag.pipe(context)))
        new = list(flatten(self._tag.pipe(continuation)))

        def lemmas(tokens: list[Any], *tags: str) -> list[str]:
            return [token.lemma_.lower() for token in tokens if token.pos_ in tags]

        mentions = Counter(lemmas(before + new, "PROPN", "NOUN"))
        per_100 = 100 / len(new)
        return {
            "lemmas/Unique nouns per 100": len(set(lemmas(new, "NOUN"))) * per_100,
            "lemmas/Unique verbs per 100": len(set(lemmas(new, "VERB"))) * per_100,
            "lemmas/Names per 100": len(lemmas(new, "PROPN")) * per_100,
            "lemmas/Name and noun chain length": fmean([mentions[m] for m in set(lemmas(new, "PROPN", "NOUN"))] or [0]),
        }


class Meteor:
    def __init__(self) -> None:
        from nltk.translate.meteor_score import single_meteor_score

        self._score = single_meteor_score
        self._score(["fail"], ["early"])  # WordNet loads at first use

    def __call__(self, context: list[str], continuation: list[str], gold: list[str]) -> dict[str, float]:
        return {"overlap/METEOR": self._score(words(" ".join(gold)), words(" ".join(continuation)))}


def available_measures() -> list[Measure]:
    measures: list[Measure] = [counted_measures]
    for measure, remedy in (
        (LemmaMeasures, "lemma counts are left out: run `python -m spacy download en_core_web_sm`"),
        (Meteor, "METEOR is left out: install the `metrics` extra and run `python -m nltk.downloader wordnet`"),
    ):
        try:
            measures.append(measure())
        except (ImportError, OSError, LookupError):
            warnings.warn(remedy, stacklevel=2)
    return measures
