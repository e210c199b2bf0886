"""Token features that need no model: a token's word class, whether it is in speech, and where else it occurs."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from tdvae_stories.lm.ragged import Tokens, pool_rows

WORD_CLASSES = (
    *("he", "she", "I", "we", "you", "they", "past", "present", "name", "not"),
    *("quote opens", "quote closes", "capital", "word goes on"),
)
ECHOES = 6
"""How many numbers `echoes` gives for a token."""
MENTIONS = 5
"""How many numbers `mentions` gives for a token."""

_REACH = 768  # tokens
_NEAR_SENTENCES = 6
_MANY = 8  # counts stop here, so that a novel's look like a short story's


class Elsewhere(NamedTuple):
    """What a book holds outside the part that is being read."""

    tokens: Collection[int]
    names: Sequence[tuple[int, ...]]
    """Each mention of a name."""


NOWHERE = Elsewhere((), ())


def is_speech(classes: Tensor) -> Tensor:
    """Return a mask [T] of the tokens whose latest quotation mark opened a speech, given their word classes [T, C]."""
    opens = classes[:, WORD_CLASSES.index("quote opens")]
    closes = classes[:, WORD_CLASSES.index("quote closes")]
    places = torch.arange(1, len(classes) + 1, device=classes.device)
    return (places * (opens > 0)).cummax(0).values > (places * (closes > 0)).cummax(0).values


def echoes(tokens: Tokens, seen_elsewhere: Collection[int] = ()) -> Tensor:
    """Return each token's repetition features [T, ECHOES].

    They say how recently the n-grams of 1, 2, 3 and 6 tokens that end here were last seen, how recently the token was
    seen the time before that, and whether it was ever seen.
    """
    latest: dict[tuple[int, ...], int] = {}
    before_latest: dict[tuple[int, ...], float] = {}
    distances = []
    for end in range(1, len(tokens) + 1):
        runs = [tuple(tokens[max(0, end - size) : end]) for size in (1, 2, 3, 6)]
        seen = [latest.get(run, -math.inf) for run in runs]
        distances.append([end - place for place in (*seen, before_latest.get(runs[0], -math.inf))])
        before_latest[runs[0]] = seen[0]
        latest.update(dict.fromkeys(runs, end))
    distance = torch.tensor(distances, dtype=torch.float32)
    nearness = (1 - distance.log() / (2 * math.log(_REACH))).masked_fill(distance > _REACH, 0)
    was_seen = distance[:, 0].isfinite() | torch.tensor([token in seen_elsewhere for token in tokens])
    return torch.cat([nearness, was_seen[:, None]], 1)


def name_spans(tokens: Tokens, classes: Tensor) -> list[tuple[int, int]]:
    """Find the names among `tokens`, given their word classes [T, C]."""
    is_name, is_capital, goes_on = (
        classes[:, WORD_CLASSES.index(name)].tolist() for name in ("name", "capital", "word goes on")
    )
    words = pairwise([*(at for at in range(len(tokens)) if not goes_on[at]), len(tokens)])
    return [(start, end) for start, end in words if is_name[start] or (is_capital[start] and end > start + 1)]


def mentions(
    tokens: Tokens, classes: Tensor, elsewhere: Sequence[Elsewhere] = (NOWHERE, NOWHERE)
) -> tuple[Tensor, Tensor]:
    """Return features [T, MENTIONS] of each name from the text before it, and the same from the text after it.

    A name may be several tokens long, and other tokens get zeros. The numbers are: one; how often the name is there;
    how near; how often another name that starts or ends alike is; and how often the commonest name is.
    """
    names = name_spans(tokens, classes)

    def counted(spans: list[tuple[int, int]], cast: Sequence[tuple[int, ...]]) -> Tensor:
        rows = torch.zeros(len(tokens), MENTIONS)
        counts: Counter[object] = Counter(key for name in cast for key in {name, name[0], name[-1]})
        commonest = max((counts[name] for name in cast), default=0)
        latest: dict[tuple[int, ...], int] = {}
        for start, end in spans:
            name = tuple(tokens[start:end])
            alike = max(counts[name[0]], counts[name[-1]]) - counts[name]
            nearness = max(0, 1 - math.log(abs(start - latest.get(name, math.inf))) / (2 * math.log(_REACH)))
            often, alike_often, most = (math.log1p(min(count, _MANY)) for count in (counts[name], alike, commonest))
            rows[start:end] = torch.tensor([1, often, nearness, alike_often, most])
            counts.update({name, name[0], name[-1]})
            latest[name] = start
            commonest = max(commonest, counts[name])
        return rows

    return counted(names, elsewhere[0].names), counted(names[::-1], elsewhere[1].names)


def usage(classes: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Return how much each word class is used [T, C] in the few sentences before a token's own, and in those after."""
    by_sentence = pool_rows(classes, lengths, "sum")
    padded = torch.nn.functional.pad(by_sentence, (0, 0, _NEAR_SENTENCES, _NEAR_SENTENCES))
    windows = padded.unfold(0, _NEAR_SENTENCES, 1).sum(-1).log1p() / 2
    before = windows[: len(lengths)]
    after = windows[-len(lengths) :]
    return before.repeat_interleave(lengths, 0), after.repeat_interleave(lengths, 0)
