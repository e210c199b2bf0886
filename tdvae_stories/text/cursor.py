"""A place in a draft, and the text to insert there: in the draft's own spacing, quotes and paragraphs."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tdvae_stories.text.lexicon import SPEECH_VERBS
from tdvae_stories.text.speech import Speech
from tdvae_stories.text.story import Story
from tdvae_stories.text.words import words

ENDING = re.compile(r"(?:[.!?。！？][\"')\]»」]*|[-—–][\"'])$")
_QUOTES = {
    ("“", "”"): "(?<!\\S)“",
    ("„", "“"): "„",
    ("« ", " »"): "«\\s",
    ("«", "»"): "«\\S",
    ("‘", "’"): "‘[A-Z]",
    ("'", "'"): "(?<!\\S)'[A-Z]",
    ('"', '"'): '(?<!\\S)"',
}
_SENTENCES_AHEAD = 5  # that are read to tell whether the text after the cursor starts inside a speech


@dataclass(frozen=True)
class Cursor:
    """The place between two texts. Either may be empty.

    Args:
        before: The text up to the cursor.
        after: The text from the cursor on.
        is_running_text: False if `before` came as a list of sentences, which has no spacing to match.
    """

    before: Story
    after: Story
    is_running_text: bool = True

    @cached_property
    def unfinished(self) -> str:
        """The start of the sentence that the cursor is in, if it is in one."""
        story = self.before
        if not (self.is_running_text and story.sentences) or ENDING.search(story.sentences[-1]):
            return ""
        is_heading = len(story.sentences) - 1 in story.headings
        return "" if is_heading or self._line_ends > 1 else story.sentences[-1]

    @cached_property
    def speech(self) -> Speech:
        """The state of speech after the last whole sentence. None stays open past the end of a paragraph."""
        story = self.before
        style = Speech.style_of(" ".join([*story.sentences, *self.after.sentences]))
        return style.after(self._paragraph)

    @property
    def resumes_in_speech(self) -> bool:
        """Whether the text after the cursor needs a speech to be open."""
        reopened = [self.unfinished] if self._splits_a_sentence else []
        return self.speech.closes_first([*reopened, *self.after.sentences[:_SENTENCES_AHEAD]])

    @property
    def following(self) -> list[str]:
        """The whole sentences after the new text. One that the cursor splits is begun again: see `ending`."""
        if not self._splits_a_sentence:
            return self.after.sentences
        space = " " * (self.before.text[-1].isspace() or self.after.text[0].isspace())
        return [self.unfinished + space + self.after.sentences[0], *self.after.sentences[1:]]

    def pieces(self, sentences: Sequence[str]) -> list[str]:
        """Return what to insert for each new normalised sentence, with the space or the paragraph break before it."""
        if not self.is_running_text:
            return [" " * (index > 0) + sentence for index, sentence in enumerate(sentences)]
        pieces: list[str] = []
        paragraph = list(self._paragraph)
        speech = self.speech
        for sentence in sentences:
            breaks = self._starts_paragraph(sentence, paragraph, speech)
            if pieces:
                pieces.append((self._paragraph_break if breaks else " ") + self._typeset(sentence))
            else:
                pieces.append(self._first_piece(sentence, breaks))
            paragraph = [sentence] if breaks else [*paragraph, sentence]
            speech = speech.after([sentence])
        return pieces

    def ending(self, sentences: Sequence[str]) -> str:
        """Return what must stand between the new sentences and the text after the cursor."""
        if not (self.is_running_text and sentences and self.after.sentences):
            return ""
        if self._splits_a_sentence:  # its second half would otherwise be left without a start
            return " " + self.before.text[self.before.spans[-1][0] :]
        space = self.after.text[: -len(self.after.text.lstrip())]
        if "\n" in space:
            return ""
        breaks = 0 in self.after.headings or self._line_ends > 1
        breaks |= not space and self._starts_paragraph(
            self.after.sentences[0], sentences[-1:], self.speech.after(sentences)
        )
        return self._paragraph_break if breaks else "" if space else " "

    def _first_piece(self, sentence: str, breaks: bool) -> str:
        text = self.before.text
        has_space = not text or text[-1].isspace()
        if self.unfinished and sentence.startswith(self.unfinished):
            rest = self._typeset(sentence, len(self.unfinished))
            return rest.lstrip() if has_space else rest
        stop = "." * bool(self.unfinished)  # the writer could not finish it
        breaks |= len(self.before.sentences) - 1 in self.before.headings
        if breaks:
            lead = self._paragraph_break.split("\n", self._line_ends)[-1] if self._line_ends < 2 else ""
        else:
            lead = "" if has_space and not stop else " "
        return stop + lead + self._typeset(sentence)

    def _starts_paragraph(self, sentence: str, paragraph: Sequence[str], speech: Speech) -> bool:
        """A speech starts a paragraph, unless it goes on from `"...," she said.` and so has the same speaker."""
        opening = speech.marks.match(sentence)
        if not (paragraph and opening and opening["opens"]):
            return False
        was_tagged, is_tagged = (_has_speech_tag(text, speech) for text in (paragraph[-1], sentence))
        return not was_tagged or is_tagged or "?" in paragraph[-1]

    def _typeset(self, sentence: str, start: int = 0) -> str:
        """Return the sentence from `start` on, in the draft's own quotes and ellipses."""
        opening, closing = self._quotes
        pieces = list(sentence)
        if self._is_curly:
            for mark in re.finditer(r"""(?P<opens>(?<![^\s("])['"](?=\w|'))|['"]""", sentence):
                pieces[mark.start()] = ("‘’" if mark[0] == "'" else "“”")[not mark["opens"]]
        for mark in self.speech.marks.finditer(sentence):
            pieces[mark.start() : mark.end()] = [opening if mark["opens"] else closing, *[""] * (len(mark[0]) - 1)]
        text = "".join(pieces[start:])
        return text.replace("...", "…") if self._text.count("…") > self._text.count("...") else text

    @cached_property
    def _text(self) -> str:
        return self.before.text + self.after.text

    @cached_property
    def _is_curly(self) -> bool:
        return sum(map(self._text.count, "“”‘’")) > sum(map(self._text.count, "\"'"))

    @cached_property
    def _quotes(self) -> tuple[str, str]:
        counts = {quotes: len(re.findall(pattern, self._text)) for quotes, pattern in _QUOTES.items()}
        usual = ("“", "”") if self._is_curly else ('"', '"')
        return max(counts, key=lambda quotes: (counts[quotes], quotes == usual))

    @cached_property
    def _paragraph_break(self) -> str:
        """The white space that the draft most often has between paragraphs, with any indent."""
        found = Counter(
            story.text[story.spans[start - 1][1] : story.spans[start][0]].lstrip(" ")
            for story in (self.before, self.after)
            for start in story.paragraph_starts[1:]
        )
        usual = "\r\n\r\n" if "\r\n" in self._text else "\n\n"
        return next((space for space, _ in found.most_common() if space.isspace() and "\n" in space), usual)

    @cached_property
    def _line_ends(self) -> int:
        """The number of line ends just before the cursor."""
        return self.before.text[len(self.before.text.rstrip()) :].count("\n")

    @cached_property
    def _paragraph(self) -> list[str]:
        """The whole sentences of the cursor's paragraph, up to the cursor."""
        story = self.before
        start = max(story.paragraph_starts, default=0)
        return [] if self._line_ends > 1 else story.sentences[start : len(story.sentences) - bool(self.unfinished)]

    @cached_property
    def _splits_a_sentence(self) -> bool:
        return bool(self.unfinished and self.after.sentences and not re.match(r"\s*\n\s*\n", self.after.text))


def _has_speech_tag(sentence: str, speech: Speech) -> bool:
    closings = [mark.end() for mark in speech.marks.finditer(sentence) if not mark["opens"]]
    return bool(closings) and not SPEECH_VERBS.isdisjoint(words(sentence[closings[0] :])[:4])
