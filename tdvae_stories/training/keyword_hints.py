"""Make up the keyword hints of a window of story, so that they look like the beats of an outline."""

import numpy as np

from tdvae_stories.lm.hints import keywords
from tdvae_stories.text.verbs import inflected

_FEWEST_KEYWORDS = 4  # in a sentence that is worth a beat
_MOST_KEYWORDS = 10
_HINTED_SHARE = 0.6
_JUMPS = (0, 0, 0, 0, 0, 1, 1, 2)
_SHUFFLED_SHARE = 0.2
_THIRD_PERSON = {"I": "narrator", "me": "narrator"}


def draw_keyword_hints(sentences: list[str], rng: np.random.Generator) -> dict[int, tuple[list[str], bool]]:
    """Return the value of `Block.keywords`."""
    hints = {}
    place = 0
    while (target := place + int(rng.choice(_JUMPS))) < len(sentences):
        words = keywords(sentences[target])
        if len(words) >= _FEWEST_KEYWORDS and rng.random() < _HINTED_SHARE:
            hints[place] = _as_a_beat(words, rng), target == place
            place = target
        place += 1
    return hints


def _as_a_beat(words: list[str], rng: np.random.Generator) -> list[str]:
    """Keep some of the words. An outline says less than the story, often in the present tense and in another order."""
    count = min(_MOST_KEYWORDS, round(len(words) * rng.uniform(0.4, 1)))
    places = rng.permutation(len(words))[:count].tolist()
    kept = [words[place] for place in (places if rng.random() < _SHUFFLED_SHARE else sorted(places))]
    if rng.random() < 0.5:
        kept = [_THIRD_PERSON.get(word, word) for word in kept]
    return list(map(_present_tense, kept)) if rng.random() < 0.7 else kept


def _present_tense(word: str) -> str:
    form = inflected(word, ["VBD"], "VBZ") or word
    return word if form.lower() == f"{word.lower()}s" else form  # "put" may be no past tense at all
