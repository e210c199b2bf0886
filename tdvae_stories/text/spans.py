"""Find where normalised sentences stand in the text that they came from."""

import re

from tdvae_stories.text.headings import HEADING_MARK, SCENE_BREAK_MARK
from tdvae_stories.text.hidden import HIDDEN_MARK
from tdvae_stories.text.normaliser import clean
from tdvae_stories.text.rewriter import TracingRewriter
from tdvae_stories.text.story import Span

_TREEBANK_QUOTE = re.compile("``|''")
_UNSEEN = re.compile(rf"[\s{HEADING_MARK}{SCENE_BREAK_MARK}]+")
_EMPHASIS = "*_~" + HIDDEN_MARK


def find_spans(text: str, places: list[Span]) -> list[Span]:
    """Turn places in `normalise(text)`, counted without white space, into offsets in `text`."""
    rewriter = TracingRewriter(text)
    clean(rewriter)
    rewriter.sub(_TREEBANK_QUOTE, '"')
    rewriter.sub(_UNSEEN, "")
    spans = [(rewriter.starts[start], rewriter.ends[end - 1]) for start, end in places]

    # A span takes in the emphasis at its edges, so that replacing it leaves no stray mark.
    done = 0
    for index, (start, end) in enumerate(spans):
        start = max(start, done)
        limit = spans[index + 1][0] if index + 1 < len(spans) else len(text)
        start = done + len(text[done:start].rstrip(_EMPHASIS))
        gap = text[end:limit]
        done = end + len(gap) - len(gap.lstrip(_EMPHASIS))
        spans[index] = start, done
    return spans
