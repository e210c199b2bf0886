"""A narration's tense and person, and how a beat of an outline would be told in them."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from lemminflect import getAllLemmas

from tdvae_stories.text.verbs import inflected
from tdvae_stories.text.words import words

_SPEECH = re.compile(r'"[^"]*"?')
_PAST = {"was", "were", "had", "said", "did", "could", "went", "came", "took", "saw", "knew", "felt", "thought"}
_PRESENT = {"am", "is", "are", "has", "says", "say", "does", "can", "goes", "comes", "takes", "know", "feel", "i'm"}
_SENTENCES_FOR_A_VOICE = 30
# A word such as "dreams" is taken for a verb only after what could be its subject, or in a list of verbs.
_BEFORE_A_VERB = re.compile(
    r"(?:\b(?:he|she|it|who|that|and|but|then|narrator|\w+ly|[A-Z]\w*(?<!\bThe)(?<!\bHis)(?<!\bHer))"
    r"|(?:^|, |\b(?:and|but|as|while|when) )(?:[Tt]he|[Aa]n?|[Hh]is|[Hh]er)(?: [\w'-]+){1,2})\s$"
)
_NARRATOR = re.compile(r"\b[Tt]he narrator('s)?\b")


class Voice(NamedTuple):
    tense: Literal["past", "present"]
    person: Literal["first", "second", "third"]


def voice_of(story: Sequence[str]) -> Voice | None:
    """Judge by the latest sentences, outside speech. A story with no narration has none."""
    if not (narration := words(_SPEECH.sub(" ", " ".join(story[-_SENTENCES_FOR_A_VOICE:])))):
        return None
    past = sum(word in _PAST or word.endswith("ed") for word in narration)
    first, second = (sum(word in forms for word in narration) for forms in (("i", "my", "me"), ("you", "your")))
    return Voice(
        "present" if sum(word in _PRESENT for word in narration) > past else "past",
        "third" if max(first, second) < len(narration) / 60 else "first" if first >= second / 2 else "second",
    )


def in_voice(beat: str, voice: Voice | None) -> str:
    """Turn "The narrator finds a key" into "I found a key". It goes by rules, and may slip, so no user sees it."""
    if voice is None:
        return beat
    subject, target, owner = ("you", "you", "your") if voice.person == "second" else ("I", "me", "my")

    def verb(word: re.Match[str]) -> str:
        before = beat[: word.start()]
        if not _BEFORE_A_VERB.search(before) and getAllLemmas(word[0], "NOUN"):
            return word[0]
        is_narrators = re.search(r"narrator (?:\w+ly )?$|^The narrator .*\b(?:and|then) $", before)
        tag = "VBD" if voice.tense == "past" else "VBP" if is_narrators else "VBZ"
        return inflected(word[0], ["VBZ"], tag) or word[0]

    def pronoun(name: re.Match[str]) -> str:
        rest = words(name.string[name.end() :])
        acts = not name.start() or (rest and not rest[0].endswith("ing") and getAllLemmas(rest[0], "VERB"))
        word = owner if name[1] else subject if acts else target
        return word if name.start() else word.capitalize()

    return _NARRATOR.sub(pronoun, re.sub(r"(?<!')\b[a-z]+s\b", verb, beat))
