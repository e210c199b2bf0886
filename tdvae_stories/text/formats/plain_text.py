"""Stories in plain text and Markdown. What is not story is skipped in place, so that spans point into the file."""

import re
from collections.abc import Iterator

from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.gutenberg import hide_gutenberg
from tdvae_stories.text.sentences import hide, story_from
from tdvae_stories.text.story import Numbered, Story

_END_TOKEN = r"(?:<\|end_?of_?text\|>|<\|eot_id\|>|<EOS>|<eos>|\[EOS\])"
# In the middle of a sentence a token is only mentioned. After a word, </s> closes struck-out text.
_SEPARATOR = re.compile(
    rf"(?:^\ufeff?|(?<=[.!?\"”']))[ \t]*+{_END_TOKEN}|{_END_TOKEN}(?=\s*$)|^</s>(?=\s*$)", re.MULTILINE
)
_LINE_END = re.compile(r"\s*\Z")
_START_TOKEN = re.compile(r"<\|(?:start|begin)_?of_?text\|>|<BOS>|<bos>")


def read_text(file: TextFile) -> Iterator[Numbered]:
    """The whole file as one story, or the stories between tokens such as <|endoftext|>, read one at a time."""
    pieces: list[str] = []
    first_line, is_first = 1, True
    for number, line in enumerate(file.exact_lines(), 1):
        done = 0
        for separator in _SEPARATOR.finditer(line) if ">" in line or "]" in line else ():
            end = len(line) if _LINE_END.match(line, separator.end()) else separator.end()
            pieces.append(line[done:end])
            done = end
            story = _story("".join(pieces))
            if story.sentences or not is_first:  # a file may open with a separator
                yield first_line, story
                pieces = []
            first_line, is_first = number + (end == len(line)), False
        pieces.append(line[done:])
    if (story := _story("".join(pieces))).sentences or is_first:
        yield None if is_first else first_line, story


def _story(text: str) -> Story:
    return story_from(text, shown=hide_gutenberg(_START_TOKEN.sub(hide, _SEPARATOR.sub(hide, text))))
