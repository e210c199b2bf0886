"""Plant faults of known kinds in a clean story, several at once and apart."""

import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tdvae_stories.generation.forger import Forger
from tdvae_stories.text.words import words
from tdvae_stories.training.critic import grammar
from tdvae_stories.training.critic.grammar import Parsed

_APART = 3  # sentences
_TRIES = 12
_LEAST_WORDS = 4  # of a sentence that is copied or moved: "Yes." fits anywhere
_SPELLINGS = {"C": "K", "K": "C", "y": "ie", "ie": "y", "a": "e", "e": "a", "i": "y", "n": "nn", "o": "a"}
_OPPOSED = (
    "good:bad happy:sad big:small large:tiny old:young hot:cold warm:cold light:dark open:closed opened:closed "
    "loved:hated love:hate liked:disliked always:never alive:dead full:empty loud:quiet won:lost easy:hard "
    "rich:poor early:late strong:weak wet:dry day:night morning:evening everyone:nobody first:last tall:short "
    "remembered:forgot accepted:refused quickly:slowly safe:dangerous black:white awake:asleep best:worst"
)
_OPPOSITES = dict(pair for words in _OPPOSED.split() for pair in (words.split(":"), words.split(":")[::-1]))


@dataclass(frozen=True)
class Line:
    text: str
    kind: str | None = None
    """The kind of the sentence's fault, if it has one."""
    was: str | None = None
    """The sentence before some of its words were changed."""


Edit = dict[int, list[Line]]
"""What stands in place of the clean sentence at each index."""


class Planter:
    """Plants faults in one story, with sentences and names from `others`. Each kind is a method that takes an index."""

    def __init__(
        self, story: list[Parsed], others: Sequence[list[Parsed]], rng: random.Random, forge: Forger | None
    ) -> None:
        self._story = story
        self._others = others
        self._rng = rng
        self._forge = forge
        self._texts = [sentence.text for sentence in story]
        self._names = grammar.character_names(story)

    def plant(self, kinds: Sequence[str]) -> list[Line]:
        """Plant one fault for each entry of `kinds`, where the story has a place for it."""
        edits: Edit = {}
        for kind in kinds:
            self._free = [at for at in range(1, len(self._story)) if all(abs(at - taken) >= _APART for taken in edits)]
            places = self._rng.sample(self._free, len(self._free))[: 1 if kind == "incoherent" else None]
            edits |= next(filter(None, map(getattr(self, f"_{kind}"), places)), {})
        return [line for at, text in enumerate(self._texts) for line in edits.get(at, [Line(text)])]

    def _name(self, at: int) -> Edit:
        known = set(re.findall(r"\w+", " ".join(self._texts[:at]))).intersection(self._names)
        if not (mentions := [word for word in self._story[at].doc if word.text in known]):
            return {}
        word = self._rng.choice(mentions)
        draw = self._rng.random()
        if draw < 0.15:
            names = [word.text.replace(old, new, 1) for old, new in _SPELLINGS.items()]
        elif draw < 0.5 and len(self._names) > 1:
            names = self._names
        else:
            names = [
                name for other in self._rng.choices(self._others, k=_TRIES) for name in grammar.character_names(other)
            ]
        names = [name for name in names if name not in self._texts[at]]
        return self._reworded(at, "name", {word.i: self._rng.choice(names)} if names else {})

    def _gender(self, at: int) -> Edit:
        old, new = self._rng.sample(["he", "she"], 2)
        is_known = any(old in sentence.persons for sentence in self._story[max(0, at - 6) : at])
        return self._reworded(at, "gender", grammar.in_person(self._story[at].doc, {old: new}) if is_known else {})

    def _tense(self, at: int) -> Edit:
        tense = self._story[at].tense
        near = Counter(sentence.tense for sentence in self._story[max(0, at - 5) : at + 4])
        other = "present" if tense == "past" else "past"
        is_settled = tense and near[tense] > 1 + 2 * near[other]
        return self._reworded(at, "tense", grammar.in_tense(self._story[at], other) if is_settled else {})

    def _viewpoint(self, at: int) -> Edit:
        sentence = self._story[at]
        told = Counter(person for sentence in self._story for person in sentence.persons)
        changes: grammar.Changes = {}
        if "I" in sentence.persons and any("I" in earlier.persons for earlier in self._story[:at]):
            changes = grammar.in_person(sentence.narration, {"I": self._rng.choice(["he", "she"]), "we": "they"})
        elif not told["I"] and (persons := sorted(sentence.persons & {"he", "she"})):
            name = next(
                (word.text for word in sentence.narration if word.text in self._names and word.dep_ == "nsubj"), None
            )
            changes = grammar.in_person(sentence.narration, {max(persons, key=told.__getitem__): "I"}, name)
        return self._reworded(at, "viewpoint", changes)

    def _repeat(self, at: int) -> Edit:
        if not (sentence := self._earlier(at, 30)):
            return {}
        spare = [word for word in sentence.doc[1:] if word.dep_ in ("amod", "advmod", "prep", "advcl") and word.head.i]
        dropped = [word.i for word in self._rng.choice(spare).subtree] if spare and self._rng.random() < 0.5 else []
        text = sentence.changed(dict.fromkeys(dropped if len(dropped) < len(sentence.doc) / 2 else [], ""))
        return {at: [Line(_tidied(text), "repeat"), Line(self._texts[at])]}

    def _intruder(self, at: int) -> Edit:
        text = self._rng.choice(self._rng.choice(self._others)).text
        if len(words(text)) < _LEAST_WORDS or text in self._texts:
            return {}
        kept = [Line(self._texts[at])] if self._rng.randrange(2) else []
        return {at: [Line(text, "intruder"), *kept]}

    def _order(self, at: int) -> Edit:
        other = self._rng.choice(self._free)
        length = self._rng.choice([0, 0, 0, 0, 1, 3])
        run = range(at, at + length)
        if self._texts[at] == self._texts[other] or other in (*run, run.stop) or not set(run) <= set(self._free):
            return {}
        if not length:
            return {at: [Line(self._texts[other], "order")], other: [Line(self._texts[at], "order")]}
        moved = [Line(self._texts[index], "order") for index in run]
        return {index: [] for index in run} | {other: [*moved, Line(self._texts[other])]}

    def _contradiction(self, at: int) -> Edit:
        if (
            not (sentence := self._earlier(at, 10))
            or len(sentence.narration) < len(sentence.doc)
            or "?" in sentence.text
        ):
            return {}
        opposites = [{word.i: _OPPOSITES[word.lower_]} for word in sentence.doc if word.lower_ in _OPPOSITES]
        changes = self._rng.choice(opposites) if opposites else grammar.negated(sentence)
        return (
            {at: [Line(_tidied(sentence.changed(changes)), "contradiction"), Line(self._texts[at])]} if changes else {}
        )

    def _incoherent(self, at: int) -> Edit:
        text = self._forge(self._texts[:at], self._rng.getrandbits(62)) if self._forge else None
        return {at: [Line(text, "incoherent")]} if text and text != self._texts[at] else {}

    def _reworded(self, at: int, kind: str, changes: grammar.Changes) -> Edit:
        text = _tidied(self._story[at].changed(changes))
        return {at: [Line(text, kind, self._texts[at])]} if changes and text != _tidied(self._texts[at]) else {}

    def _earlier(self, at: int, reach: int) -> Parsed | None:
        sentence = self._rng.choice(self._story[max(0, at - reach) : at])
        return sentence if len(words(sentence.text)) > _LEAST_WORDS else None


def retold(story: list[Parsed], rng: random.Random) -> list[str]:
    """Rewrite the whole story in another tense, gender or person.

    The result is labelled clean, so that the critic cannot use the rewriter's grammar errors to detect faults.
    """
    way = rng.choice(["tense", "gender", "viewpoint"])
    tenses = Counter(sentence.tense for sentence in story)

    def changes(sentence: Parsed) -> grammar.Changes:
        if way == "tense":
            return grammar.in_tense(sentence, "present" if tenses["past"] > tenses["present"] else "past")
        if way == "viewpoint":
            return grammar.in_person(sentence.narration, {"I": person, "we": "they"})
        return {} if has_names else grammar.in_person(sentence.doc, {"he": "she", "she": "he"})

    has_names = bool(grammar.character_names(story))  # which would keep their gender
    person = min(["he", "she"], key=lambda person: sum(person in sentence.persons for sentence in story))
    return [_tidied(sentence.changed(changes(sentence))) for sentence in story]


def _tidied(text: str) -> str:
    """Mend the spacing that a word's removal or change leaves."""
    text = re.sub(r" +(?=[,.!?;]|'m\b)", "", text.replace("'m n't", "'m not"))
    return re.sub(r",+(?=[,.!?])", "", " ".join(text.split()))
