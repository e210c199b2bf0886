"""Split a normalised paragraph into sentences, by rules that know abbreviations and dialogue."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from tdvae_stories.text.lexicon import ABBREVIATIONS, SENTENCE_OPENERS, SHORT_FORMS, SPEECH_VERBS, TITLES

_UNSPACED_STOPS = "。！？"
_STOPS = ".!?‼‽⁇⁈⁉．｡﹒﹖﹗։؟۔।॥။።፧᙮᠃" + _UNSPACED_STOPS
_DASHES = "-—–"
_OPENING_QUOTES = "\"'«»‹›"
_END_MARK = re.compile(
    rf"(?P<stop>[{_STOPS}]+|[{_DASHES}]+)"
    r"(?P<closers>(?:[\"')\]»›」』）]|[«‹](?!\w)| [»›](?= |$))*)"
    r"(?P<footnotes>(?:\[(?:(?:note )?\d{1,3}|[A-Za-z]|citation needed)\]|[⁰¹²³⁴-⁹†‡])*)"
    r"(?P<dash>(?:--+|—+)(?=[\"']?[A-Z]))?"
)
_SPEECH_VERB = "|".join(sorted(SPEECH_VERBS))
_NAMED_SPEAKER = re.compile(rf"(?:[A-Z][\w'.-]* ){{1,3}}(?:\w+ly )?(?:{_SPEECH_VERB})\b")
_UNNAMED_SPEAKER = re.compile(rf"(?:\w+ ){{0,3}}(?:{_SPEECH_VERB})\b")
_NEXT_WORD = re.compile(r"[\"'(\[«»‹›¿¡—–-]*([\w']*)(\.?)")
_BEFORE_A_WORD = re.compile(r"--|[—–(\[\"«»]|[,;:](?!\d)")
_UNSPACED_SPEECH = re.compile(r"\"[A-Z]|'(?:[A-Z][a-z]|[AI]\b)")
_DASH = re.compile(r"--+|—+| [-–] ")
_INITIALS = re.compile(r"(?:.*[^A-Z])?[A-Z]|(?:.*[-/])?[a-z]|\d*[ap]\.m")
_NO_VOWELS = re.compile(r"(?!.*(.)\1)[B-DF-HJ-NP-TV-XZb-df-gj-np-tv-xz][b-df-gj-np-tv-xz]{1,3}")
_LONGEST_WORD = 40
_LONGEST_ASIDE = 200


def split_paragraph(paragraph: str) -> Iterator[str]:
    ends = [0]
    for mark in _END_MARK.finditer(paragraph):
        is_only_a_dash = mark["stop"][0] in _DASHES and not mark["closers"]
        if not is_only_a_dash and mark.end() < len(paragraph) and (end := _sentence_end(paragraph, ends[-1], mark)):
            ends.append(end)
    # Marks with no word are no sentence: they stay with a neighbour.
    pieces = pairwise([*ends, len(paragraph)])
    starts = [start for start, end in pieces if any(map(str.isalnum, paragraph[start:end]))]
    if starts:
        for start, end in pairwise([0, *starts[1:], len(paragraph)]):
            yield paragraph[start:end].strip()


def _sentence_end(paragraph: str, start: int, mark: re.Match[str]) -> int | None:
    """Return where the sentence that began at `start` ends, if it ends at this mark."""
    stop = mark["stop"]
    closers = mark["closers"]
    end = mark.end()
    if stop[-1] in _UNSPACED_STOPS:
        return end
    word = paragraph[max(mark.start() - _LONGEST_WORD, 0) : mark.start()].rpartition(" ")[2].lstrip("\"'([")
    rest = paragraph[end : end + 2 * _LONGEST_WORD]

    if mark["dash"]:  # "closed.--Nobody", but not "and--snap!--Tom fell"
        if stop != "." and (stop[-1] not in "!?" or re.match(r"I\b", rest) or _in_aside(paragraph, start, mark)):
            return None
    elif rest[0] != " ":  # a forgotten space
        if not closers:  # "He left.She stayed."
            return end if re.fullmatch(r"[a-z]{3,}[.!?]", word + stop) and re.match(r"[A-Z][a-z']", rest) else None
        if not (_UNSPACED_SPEECH.match(paragraph, end - 1) and stop[-1] in ".!?" and stop[-2:] != ".."):
            return None
        if len(closers) > 1 or _opens_speech(paragraph, end - 1):  # 'he whispered."Go home."'
            end -= 1
            rest = closers[-1] + rest
            closers = closers[:-1]
    elif stop[-1] in "!?" and (dash := _DASH.match(rest) or _DASH.match(rest, 1)):  # "and -- snap! -- it flew up"
        goes_on = rest[dash.end() :].lstrip()[:1].islower() and _has_capitals(paragraph, start)
        if goes_on or (not closers and _in_aside(paragraph, start, mark)):
            return None

    is_list_number = word.isdigit() and len(word) < 3 and mark.start() == len(word)
    if is_list_number and stop == "." and not closers:
        return None
    return end if _ends_sentence(word, stop, closers, rest.lstrip(), _has_capitals(paragraph, start)) else None


def _ends_sentence(word: str, stop: str, closers: str, rest: str, has_capitals: bool) -> bool:
    """Judge `word + stop + closers` by the text that follows it."""
    following = _NEXT_WORD.match(rest)
    assert following is not None
    next_word = following[1]
    opens_quote = rest[0] in _OPENING_QUOTES
    is_opener = next_word.lower().partition("'")[0] in SENTENCE_OPENERS
    goes_on_in_lower_case = next_word[:1].islower() and not opens_quote

    if closers:
        if goes_on_in_lower_case:
            return stop == "." and not has_capitals and not _UNNAMED_SPEAKER.match(rest)
        is_name = next_word == "I" or not is_opener
        return stop == "." or not (is_name and _NAMED_SPEAKER.match(rest))
    if stop.endswith(".."):
        return opens_quote or (next_word[:1].isupper() and next_word.partition("'")[0] != "I")
    if stop != ".":
        return not (goes_on_in_lower_case and has_capitals)

    if not word.isalpha():
        word = _BEFORE_A_WORD.split(word)[-1].lstrip("'")
    if word.lower().rpartition("-")[2] in TITLES or (word.lower() == "no" and next_word.isdigit()):
        return False
    next_is_initial = len(next_word) == 1 and bool(following[2])
    if word == "I":
        return not next_is_initial
    if word in ABBREVIATIONS or (word.isascii() and _INITIALS.fullmatch(word)):
        return opens_quote or (next_word[:1].isupper() and is_opener and not next_is_initial)
    if (goes_on_in_lower_case and has_capitals) or rest[0].isdigit():
        return not (word.lower() in SHORT_FORMS or _NO_VOWELS.fullmatch(word))
    return word not in ("INT", "EXT") or not next_word.isupper()


def _has_capitals(paragraph: str, start: int) -> bool:
    """Tell whether the sentence is capitalised. A writer who uses no capitals starts sentences in lower case too."""
    return not paragraph[start : start + _LONGEST_WORD].islower()


def _in_aside(paragraph: str, start: int, mark: re.Match[str]) -> bool:
    """Tell whether a dash has opened an aside. One at the start of the sentence opens speech instead."""
    return len(_DASH.findall(paragraph, max(start + 3, mark.start() - _LONGEST_ASIDE), mark.start())) % 2 == 1


def _opens_speech(paragraph: str, place: int) -> bool:
    return bisect_left(_quote_places(paragraph, paragraph[place]), place) % 2 == 0


@lru_cache(maxsize=2)
def _quote_places(paragraph: str, quote: str) -> list[int]:
    return [match.start() for match in re.finditer(rf"(?<!\w){quote}|{quote}(?!\w)", paragraph)]
