"""Read stories in plain text and Markdown. What is not story is hidden in place, so that spans point into the file."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from tdvae_stories.text.formats.contents import hide_contents
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.gutenberg import hide_gutenberg
from tdvae_stories.text.formats.markdown import hide_markdown
from tdvae_stories.text.hidden import HIDDEN, hide
from tdvae_stories.text.sentences import story_from
from tdvae_stories.text.story import Numbered, Story

_END_TOKEN = r"(?:<\|end_?of_?text\|>|<\|eot_id\|>|<EOS>|<eos>|\[EOS\])"
# In the middle of a sentence a token is only mentioned. After a word, </s> closes struck-out text.
_SEPARATOR = re.compile(
    rf"(?:^\ufeff?|(?<=[.!?\"”']))[ \t]*+{_END_TOKEN}|{_END_TOKEN}(?=\s*$)|^</s>(?=\s*$)", re.MULTILINE
)
_LINE_END = re.compile(r"\s*\Z")
_START_TOKEN = re.compile(r"<\|(?:start|begin)_?of_?text\|>|<BOS>|<bos>")
_COMMENT_MARK = re.compile(r"\[[a-z]{1,2}\]")
_COMMENT_START = re.compile(rf"^({_COMMENT_MARK.pattern})\S", re.MULTILINE)
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")


def read_text(file: TextFile) -> Iterator[Numbered]:
    return _stories(file, _hide_exported_comments)


def read_markdown(file: TextFile) -> Iterator[Numbered]:
    return _stories(file, partial(hide_markdown, path=file.path))


def _stories(file: TextFile, hide_notes: Callable[[str], str]) -> Iterator[Numbered]:
    """Yield the whole file as one story, or the stories between tokens such as <|endoftext|>, one at a time."""

    def story_of(pieces: list[str]) -> Story:
        text = "".join(pieces)
        shown = hide_gutenberg(_START_TOKEN.sub(hide, _SEPARATOR.sub(hide, text)))
        return story_from(text, shown=hide_contents(hide_notes(shown)))

    pieces: list[str] = []
    first_line = 1
    is_first = True
    for number, line in enumerate(file.exact_lines(), 1):
        done = 0
        for separator in _SEPARATOR.finditer(line) if ">" in line or "]" in line else ():
            end = len(line) if _LINE_END.match(line, separator.end()) else separator.end()
            pieces.append(line[done:end])
            done = end
            story = story_of(pieces)
            if story.sentences or not is_first:  # a file may open with a separator
                yield first_line, story
                pieces = []
            first_line = number + 1 if end == len(line) else number
            is_first = False
        pieces.append(line[done:])
    story = story_of(pieces)
    if story.sentences or is_first:
        yield None if is_first else first_line, story


def _hide_exported_comments(text: str) -> str:
    """Hide the comments of a Google Docs export, which marks them with [a], [b]... and lists them at the end."""
    start = text.rfind("\n[a]") + 1
    if not start or _BLANK_LINE.search(text[start:].rstrip()):
        return text
    marks = set(_COMMENT_START.findall(text, start))
    if "[a]" not in marks or not marks.issubset(_COMMENT_MARK.findall(text, 0, start)):
        return text
    story = _COMMENT_MARK.sub(lambda mark: hide(mark) if mark[0] in marks else mark[0], text[:start])
    return story + HIDDEN * (len(text) - start)
