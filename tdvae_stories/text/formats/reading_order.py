"""Sort the names in a folder as a book's chapters: by their numbers, however written, with a prologue first."""

import re
from collections.abc import Iterable
from itertools import pairwise, zip_longest
from pathlib import Path

from tdvae_stories.text.headings import ROMAN_NUMERAL

_TOKEN = re.compile(r"\d{1,100}|[^\W\d_]+")
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SUFFIX = re.compile(r"\.[a-z][a-z0-9_]*(?:\.gz)?$", re.IGNORECASE)
_CARDINALS = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred"
)
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth "
    "sixteenth seventeenth eighteenth nineteenth twentieth thirtieth fortieth fiftieth sixtieth seventieth eightieth "
    "ninetieth hundredth"
)
_VALUES = [*range(1, 20), *range(20, 101, 10)]
_NUMBERS = {
    word: value for words in (_CARDINALS, _ORDINALS) for word, value in zip(words.split(), _VALUES, strict=True)
}
_ROMAN_DIGITS = {"i": 1, "v": 5, "x": 10, "l": 50, "c": 100}
_BEFORE = ("dedication", "epigraph", "foreword", "preface", "introduction", "prologue", "prolog")
_AFTER = ("epilogue", "epilog", "afterword", "appendix", "acknowledgements", "acknowledgments")
_FRONT, _NUMBER, _WORD, _BACK = range(4)

_Key = list[tuple[int, int, str]]


def in_reading_order(paths: Iterable[Path]) -> list[Path]:
    tokens = {path: _tokens(path.name) for path in sorted(paths)}
    # With no numeral such as II or IX among them, C and L are letters, and I, V and X are in order as they are.
    has_roman = any(len(token) > 1 and _is_roman(token) for name in tokens.values() for token in name)
    return sorted(tokens, key=lambda path: _key(tokens[path], has_roman))


def _tokens(name: str) -> list[str]:
    tokens = _TOKEN.findall(_WORD_START.sub(" ", _SUFFIX.sub("", name)).lower())
    pairs = zip_longest(tokens, tokens[1:])
    return [token for token, following in pairs if token != "the" or following not in _BEFORE + _AFTER]


def _key(tokens: list[str], has_roman: bool) -> _Key:
    key: _Key = []
    spelt = 0  # the number that the latest words have spelt
    for token in tokens:
        if token == "and" and spelt >= 100:
            continue
        value = _NUMBERS.get(token, 0)
        if spelt and value == 100:
            value *= spelt
            key.pop()
        elif value and spelt >= 20 and spelt % (10 if value < 10 else 100) == 0:
            value += spelt
            key.pop()
        spelt = value
        key.append((_NUMBER, value, "") if value else _place(token, has_roman))
    return key


def _place(token: str, has_roman: bool) -> tuple[int, int, str]:
    if token.isdecimal():
        return _NUMBER, int(token), ""
    if has_roman and _is_roman(token):
        digits = [_ROMAN_DIGITS[letter] for letter in token]
        pairs = pairwise([*digits, 0])
        return _NUMBER, sum(-digit if digit < following else digit for digit, following in pairs), ""
    if token in _BEFORE:
        return _FRONT, _BEFORE.index(token), ""
    if token in _AFTER:
        return _BACK, _AFTER.index(token), ""
    return _WORD, 0, token


def _is_roman(token: str) -> bool:
    return token.isascii() and bool(re.fullmatch(ROMAN_NUMERAL, token.upper()))
