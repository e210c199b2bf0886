"""What `rewrite` starts from: a sentence's likeliest fault, and the small edits that could mend it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import permutations

from lemminflect import getAllLemmas

from tdvae_stories.generation.gap import Revision
from tdvae_stories.scoring.analysis import Analysis
from tdvae_stories.scoring.checks import diagnose
from tdvae_stories.scoring.names import find_drifts
from tdvae_stories.scoring.reasons import about_drift
from tdvae_stories.text.verbs import inflected
from tdvae_stories.text.words import PRONOUNS

_WORD = re.compile(r"[^\W\d_]+")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+\b|\b[A-Z][a-z]+(?= [a-z]+ed\b| said\b|'s\b)")
_NEAR = 30  # sentences
_MOST_NAMES = 4
_PRONOUN_FORMS = {form for forms in PRONOUNS.values() for form in forms}
_NO_VERB_NEXT = re.compile(
    r"(?:^|\b(?:the|an?|his|her|my|their|our|its|to|of|in|on|at|with|ha[sd]|have|was|were|is|are|not|\w+'[st]) )$",
    re.IGNORECASE,
)
_BY_TENSE = {"is": "was", "am": "was", "are": "were", "can": "could", "will": "would"}


def revision_of(analysis: Analysis, index: int) -> Revision:
    story = analysis.story.sentences
    sentence = story[index]
    if drift := next((drift for drift in find_drifts(analysis.story) if drift.index == index), None):
        reason = about_drift(drift.spelling, drift.usual, drift.usual_count)
        return Revision(sentence, reason, [re.sub(rf"\b{drift.spelling}\b", drift.usual, sentence)])
    _, word, reason = diagnose(analysis, index)
    near = [*story[max(0, index - _NEAR) : index], *story[index + 1 : index + _NEAR]]
    # The critic may have the kind wrong, so the ranking sees the edits for every kind.
    edits = [*_renamed(sentence, word, near), *_in_other_persons(sentence), *_in_other_tenses(sentence)]
    return Revision(sentence, reason, [edit for edit in dict.fromkeys(edits) if edit != sentence])


def _renamed(sentence: str, word: str, near: Sequence[str]) -> Iterator[str]:
    names = Counter(name for text in near for name in _NAME.findall(text) if not getAllLemmas(name.lower()))
    names = Counter({name: count for name, count in names.items() if name.lower() not in _PRONOUN_FORMS})
    for old in [word] if word[:1].isupper() and word.lower() not in _PRONOUN_FORMS else _NAME.findall(sentence)[:1]:
        for name, _ in names.most_common(_MOST_NAMES):
            yield re.sub(rf"\b{re.escape(old)}\b", name, sentence)


def _in_other_persons(sentence: str) -> Iterator[str]:
    for old, new in permutations(["I", "he", "she"], 2):
        # "her" is both "him" and "his", and without a parse each is tried.
        for order in (1, -1):
            forms = dict(zip(PRONOUNS[old][:3][::order], PRONOUNS[new][:3][::order], strict=True))
            yield _replaced(sentence, forms | {PRONOUNS[old][4]: PRONOUNS[new][4]})


def _in_other_tenses(sentence: str) -> Iterator[str]:
    found = {word.lower() for word in _WORD.findall(sentence)}
    for old, new in ((("VBZ",), "VBD"), (("VBZ", "VBP"), "VBD"), (("VBD",), "VBZ"), (("VBD",), "VBP")):
        forms = {word: form for word in found if (form := inflected(word, old, new))}
        irregular = (
            _BY_TENSE if new == "VBD" else {"was": "is" if new == "VBZ" else "am", "were": "are", "could": "can"}
        )
        yield _replaced(sentence, forms | irregular, only_verbs=True)


def _replaced(sentence: str, forms: dict[str, str], only_verbs: bool = False) -> str:
    """Replace words outside speech. With `only_verbs`, not those that follow a word which no finite verb follows."""

    def form(word: re.Match[str]) -> str:
        before = sentence[: word.start()]
        is_kept = before.count('"') % 2 or before.endswith("'") or (only_verbs and _NO_VERB_NEXT.search(before))
        if is_kept or (new := forms.get(word[0].lower())) is None:
            return word[0]
        return new.capitalize() if new == "i" or not _WORD.search(before) else new

    return _WORD.sub(form, sentence)
