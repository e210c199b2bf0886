"""Find passages that a text has twice, whole or lightly edited, at any distance and in linear time."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import fmean

from tdvae_stories.text import Story
from tdvae_stories.text.speech import Speech
from tdvae_stories.text.words import content_words, ngrams, words

_SEED = 3  # words that must match exactly
_PLACES_KEPT = 6  # of each seed; a commoner one says nothing
_MOST_MATCHES = 48  # at one place; a text that loops would have no end of them
_LONGEST_EDIT = 7  # words between two seeds of one match
_MOST_DRIFT = 4  # words that one edit adds or removes
_LEAST_SHARE = 0.6  # of a sentence's words
_LEAST_SHARE_ALONE = 0.8  # a writer may well take up most of one sentence again
_LEAST_WORDS = 9
_LEAST_CONTENT_WORDS = 4
_LEAST_WORDS_OF_SPEECH = 18
_LONGEST_REFRAIN = 40  # words
_LETTER = re.compile(r"\b(?:letter|note|telegram|message|read|wrote|written)\b", re.IGNORECASE)
_QUOTING = re.compile(
    r"\b(?:letter|note|telegram|message|words?|re-?read|read|reading|wrote|written|repeat\w*|recit\w+|quot\w+|s[aui]ng"
    r"|song|remember\w*|recall\w*|echo\w*)\b",
    re.IGNORECASE,
)


@dataclass
class _Match:
    """A run of seeds that two places share. Places count words from the start of the text."""

    last: int
    distance: int
    pairs: dict[int, int] = field(default_factory=dict)
    """For each matched word, the place of its earlier twin."""


def find_repeats(story: Story) -> Iterator[tuple[range, range]]:
    """Yield the sentences of each passage that repeats, and those of its first telling."""
    headings = set(story.headings)
    sentences = [[] if index in headings else words(text) for index, text in enumerate(story.sentences)]
    owners = [index for index, sentence in enumerate(sentences) for _ in sentence]
    found = [
        pair
        for match in _matches([word for it in sentences for word in it])
        if (pair := _whole(match, owners, sentences))
    ]
    is_speech = _speech_flags(story)
    tellings = defaultdict(set)
    for again, first in found:
        tellings[first[0]].add(again[0])
        tellings[again[0]].add(first[0])
    taken: set[int] = set()
    for again, first in sorted(found, key=lambda pair: (pair[0][0], -len(pair[0]), pair[1][0])):
        size = sum(len(sentences[index]) for index in again)
        is_refrain = size <= _LONGEST_REFRAIN and max(len(tellings[again[0]]), len(tellings[first[0]])) > 1
        is_spoken = all(is_speech[index] for index in again)
        lead_in = " ".join(story.sentences[max(first[-1] + 1, again[0] - 2) : again[0] + 1])
        own_words = set(words(" ".join(story.sentences[first[0] : first[-1] + 1])))
        is_announced = any(cue.lower() not in own_words for cue in _QUOTING.findall(lead_in))
        is_quoted = is_spoken and (size < _LEAST_WORDS_OF_SPEECH or is_announced or not is_speech[first[0]])
        is_quoted |= _follows_a_letter(story, first) and _follows_a_letter(story, again)
        has_content = len(content_words(" ".join(story.sentences[again[0] : again[-1] + 1]))) >= _LEAST_CONTENT_WORDS
        if has_content and not (is_refrain or is_quoted) and taken.isdisjoint(again):
            taken.update(again)
            yield again, first


def _matches(text: list[str]) -> Iterator[_Match]:
    places: dict[tuple[str, ...], list[int]] = defaultdict(list)
    growing: list[_Match] = []
    seeds = ngrams(text, _SEED)
    for place, seed in enumerate(seeds):
        yield from (match for match in growing if place - match.last > _SEED + _LONGEST_EDIT)
        growing = [match for match in growing if place - match.last <= _SEED + _LONGEST_EDIT]
        # A match also goes on through a seed that is too common to be listed.
        twins = {*places[seed], *(place - it.distance for it in growing if seeds[place - it.distance] == seed)}
        for twin in sorted(twins):
            near = (it for it in growing if abs(it.distance - (place - twin)) <= _MOST_DRIFT)
            if (match := min(near, key=lambda it: abs(it.distance - (place - twin)), default=None)) is None:
                if len(growing) == _MOST_MATCHES or len(places[seed]) == _PLACES_KEPT:
                    continue
                growing.append(match := _Match(place, place - twin))
            match.last = place
            match.distance = place - twin
            match.pairs.update((place + at, twin + at) for at in range(_SEED))
        if len(places[seed]) < _PLACES_KEPT:
            places[seed].append(place)
    yield from growing


def _whole(match: _Match, owners: list[int], sentences: list[list[str]]) -> tuple[range, range] | None:
    """Return the sentences that a match mostly covers on both sides, if they hold enough words."""
    if len(match.pairs) < _LEAST_WORDS:
        return None
    sides = []
    both = [Counter(owners[place] for place in set(places)) for places in (match.pairs, match.pairs.values())]
    for counts, others in (both, both[::-1]):
        # An edit near a sentence's edge leaves words that no seed holds.
        shared = {word for index in others for word in sentences[index]}
        shares = {index: fmean(word in shared for word in sentences[index]) for index in counts}
        matched = (at for at in counts if counts[at] >= min(len(sentences[at]), max(_SEED, len(sentences[at]) / 3)))
        covered = [at for at in matched if shares[at] >= _LEAST_SHARE]
        is_loose = len(covered) == 1 and shares[covered[0]] < _LEAST_SHARE_ALONE
        if is_loose or sum(counts[index] for index in covered) < _LEAST_WORDS:
            return None
        sides.append(range(min(covered), max(covered) + 1))
    again, first = sides
    # A passage that is pasted several times in a row overlaps its own copy.
    return (again, range(first[0], min(first[-1] + 1, again[0]))) if first[0] < again[0] else None


def _speech_flags(story: Story) -> list[bool]:
    """Say of each sentence whether it holds speech."""
    plain = Speech.style_of(" ".join(story.sentences))
    starts = set(story.paragraph_starts)
    before = accumulate(
        enumerate(story.sentences),
        lambda state, it: plain if it[0] + 1 in starts else state.after([it[1]]),
        initial=plain,
    )
    return [
        state.is_open or bool(state.marks.search(text)) for state, text in zip(before, story.sentences, strict=False)
    ]


def _follows_a_letter(story: Story, passage: range) -> bool:
    return bool(_LETTER.search(" ".join(story.sentences[max(0, passage[0] - 2) : passage[0]])))
