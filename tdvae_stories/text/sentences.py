"""Turn running text, or a list of sentences, into a `Story`."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from tdvae_stories.text.headings import SCENE_BREAK_MARK, is_labelled_heading, is_numeral, is_title
from tdvae_stories.text.normaliser import INVISIBLE, SURROGATE, normalise, paragraphs
from tdvae_stories.text.spans import find_spans
from tdvae_stories.text.splitter import split_paragraph
from tdvae_stories.text.story import Story

Text = str | Sequence[str]
"""Running text, or sentences that are already split."""

# Any row of symbols, but not a silence such as "..." or "?!".
_ORNAMENT = re.compile(r"[^\w.!?\"'()\[\]\\>,:;]+")


def split_sentences(text: str) -> list[str]:
    """Normalise `text` and split it. A blank line ends a sentence, a wrapped line does not."""
    return story_from(text).sentences


def story_from(
    text: str,
    prompt: str | None = None,
    *,
    shown: str | None = None,
    is_labelled: Callable[[str], bool] = is_labelled_heading,
) -> Story:
    """Split as `split_sentences` does, and also find the spans, paragraphs, scenes and headings.

    Args:
        text: Running text.
        prompt: The prompt that it answers.
        shown: What to split instead: a copy of `text` of the same length, in which a reader has hidden some parts.
        is_labelled: A test of whether a paragraph's words make it a heading, which is then one sentence.
    """
    shown = text if shown is None else shown
    sentences: list[str] = []
    headings: list[int] = []
    paragraph_starts = []
    scene_starts = []
    places = []
    place = 0
    opens_scene = False
    previous = ""
    for paragraph, is_heading in paragraphs(shown):
        has_label = is_labelled(paragraph)
        found = [paragraph] if has_label else list(split_paragraph(paragraph))
        if not found:
            opens_scene = opens_scene or bool(_ORNAMENT.fullmatch(paragraph))
            place += 0 if paragraph == SCENE_BREAK_MARK else _visible_length(paragraph)
            continue

        first = len(sentences)
        paragraph_starts.append(first)
        if is_heading or has_label or _is_unmarked_heading(paragraph, previous, opens_scene):
            headings.extend(range(first, first + len(found)))
            opens_scene = True
        elif opens_scene:
            scene_starts.append(first)
            opens_scene = False
        sentences += found
        for sentence in found:
            end = place + _visible_length(sentence)
            places.append((place, end))
            place = end
        previous = paragraph
    text = SURROGATE.sub("\ufffd", text)  # or the text could not be printed or saved
    return Story(sentences, prompt, paragraph_starts, text, partial(find_spans, shown, places), scene_starts, headings)


def as_sentences(text: Text) -> list[str]:
    """Split running text. A list is taken as split: its entries are normalised and keep their places."""
    if isinstance(text, str):
        return split_sentences(text)
    sentences = []
    for index, sentence in enumerate(text):
        if not isinstance(sentence, str):
            raise TypeError(f"sentence {index + 1} should be a string, not {type(sentence).__name__}")
        visible = INVISIBLE.sub("", sentence).strip()
        if not visible:
            raise ValueError(f"sentence {index + 1} is empty")
        sentences.append(one_line(sentence) or visible)
    return sentences


def one_line(text: str) -> str:
    return normalise(text).replace("\n\n", " ")


def _is_unmarked_heading(paragraph: str, previous: str, opens_scene: bool) -> bool:
    # What follows "Yours ever," is a signature, and one word inside a scene is more often a noise: "BANG".
    if not is_title(paragraph) or previous.endswith((",", ":")):
        return False
    return opens_scene or not previous or is_numeral(paragraph) or len(set(paragraph.split())) > 1


def _visible_length(text: str) -> int:
    return len(text) - text.count(" ")
