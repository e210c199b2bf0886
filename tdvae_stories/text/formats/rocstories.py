"""Read stories in tables: ROCStories, the Story Cloze test, and any CSV with a column of text."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.records import csv_records, find_header
from tdvae_stories.text.sentences import one_line, story_from
from tdvae_stories.text.story import Numbered, Story

SENTENCE_COLUMN = re.compile(r"(?:input)?sentence(\d+)")
_ENDINGS = ("randomfifthsentencequiz1", "randomfifthsentencequiz2")
_ANSWER = "answerrightending"


@dataclass(frozen=True)
class ClozeItem:
    """The start of a story, with its right ending and a wrong one."""

    context: list[str]
    right: str
    wrong: str


def has_sentence_columns(names: Collection[str]) -> bool:
    return "sentence1" in names or "inputsentence1" in names


def read_table(file: TextFile) -> Iterator[Numbered]:
    """Read one story a row. A Story Cloze row gets its right ending, where the file says which that is."""
    # Above numbered columns, "Story" is a title and not the header.
    is_numbered = any(find_header(line, has_sentence_columns) for _, line in islice(file.filled_lines(), 5))

    def is_header(names: Collection[str]) -> bool:
        return has_sentence_columns(names) or "text" in names or ("story" in names and not is_numbered)

    expected = "the columns sentence1, sentence2... or a column called text or story"
    for number, row in csv_records(file, is_header, expected):
        prompt = one_line(row.get("prompt", "")) or None
        if has_sentence_columns(row):
            ending = [_cloze_item(file, number, row).right] if row.get(_ANSWER) else []
            yield number, Story(row_sentences(row) + ending, prompt)
        else:
            yield number, story_from(row["text" if "text" in row else "story"], prompt)


def read_cloze(file: TextFile) -> Iterator[ClozeItem]:
    columns = "InputSentence1..., RandomFifthSentenceQuiz1 and 2, and AnswerRightEnding"
    for number, row in csv_records(file, lambda names: {*_ENDINGS, _ANSWER} <= set(names), columns):
        yield _cloze_item(file, number, row)


def row_sentences(row: dict[str, str]) -> list[str]:
    cells = sorted((int(match[1]), cell) for name, cell in row.items() if (match := SENTENCE_COLUMN.fullmatch(name)))
    return [sentence for _, cell in cells if (sentence := one_line(cell))]


def _cloze_item(file: TextFile, number: int, row: dict[str, str]) -> ClozeItem:
    if not re.fullmatch(r"[12]([.,]0+)?", row[_ANSWER]):
        raise file.error(number, f"AnswerRightEnding should be 1 or 2, not {row[_ANSWER]!r}")
    first, second = (one_line(row.get(name, "")) for name in _ENDINGS)
    if not (first and second):
        raise file.error(number, "an ending is missing")
    if row[_ANSWER][0] == "1":
        return ClozeItem(row_sentences(row), right=first, wrong=second)
    return ClozeItem(row_sentences(row), right=second, wrong=first)
