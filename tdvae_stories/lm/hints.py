"""How a premise, or what is to come, is shown to a writer that was fine-tuned with `backbone.hints`.

    [Premise: a keeper loses her memory]
    The lamp went out at nine. Nora took a lantern.
    [Later: The keeper was asleep.]
    She began to climb. The stairs were wet. <the gap>

Story text never holds a line end, so a hint cannot be mistaken for it. The text after the gap stands close to the gap,
where a short fine-tuning can teach its use, but not last, or the writer would go on from the hint itself.

With `backbone.keyword_hints`, what is to come stands last, as keywords that cannot be copied as a sentence. "Next" is
the very next sentence, and "Soon" is one of the few after that.

    She began to climb. The stairs were wet.
    [Next: Nora finds keeper asleep]
"""

import re
from collections.abc import Sequence

from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.lm.tokens import encode_texts
from tdvae_stories.storage.hub import Tokenizer

LEAD_IN_SENTENCES = 2
"""The number of sentences between the "Later" hint and the gap."""

_LONGEST_PREMISE = 64  # tokens
_LONGEST_LATER = 32
_FILLERS = frozenset(
    """
    a an the this that these those and but or so as if then than of to in on at for with by from into about
    am is are was were be been being do does did have has had will would just very really even quite
    """.split()  # noqa: SIM905
)


def premise_hint(tokenizer: Tokenizer, premise: str) -> Tokens:
    # Corpora differ in a prompt's case and punctuation, so the writer sees neither.
    plain = " ".join(re.findall(r"\w+", premise.lower().replace("'", "")))
    return _bracketed(tokenizer, "[Premise:", plain, _LONGEST_PREMISE)


def later_hint(tokenizer: Tokenizer, sentence: str) -> Tokens:
    return _bracketed(tokenizer, "\n[Later:", sentence, _LONGEST_LATER)


def keywords(sentence: str) -> list[str]:
    """Return a sentence's words in order, without those that only hold it together."""
    spelt_out = re.sub(r"\w+n't\b", "not", sentence)
    return [word for word in re.findall(r"(\w+(?:-\w+)*)(?:'\w+)?", spelt_out) if word.lower() not in _FILLERS]


def keyword_hint(tokenizer: Tokenizer, words: Sequence[str], is_next: bool) -> Tokens:
    return _bracketed(tokenizer, "\n[Next:" if is_next else "\n[Soon:", " ".join(words), _LONGEST_LATER)


def _bracketed(tokenizer: Tokenizer, opening: str, text: str, limit: int) -> Tokens:
    start, content, end = encode_texts(tokenizer, [opening, f" {text}", "]\n"])
    return start + content[:limit] + end
