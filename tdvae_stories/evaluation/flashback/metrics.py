"""Han et al.'s measures of written stories. Those of a story's labels alone are in `text/time_order.py`."""

import math
import re
from collections.abc import Sequence
from statistics import correlation, fmean

import torch
from torchmetrics.functional.text import bleu_score, rouge_score

from tdvae_stories.evaluation.language_model import LanguageModel
from tdvae_stories.storylines.temporal.storyline import Storyline
from tdvae_stories.text.words import words

_ROUGE_BETA = 1.2


def pieces(story: str) -> list[str]:
    """The authors' clean-up, with which their figures were made. They lower-case everything."""
    return [piece for piece in re.sub("[!?]", ".", story.lower()).split(". ") if piece]


def distinct_ratio(stories: Sequence[str]) -> float:
    """100 x types / tokens over all the stories, so it falls as they grow in number."""
    tokens = [token for story in stories for token in _tokens(story)]
    return 100 * len(set(tokens)) / len(tokens)


def bleu_3(stories: Sequence[str], references: Sequence[str]) -> float:
    """At corpus level, from 0 to 100."""
    return 100 * bleu_score(list(map(_cleaned, stories)), [[_cleaned(text)] for text in references], n_gram=3).item()


def rouge_l(stories: Sequence[str], references: Sequence[str]) -> float:
    def f_measure(story: str, reference: str) -> float:
        scores = rouge_score(_cleaned(story), _cleaned(reference), normalizer=str, rouge_keys="rougeL")
        precision = scores["rougeL_precision"].item()
        recall = scores["rougeL_recall"].item()
        return (1 + _ROUGE_BETA**2) * precision * recall / ((recall + _ROUGE_BETA**2 * precision) or 1)

    return 100 * fmean(map(f_measure, stories, references))


def generation_perplexity(stories: Sequence[str], judge: LanguageModel) -> float:
    """The mean of each story's own."""
    return fmean(math.exp(-log_probs.mean().item()) for log_probs in judge.log_probs_alone(list(stories)))


def pooled_perplexity(token_losses: Sequence[torch.Tensor]) -> float:
    return torch.cat(list(token_losses)).mean().exp().item()


def effectiveness(requested: Sequence[list[str]], found: Sequence[list[str]]) -> float | None:
    """Pearson's r between the stories' counts of requested and of found "after". None if either never varies."""
    counts = [[order.count("after") for order in orders] for orders in (requested, found)]
    return correlation(*counts) if all(len(set(side)) > 1 for side in counts) else None


def event_coverage(storylines: Sequence[Storyline], stories: Sequence[str]) -> float:
    """The percentage of triggers that stand in their story, as whole words."""
    return 100 * fmean(
        set(words(event.trigger)) <= set(words(story))
        for storyline, story in zip(storylines, stories, strict=True)
        for event in storyline
    )


def _tokens(story: str) -> list[str]:
    return [token for piece in pieces(story) for token in piece.split(" ")]


def _cleaned(story: str) -> str:
    return " ".join(_tokens(story))
