"""Tell headings that carry no markup, and the line ends that close a paragraph."""

import re

from tdvae_stories.text.lexicon import SENTENCE_OPENERS
from tdvae_stories.text.rewriter import Rewriter

# The normaliser's notes to itself. It removes control characters first, so no text can hold these.
HEADING_MARK = "\x01"
SCENE_BREAK_MARK = "\x02"

ROMAN_NUMERAL = r"(?=[IVXLC])C{0,3}(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,3})(?<=[IVXLC])"
_NUMBER_WORD = (
    "(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
    "|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|(?:the )?(?:first|second|third|last))"
)
_NUMBER = rf"(?:\d{{1,4}}(?:\.\d\d?)?|{ROMAN_NUMERAL}|(?i:{_NUMBER_WORD}(?:[ -]{_NUMBER_WORD}){{0,2}}))"
_LABEL = rf"(?i:chapter|chap\.|ch\.|part|book|volume|act|scene|canto|episode|stave) {_NUMBER}"
_LEADING_LABEL = re.compile(rf"\A(?:{_LABEL}\b[.:]?|{_NUMBER}[.:)])(?: [-—–]+)? (?=\S)", re.IGNORECASE)
_DIVISION = re.compile(
    rf"(?:{_LABEL}|(?i:prologue|epilogue|interlude|preface|foreword|afterword))"
    r"(?:[.:]?|(?P<mark>[.:,] | ?[-—–]+ ?| )(?P<title>\S.*))"
)
_SCENE_HEADING = re.compile(
    r"(?:\d+ )?(?:INT|EXT|EST|INT\.? ?/ ?EXT|EXT\.? ?/ ?INT|I/E)(?:\. ?| (?=[^a-z]*$))\S.*|(?:Int|Ext)\. [A-Z].*\w"
    r"|(?i:(?:int|ext)\. .* [-–—] (?:day|night))"
)
_NUMERAL = re.compile(rf"\d{{1,3}}\.?|(?!I\.){ROMAN_NUMERAL}\.?")
_ONE_SENTENCE = re.compile(r"(?:[^.!?]|(?<=Mr|Dr|St)\.|(?<=Mrs)\.)+(?:[.!?]+[\"'”’)]?|[\"'”’)])")
_WORD = re.compile(r"[^\W\d_][\w'’]*")
_SMALL_WORDS = frozenset(
    {"a", "an", "and", "as", "at", "but", "by", "for", "from", "in", "of", "on", "or", "the", "to", "with"}
)
_FINISHED = re.compile(rf"(?:[.!?。！？][ \"'”’)\]»«]*|[-—–][\"”’]|[{HEADING_MARK}{SCENE_BREAK_MARK}])$")
_LINE_END = re.compile(r"\n(?<=[^\n]\n)(?= ?[^\sa-z])")
_TWO_LINES = re.compile(r"(.*)\n?(.*)")
_LONGEST_HEADING = 100
_LONGEST_TITLE = 50
_LONGEST_WRAPPED_LINE = 130


def is_labelled_heading(line: str) -> bool:
    """Tell whether a line says that it is a heading: "Chapter 3: The Thaw", "Prologue" or "INT. BAKERY - DAWN"."""
    return len(line) <= _LONGEST_HEADING and (is_division(line) or is_scene_heading(line))


def is_division(line: str) -> bool:
    """Tell whether a line names a chapter, a part, an act or the like. "Part one was dull." does not."""
    if not (match := _DIVISION.fullmatch(line)):
        return False
    title = match["title"]
    if not title or _is_title_case(title):
        return True
    if match["mark"] in (" ", ", ", "-") or not title.lstrip("\"'“‘")[:1].isupper():
        return False
    if title[-1].isalnum():
        return True
    # With a full stop, "Part one: Get the money." is more likely a step in a plan.
    may_be_a_title = not title.endswith(".") or title.endswith("...") or line.lower().startswith("ch")
    return may_be_a_title and bool(_ONE_SENTENCE.fullmatch(title))


def without_label(line: str) -> str:
    """Return a title without the "Chapter 3:" or "III." before it."""
    return _LEADING_LABEL.sub("", line)


def is_scene_heading(line: str) -> bool:
    return bool(_SCENE_HEADING.fullmatch(line))


def is_numeral(line: str) -> bool:
    return bool(_NUMERAL.fullmatch(line))


def is_title(line: str) -> bool:
    """Tell whether a line looks like a title: a numeral, or a few capitalised words with no stop."""
    return len(line) <= _LONGEST_TITLE and (is_numeral(line) or (_is_bare(line) and _is_title_case(line)))


def end_paragraphs(rewriter: Rewriter) -> None:
    """Put a blank line around headings, and between the lines of text that has one paragraph a line."""
    text = rewriter.text
    if not _LINE_END.search(text):
        return
    is_wrapped = sum(size for size in map(len, text.split("\n")) if size > _LONGEST_WRAPPED_LINE) < len(text) / 2

    def line_end(match: re.Match[str]) -> str:
        before, line = _lines_before(text, match.start())
        below, after = _lines_after(text, match.end())
        if _stands_alone(before, line, below):
            return HEADING_MARK + "\n\n"
        return "\n\n" if _stands_alone(line, below, after) or (not is_wrapped and _is_finished(line)) else "\n"

    rewriter.sub(_LINE_END, line_end)


def _stands_alone(above: str, line: str, below: str) -> bool:
    """Tell whether `line` is a heading, and not a piece of a wrapped sentence."""
    if not line or len(line) > _LONGEST_HEADING or below[:1].islower():
        return False
    follows_an_ending = not above or _is_finished(above) or is_labelled_heading(above)
    if is_labelled_heading(line):
        return follows_an_ending or len(above) <= _LONGEST_TITLE or len(above) > _LONGEST_WRAPPED_LINE
    if not (follows_an_ending and below and len(line) <= _LONGEST_TITLE):
        return False
    if not is_title(line):
        return _is_bare(line) and line[0].isupper() and len(below) > _LONGEST_WRAPPED_LINE
    next_word = below.partition(" ")[0]
    next_word_would_fit = len(line) + len(next_word) < len(below)
    opens_a_sentence = (
        (next_word.istitle() and next_word.lower() in SENTENCE_OPENERS)
        or below[0] in '"“'
        or is_labelled_heading(below)
    )
    return opens_a_sentence or (next_word_would_fit and not is_title(below))


def _is_title_case(line: str) -> bool:
    words = _WORD.findall(line)
    if not words:
        return True
    return words[0][0].isupper() and words[-1][0].isupper() and all(w[0].isupper() or w in _SMALL_WORDS for w in words)


def _is_bare(line: str) -> bool:
    """Tell whether a line is words with no quotes around them, no stop after them, and no speaker's colon."""
    return line[:1].isalnum() and line[-1].isalnum() and ":" not in line and bool(_WORD.search(line))


def _is_finished(line: str) -> bool:
    return bool(_FINISHED.search(line[-8:]))


def _lines_before(text: str, end: int) -> tuple[str, str]:
    start = text.rfind("\n", 0, end) + 1
    return text[text.rfind("\n", 0, max(start - 1, 0)) + 1 : start].strip(), text[start:end].strip()


def _lines_after(text: str, start: int) -> tuple[str, str]:
    match = _TWO_LINES.match(text, start)
    assert match is not None
    return match[1].strip(), match[2].strip()
