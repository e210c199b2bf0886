"""How a premise, or the text after a gap, is shown to a writer that was fine-tuned with `backbone.hints`.

    [Premise: a keeper loses her memory]
    The lamp went out at nine. Nora took a lantern.
    [Later: The keeper was asleep.]
    She began to climb. The stairs were wet. <the gap>

Story text never holds a line end, so a hint cannot be mistaken for it. The text after the gap stands close to the gap,
where a short fine-tuning can teach its use, but not last, or the writer would go on from the hint itself.
"""

import re

from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.lm.tokens import encode_texts
from tdvae_stories.storage.hub import Tokenizer

LEAD_IN_SENTENCES = 2
"""The number of sentences between the "Later" hint and the gap."""

_LONGEST_PREMISE = 64  # tokens
_LONGEST_LATER = 32


def premise_hint(tokenizer: Tokenizer, premise: str) -> Tokens:
    # Corpora differ in a prompt's case and punctuation, so the writer sees neither.
    plain = " ".join(re.findall(r"\w+", premise.lower().replace("'", "")))
    return _bracketed(tokenizer, "[Premise:", plain, _LONGEST_PREMISE)


def later_hint(tokenizer: Tokenizer, sentence: str) -> Tokens:
    return _bracketed(tokenizer, "\n[Later:", sentence, _LONGEST_LATER)


def _bracketed(tokenizer: Tokenizer, opening: str, text: str, limit: int) -> Tokens:
    start, content, end = encode_texts(tokenizer, [opening, f" {text}", "]\n"])
    return start + content[:limit] + end
