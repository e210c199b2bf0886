"""An outline: when each of its beats is due, and whether a sentence tells one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import torch
from lemminflect import getAllLemmas
from torch import Tensor

from tdvae_stories.lm.hints import keywords
from tdvae_stories.text.sentences import one_line
from tdvae_stories.text.words import PERSONAL_WORDS

TOLD = 0.5
"""The least value of `telling` at which a beat has happened."""
_COSINE_SHARE = 0.5
_LONGEST_BEAT = 2000  # characters
_BULLET = re.compile(r"\s*(?:[-*+•–]|\(?\d{1,3}[.)])\s+(?:\[[ xX]\]\s+)?")


def as_beats(outline: str | Sequence[str] | None) -> list[str]:
    """Normalise a list of beats, or a text with one a line. Bullets, numbers, headings and empty lines are dropped."""
    lines = outline.splitlines() if isinstance(outline, str) else list(outline or [])
    if not all(isinstance(line, str) for line in lines):
        raise TypeError("an outline should be a list of strings")
    if (longest := max(map(len, lines), default=0)) > _LONGEST_BEAT:
        raise ValueError(f"a beat has {longest:,} characters, and the limit is {_LONGEST_BEAT:,}: give one beat a line")
    lines = [line for line in lines if not re.match(r"\s*#+ ", line)]
    if len(lines) > 1 and not _BULLET.match(lines[0]) and all(_BULLET.match(it) for it in lines[1:] if it.strip()):
        lines = lines[1:]  # a title above a list
    beats = [one_line(line[bullet.end() :] if (bullet := _BULLET.match(line)) else line) for line in lines]
    if outline and not (beats := [beat for beat in beats if re.search(r"\w", beat)]):
        raise ValueError("the outline holds no beat")
    return beats


@dataclass(frozen=True)
class Progress:
    """How far a path has come through an outline. The beats share out the sentences that are left."""

    beats: int
    left: int
    """The number of sentences that are still to be written."""
    reserved: int = 0
    """The number of those, at the end, that no beat may take."""
    beat: int = 0
    """The index of the next beat, which is `beats` when none is left."""
    spent: int = 0
    """The number of sentences that were written while this beat was the next."""

    @property
    def is_pending(self) -> bool:
        return self.beat < self.beats

    @property
    def wait(self) -> int:
        """The number of sentences before the beat is due. One of its share is kept back for a second try."""
        return max(0, self._share - 2 - self.spent)

    @property
    def is_due(self) -> bool:
        return self.is_pending and not self.wait

    def advanced(self, has_happened: bool) -> Self:
        """Return the progress after one more sentence. A beat that has used up its share is passed over."""
        if self.is_pending and (has_happened or self.spent + 1 >= self._share):
            return replace(self, left=self.left - 1, beat=self.beat + 1, spent=0)
        return replace(self, left=self.left - 1, spent=self.spent + 1)

    @property
    def _share(self) -> int:
        pending = max(1, self.beats - self.beat)
        return (2 * (self.left - self.reserved + self.spent) + pending) // (2 * pending)


def telling(beat: str, beat_vector: Tensor, texts: Sequence[str], vectors: Tensor) -> Tensor:
    """Measure, from 0 to 1, how fully each text tells the beat: by their vectors [N, E], and by their words."""
    cosines = torch.cosine_similarity(vectors.float(), beat_vector.float(), dim=-1)
    return _COSINE_SHARE * cosines + (1 - _COSINE_SHARE) * cosines.new_tensor([coverage(beat, text) for text in texts])


def coverage(beat: str, text: str) -> float:
    """Return the share of the beat's keywords that the text has, in any form."""
    said = frozenset().union(*map(_forms, keywords(text)))
    wanted = [word for word in keywords(beat) if word.lower() not in PERSONAL_WORDS] or keywords(beat)
    return sum(not said.isdisjoint(_forms(word)) for word in wanted) / max(1, len(wanted))


@lru_cache(4096)
def _forms(word: str) -> frozenset[str]:
    return frozenset([word.lower(), *(lemma for lemmas in getAllLemmas(word.lower()).values() for lemma in lemmas)])
