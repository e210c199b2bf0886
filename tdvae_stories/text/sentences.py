"""Split prose into sentences: spaCy's tokeniser knows the abbreviations, and the rules here know dialogue."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate, chain
from typing import TYPE_CHECKING

from tdvae_stories.text.normaliser import normalise
from tdvae_stories.text.story import Story

if TYPE_CHECKING:
    from spacy.language import Language

Text = str | Sequence[str]
"""Running text, or sentences that are already split."""

_TITLES = (
    "mr mrs ms dr st prof sgt capt cpt lt col cpl pvt maj gen cmdr adm gov sen rev fr mt mme mlle messrs vs e.g i.e"
)
_SPEECH_VERBS = (
    "said|says|say|asked|asks|ask|cried|cries|cry|shouted|shouts|shout|yelled|yells|yell|screamed|screams|scream|"
    "whispered|whispers|whisper|replied|replies|reply|answered|answers|answer|called|calls|exclaimed|exclaims|exclaim|"
    "demanded|demands|muttered|mutters|mutter|murmured|snapped|roared|bellowed|barked|hissed|growled|gasped|added|"
    "inquired|enquired|questioned|wondered|thought|repeated|responded|stammered|pleaded|begged|continued|interrupted"
)
_NAMED_SPEAKER = re.compile(rf"(?:[A-Z][\w'.-]* ){{1,3}}(?:\w+ly )?(?:{_SPEECH_VERBS})\b")
_UNNAMED_SPEAKER = re.compile(rf"(?:\w+ ){{0,3}}(?:{_SPEECH_VERBS})\b")
_NEXT_WORD = re.compile(r"[\"'(\[«¿¡—–-]*([\w']*)(\.?)")
_CLOSERS = "\"')]»」』）"
_UNSPACED_STOPS = "。！？"
_LONGEST_WORD = 40


def split_sentences(text: str) -> list[str]:
    """Normalise `text` and split it. A blank line ends a sentence, a wrapped line does not."""
    return story_from(text).sentences


def story_from(text: str) -> Story:
    """`split_sentences`, noting where the paragraphs start."""
    paragraphs = list(filter(None, (list(_split_paragraph(part)) for part in normalise(text).split("\n\n"))))
    starts = list(accumulate(map(len, paragraphs), initial=0))[:-1]
    return Story(list(chain.from_iterable(paragraphs)), paragraph_starts=starts)


def as_sentences(text: Text) -> list[str]:
    """Split running text. A list is taken as split: its entries are normalised and keep their places."""
    if isinstance(text, str):
        return split_sentences(text)
    sentences = []
    for index, sentence in enumerate(text):
        if not isinstance(sentence, str):
            raise TypeError(f"sentence {index + 1} should be a string, not {type(sentence).__name__}")
        if not sentence.strip():
            raise ValueError(f"sentence {index + 1} is empty")
        sentences.append(one_line(sentence) or sentence.strip())
    return sentences


def one_line(text: str) -> str:
    return normalise(text).replace("\n\n", " ")


def _split_paragraph(paragraph: str) -> Iterator[str]:
    ends = [0]
    for mark in _end_marks().finditer(paragraph):
        if mark.end() < len(paragraph) and _ends_sentence(paragraph, ends[-1], mark):
            ends.append(mark.end())
    # Marks with no word are no sentence: they stay with a neighbour.
    pieces = zip(ends, [*ends[1:], len(paragraph)], strict=True)
    starts = [start for start, end in pieces if any(map(str.isalnum, paragraph[start:end]))]
    if starts:
        for start, end in zip([0, *starts[1:]], [*starts[1:], len(paragraph)], strict=True):
            yield paragraph[start:end].strip()


def _ends_sentence(paragraph: str, start: int, mark: re.Match[str]) -> bool:
    stop, closers = mark["stop"], mark["closers"]
    if stop[-1] in _UNSPACED_STOPS:
        return True
    word = paragraph[max(mark.start() - _LONGEST_WORD, 0) : mark.start()].rpartition(" ")[2].lstrip("\"'([")
    rest = paragraph[mark.end() : mark.end() + 2 * _LONGEST_WORD]
    if not rest.startswith(" "):  # a forgotten space, as in "He left.She stayed."
        return not closers and bool(re.fullmatch(r"[a-z]{3,}[.!?]", word + stop) and re.match(r"[A-Z][a-z']", rest))

    rest = rest.lstrip()
    following = _NEXT_WORD.match(rest)
    assert following is not None
    next_word = following[1]
    opens_quote = rest[0] in "\"'«"
    is_stop_word = next_word.lower().partition("'")[0] in _english().Defaults.stop_words
    goes_on_in_lower_case = next_word[:1].islower() and not opens_quote
    has_capitals = not paragraph[start : start + _LONGEST_WORD].islower()

    if closers:
        if goes_on_in_lower_case:
            return stop == "." and not has_capitals and not _UNNAMED_SPEAKER.match(rest)
        is_name = next_word == "I" or not is_stop_word
        return stop == "." or not (is_name and _NAMED_SPEAKER.match(rest))
    if stop[-1] in "-—–":
        return False
    if stop.endswith(".."):
        return opens_quote or (next_word[:1].isupper() and next_word.partition("'")[0] != "I")
    if stop != ".":
        return not (goes_on_in_lower_case and has_capitals)
    if word.lower() in _TITLES.split() or (word.lower() == "no" and next_word.isdigit()):
        return False
    if word.isdigit() and len(word) < 3 and mark.start() == len(word):  # a list's number
        return False
    next_is_initial = len(next_word) == 1 and bool(following[2])
    if word == "I":
        return not next_is_initial
    if _is_abbreviation(word):
        return opens_quote or (next_word[:1].isupper() and is_stop_word and not next_is_initial)
    return True


@lru_cache(maxsize=65536)
def _is_abbreviation(word: str) -> bool:
    tokens = _english().tokenizer(word + ".")
    # spaCy also leaves the stop on words in scripts that it has no rule for.
    return word.isascii() and len(tokens[-1]) > 1 and tokens[-1].text[-2].isalpha()


@cache
def _end_marks() -> re.Pattern[str]:
    from spacy.pipeline import Sentencizer

    stops = re.escape("".join(Sentencizer.default_punct_chars))
    return re.compile(rf"(?P<stop>[{stops}]+|[-—–]+)(?P<closers>[{re.escape(_CLOSERS)}]*)")


@cache
def _english() -> "Language":
    from spacy.lang.en import English

    return English()
