"""Rewrite a parsed sentence in another tense, person or gender, or negate it, and keep its grammar sound."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from lemminflect import getInflection, getLemma
from spacy.tokens import Doc, Token

from tdvae_stories.text.parser import parse
from tdvae_stories.text.words import PRONOUNS

_TENSES = {"VBD": "past", "VBZ": "present", "VBP": "present"}
_PAST_MODALS = {"can": "could", "ca": "could", "will": "would", "wo": "would", "'ll": "'d"}
_PAST_CONTRACTIONS = {"'s": " was", "'m": " was", "'re": " were", "'ve": "'d"}
_SUBJECTS = ("nsubj", "nsubjpass", "csubj", "expl")

Changes = dict[int, str]
"""Replacement words, by the index of the word that each replaces."""


@dataclass(frozen=True)
class Parsed:
    text: str
    doc: Doc
    narration: list[Token]
    """The sentence's words outside quoted speech."""

    @property
    def tense(self) -> str | None:
        """The tense of the narration's verbs, or None if they do not agree."""
        tenses = {_TENSES[word.tag_] for word in self.narration if word.tag_ in _TENSES}
        return tenses.pop() if len(tenses) == 1 else None

    @property
    def persons(self) -> set[str]:
        return {person for person, forms in PRONOUNS.items() for word in self.narration if word.lower_ in forms}

    def changed(self, changes: Mapping[int, str]) -> str:
        first = next((word.i for word in self.doc if word.is_alpha), None)

        def spelt(word: Token) -> str:
            new = changes.get(word.i, word.text)
            is_capital = new == "i" or word.i == first or (word.is_title and word.text != "I" and word.pos_ != "PROPN")
            return new[:1].upper() + new[1:] if word.i in changes and is_capital else new

        return "".join(spelt(word) + word.whitespace_ for word in self.doc) + self.text[len(self.doc.text) :]


def parse_story(sentences: Sequence[str]) -> list[Parsed]:
    story = []
    is_speech = False
    for text, doc in zip(sentences, parse(sentences), strict=True):
        narration = []
        for word in doc:
            starts_word = not word.i or bool(doc[word.i - 1].whitespace_)
            if word.text == '"' or (word.text == "'" and (starts_word or doc[word.i - 1].is_punct)):
                is_speech = starts_word
            elif not is_speech:
                narration.append(word)
        story.append(Parsed(text, doc, narration))
    return story


def character_names(story: Iterable[Parsed]) -> list[str]:
    """Return the one-word names that recur, and are at least once a subject."""
    names = [word for sentence in story for word in sentence.doc if is_name(word)]
    counts = Counter(word.text for word in names)
    return sorted({word.text for word in names if word.dep_ == "nsubj" and counts[word.text] > 1})


def is_name(word: Token) -> bool:
    is_whole = word.dep_ != "compound" and not any(child.dep_ == "det" for child in word.children)
    return word.tag_ == "NNP" and word.is_title and word.is_alpha and len(word) > 2 and is_whole


def in_tense(sentence: Parsed, tense: str) -> Changes:
    changes = {}
    for word in sentence.narration:
        if word.tag_ == "MD":
            changes[word.i] = _PAST_MODALS.get(word.lower_, word.lower_) if tense == "past" else _present_modal(word)
        elif _TENSES.get(word.tag_, tense) != tense:
            changes[word.i] = _conjugated(word, tense, _person_of(word))
    return changes


def in_person(words: Iterable[Token], persons: Mapping[str, str], name: str | None = None) -> Changes:
    """Change the pronouns of each key of `persons` to those of its value, and `name` to those of the first value."""
    changes = {}
    for word in words:
        found = [new for old, new in persons.items() if word.lower_ in PRONOUNS[old] and word.pos_ == "PRON"]
        if word.text == name and word.dep_ in ("nsubj", "nsubjpass", "dobj", "pobj"):
            found = list(persons.values())
        if found:
            changes[word.i] = form = PRONOUNS[found[0]][_case_of(word)]
            if form == PRONOUNS[found[0]][0]:
                changes |= {verb.i: _conjugated(verb, "present", found[0]) for verb in _present_verbs_of(word)}
    return changes


def negated(sentence: Parsed) -> Changes:
    """Negate the main clause, by adding a "not" or removing one."""
    root = sentence.doc[:].root
    if negations := [word for word in root.children if word.dep_ == "neg"]:
        return {word.i: "" for word in negations if word.lower_ == "not" or word.nbor(-1).lower_ not in ("ca", "wo")}
    verb = next((word for word in root.lefts if word.dep_ in ("aux", "auxpass")), root)
    if verb.tag_ not in (*_TENSES, "MD") or _subject_of(verb) is None:
        return {}
    if verb is not root or verb.pos_ == "AUX":
        return {verb.i: f"{verb.text} not"}
    do = {"VBD": "did", "VBZ": "does", "VBP": "do"}[verb.tag_] if verb.tag_ != "MD" else ""
    return {verb.i: f"{do} not {_lemma(verb)}".strip()}


def _conjugated(verb: Token, tense: str, person: str) -> str:
    lemma = _lemma(verb)
    is_singular = person in ("he", "she")
    if verb.text.startswith("'"):
        is_perfect = verb.lower_ in ("'d", "'ve") or (verb.dep_ == "aux" and verb.head.tag_ == "VBN")
        if tense == "past":
            return "'d" if is_perfect else _PAST_CONTRACTIONS.get(verb.lower_, verb.text)
        return "'s" if is_singular else "'ve" if is_perfect else "'m" if person == "I" else "'re"
    if lemma == "be":
        forms = ("was", "was", "were") if tense == "past" else ("am", "is", "are")
        form = forms[0 if person == "I" else 1 if is_singular else 2]
        return "'m " if form == "am" and _is_before_nt(verb) else form
    return getInflection(lemma, "VBD" if tense == "past" else "VBZ" if is_singular else "VB")[0]


def _present_modal(word: Token) -> str:
    forms = {"could": "ca", "would": "wo"} if _is_before_nt(word) else {"could": "can", "would": "will", "'d": "'ll"}
    return forms.get(word.lower_, word.lower_)


def _is_before_nt(word: Token) -> bool:
    return word.doc[word.i + 1 : word.i + 2].text == "n't"


def _lemma(verb: Token) -> str:
    return next(iter(getLemma(verb.lower_, "VERB")), verb.lower_)


def _subject_of(verb: Token) -> Token | None:
    head = verb.head if verb.dep_ in ("aux", "auxpass") else verb
    while not (subjects := [word for word in head.children if word.dep_ in _SUBJECTS]) and head.dep_ == "conj":
        head = head.head
    if subjects and subjects[0].dep_ == "expl":
        return next((word for word in head.children if word.dep_ == "attr"), None)
    return (
        head.head
        if subjects and head.dep_ == "relcl" and subjects[0].tag_ in ("WDT", "WP")
        else next(iter(subjects), None)
    )


def _person_of(verb: Token) -> str:
    """Return the person of the verb's subject: "I", "he" for any other singular, or "they" for a plural verb."""
    if (subject := _subject_of(verb)) is None:
        return "they" if verb.lower_ in ("were", "are") else "he"
    is_plural = subject.lower_ in ("we", "you", "they", "these", "those", "both") or subject.tag_ in ("NNS", "NNPS")
    return "they" if is_plural or subject.conjuncts else "I" if subject.lower_ == "i" else "he"


def _present_verbs_of(subject: Token) -> Iterator[Token]:
    for word in subject.doc:
        is_present = _TENSES.get(word.tag_) == "present"
        if is_present and not subject.conjuncts and (found := _subject_of(word)) is not None and found.i == subject.i:
            yield word


def _case_of(word: Token) -> int:
    """Return the word's grammatical case, as an index into a row of `PRONOUNS`."""
    if word.lower_ in ("her", "his") or word.pos_ == "PROPN":
        return 2 if word.tag_ == "PRP$" else 0 if word.dep_.startswith("nsubj") and word.pos_ == "PROPN" else 1
    return next(forms.index(word.lower_) for forms in PRONOUNS.values() if word.lower_ in forms)
