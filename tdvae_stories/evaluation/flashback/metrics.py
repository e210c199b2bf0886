"""Han et al.'s metrics for generated stories. Those that need only the order labels are in `text/time_order.py`."""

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
    """Lower-case a story and split it into sentences, as Han et al. did to compute their figures."""
    return [piece for piece in re.sub("[!?]", ".", story.lower()).split(". ") if piece]


def distinct_ratio(stories: Sequence[str]) -> float:
    """Return 100 × types / tokens over all the stories together. The ratio falls as the number of stories grows."""
    tokens = [token for story in stories for token in _tokens(story)]
    return 100 * len(set(tokens)) / len(tokens)


def bleu_3(stories: Sequence[str], references: Sequence[str]) -> float:
    """Return corpus-level BLEU-3, from 0 to 100."""
    return 100 * bleu_score(list(map(_cleaned, stories)), [[_cleaned(text)] for text in references], n_gram=3).item()


def rouge_l(stories: Sequence[str], references: Sequence[str]) -> float:
    def f_measure(story: str, reference: str) -> float:
        scores = rouge_score(_cleaned(story), _cleaned(reference), normalizer=str, rouge_keys="rougeL")
        precision = scores["rougeL_precision"].item()
        recall = scores["rougeL_recall"].item()
        return (1 + _ROUGE_BETA**2) * precision * recall / ((recall + _ROUGE_BETA**2 * precision) or 1)

    return 100 * fmean(map(f_measure, stories, references))


def generation_perplexity(stories: Sequence[str], judge: LanguageModel) -> float:
    """Return the mean of the stories' perplexities under the judge."""
    return fmean(math.exp(-log_probs.mean().item()) for log_probs in judge.log_probs_alone(list(stories)))


def pooled_perplexity(token_losses: Sequence[torch.Tensor]) -> float:
    return torch.cat(list(token_losses)).mean().exp().item()


def effectiveness(requested: Sequence[list[str]], found: Sequence[list[str]]) -> float | None:
    """Return Pearson's r between the stories' counts of requested and found "after", or None if either is constant."""
    counts = [[order.count("after") for order in orders] for orders in (requested, found)]
    return correlation(*counts) if all(len(set(side)) > 1 for side in counts) else None


def event_coverage(storylines: Sequence[Storyline], stories: Sequence[str]) -> float:
    """Return the percentage of planned triggers that appear in their story as whole words."""
    return 100 * fmean(
        set(words(event.trigger)) <= set(words(story))
        for storyline, story in zip(storylines, stories, strict=True)
        for event in storyline
    )


def _tokens(story: str) -> list[str]:
    return [token for piece in pieces(story) for token in piece.split(" ")]


def _cleaned(story: str) -> str:
    return " ".join(_tokens(story))
