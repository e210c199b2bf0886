"""Terms of a candidate's score that only count words."""

from collections.abc import Sequence
from statistics import fmean

from tdvae_stories.text.words import content_words, ngrams, words

# Chosen on Reddit stories whose prompts were held out of training.
_NEW_WORD, _STORY_WORD = 0.2, 1.2
_LEAST_WORDS = 10  # a shorter sentence counts as this long, or "Mia nodded." would always win
_AMPLE_WORDS, _WORDINESS_PENALTY = 12, 0.01  # the planner's logit favours long sentences
_COPIED_COHESION = -0.5  # a lifted phrase must not pass for cohesion


def copied_shares(story: Sequence[str], texts: Sequence[str]) -> list[float]:
    """The share of each text's 4-grams that the story already has."""
    said = {gram for sentence in story for gram in ngrams(words(sentence), 4)}
    return [fmean([gram in said for gram in ngrams(words(text), 4)] or [0]) for text in texts]


def stale_shares(just_said: Sequence[str], texts: Sequence[str]) -> list[float]:
    """The share of each text's words that were just said, or that it has already used."""
    said = set(words(" ".join(just_said)))
    return [1 - len(set(used) - said) / max(1, len(used)) for used in map(words, texts)]


def cohesions(story: Sequence[str], just_written: Sequence[str], texts: Sequence[str]) -> list[float]:
    """How densely each text takes up the story's content words. Those that were just written earn nothing again."""
    said, just_said = content_words(" ".join(story)), content_words(" ".join(just_written))

    def cohesion(text: str) -> float:
        worth = sum(_STORY_WORD if word in said else _NEW_WORD for word in sorted(content_words(text) - just_said))
        length = len(words(text))
        return worth / max(length, _LEAST_WORDS) - _WORDINESS_PENALTY * max(0, length - _AMPLE_WORDS)

    shares = copied_shares(story, texts)
    return [_COPIED_COHESION if share else cohesion(text) for text, share in zip(texts, shares, strict=True)]
