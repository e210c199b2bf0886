"""Find a rare spelling that is one edit, or one sound, from a frequent name."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from lemminflect import getAllLemmas

from tdvae_stories.text import Story
from tdvae_stories.text.lexicon import SENTENCE_OPENERS, TITLES

_WORD = re.compile(r"(?<!\w')\b[^\W\d_]+(?:'[A-Z][^\W\d_]+)?")
_LENGTHS = range(3, 25)
_LEAST_MENTIONS = 3  # of the usual spelling, and so many times those of the rare one
_SOUNDS = [
    (re.compile(spelling), sound)
    for spelling, sound in [
        *(("ph|v", "f"), ("c(?=[eiy])|z", "s"), ("ch(?=[rl])|ck|c(?!h)|q", "k"), ("(?:ie|ey|ee|y)", "i")),
        *(("(?<=[aeiou])h$|(?<=[^aeiou])e$", ""), (r"(.)\1", r"\1")),
    ]
]
_LEAST_FOR_SOUND_AND_EDIT = 7  # letters: Katherine and Kathryn
_DERIVED = ("s", "es", "n")  # the Smiths; Russian


@dataclass(frozen=True)
class Drift:
    index: int
    spelling: str
    usual: str
    usual_index: int
    """The nearest sentence before it that has the usual spelling, or else the first after it."""
    usual_count: int


@dataclass
class _Name:
    places: list[int] = field(default_factory=list)
    """The sentence of each mention."""
    inside_sentences: int = 0
    """How often it has a capital where an ordinary word would not."""
    partners: list[set[str]] = field(default_factory=list)
    """For each mention, the words that go with it, such as a surname or "the"."""


def find_drifts(story: Story) -> Iterator[Drift]:
    names, lower_case = _capitalised_words(story)

    def is_ordinary(word: str) -> bool:
        plain = word.lower()
        return plain in lower_case or plain in SENTENCE_OPENERS or plain in TITLES or bool(getAllLemmas(plain))

    frequent = defaultdict(list)
    for word, name in names.items():
        mentions = name.inside_sentences if is_ordinary(word) else len(name.places)
        is_name = word.lower() not in TITLES and not (len(word) == min(_LENGTHS) and is_ordinary(word))  # New, Sea
        if is_name and mentions >= _LEAST_MENTIONS:
            for key in _keys(word):
                frequent[key].append(word)
    found = {}
    for word, name in names.items():
        if word.lower() in lower_case or (not name.inside_sentences and is_ordinary(word)):
            continue
        likes = {
            usual
            for key in _keys(word)
            for usual in frequent.get(key, ())
            if _may_drift(word, name, usual, names[usual])
        }
        if usual := max(sorted(likes), key=lambda usual: len(names[usual].places), default=None):
            places = names[usual].places
            for index in name.places:
                found[index] = Drift(index, word, usual, places[max(0, bisect(places, index) - 1)], len(places))
    return (found[index] for index in sorted(found))


def _capitalised_words(story: Story) -> tuple[dict[str, _Name], set[str]]:
    names: dict[str, _Name] = defaultdict(_Name)
    lower_case = set()
    headings = set(story.headings)
    for index, sentence in enumerate(story.sentences):
        found = [] if index in headings else list(_WORD.finditer(sentence))
        lower_case |= {word[0] for word in found if word[0].islower()}
        partners = defaultdict(set)
        inside = set()
        for first, second in pairwise(found):
            between = sentence[first.end() : second.start()]
            if between in (" ", ", ") or (between == ". " and first[0].lower() in TITLES):
                inside.add(second.start())
            if (
                between == " "
                and first[0].istitle()
                and second[0].istitle()
                and first[0].lower() not in SENTENCE_OPENERS
            ):
                partners[first.start()].add(second[0])
                partners[second.start()].add(first[0])
            if between == " " and first[0].lower() == "the":  # a thing, if the usual name never takes the article
                partners[second.start()].add("the")
        for word in found:
            if word[0][0].isupper() and not word[0].isupper() and len(word[0]) in _LENGTHS:
                name = names[word[0]]
                name.places.append(index)
                name.inside_sentences += word.start() in inside
                name.partners.append(partners[word.start()])
    return names, lower_case


def _may_drift(word: str, name: _Name, usual: str, usual_name: _Name) -> bool:
    count = len(usual_name.places)
    if len(name.places) > min(count / _LEAST_MENTIONS, max(2, min(4, count // 20))):
        return False
    if any(
        longer == shorter + end
        for shorter, longer in ((word, usual), (usual, word))
        for end in _DERIVED
        if shorter[-1:] != end
    ):
        return False
    # Someone who is named beside the other, or with a surname of their own, is someone else.
    known = set().union(*usual_name.partners)
    if set(name.places) & set(usual_name.places) or any(
        partners and not partners & known for partners in name.partners
    ):
        return False
    sounds = _sound(word), _sound(usual)
    if sounds[0] == sounds[1] or (len(usual) >= _LEAST_FOR_SOUND_AND_EDIT and _is_one_edit(*sounds)):
        return True
    # Another first letter makes another name, as Harry and Larry are, unless it sounds the same.
    return word[0] == usual[0] and _is_one_edit(word, usual)


def _keys(word: str) -> set[str]:
    """Return strings of which two words share one if they are one edit apart, in spelling or in sound."""
    return {form[:at] + form[at + 1 :] for form in (word.lower(), _sound(word)) for at in range(len(form) + 1)}


def _sound(word: str) -> str:
    word = word.lower()
    for spelling, sound in _SOUNDS:
        word = spelling.sub(sound, word)
    return word


def _is_one_edit(first: str, second: str) -> bool:
    """Tell whether one letter is added, dropped or changed, or two neighbours have changed places."""
    at = next(
        (at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other),
        min(len(first), len(second)),
    )
    first = first[at:]
    second = second[at:]
    return first[1:] in (second, second[1:]) or first == second[1:] or first[1::-1] + first[2:] == second
