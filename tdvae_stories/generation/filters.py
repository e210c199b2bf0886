"""Find the whole first sentence in a model's raw output, and refuse what is not story."""

import re

from tdvae_stories.text import split_sentences
from tdvae_stories.text.cursor import ENDING

_MAY_HAVE_ENDED = re.compile(r"[.!?…。！？\n]|[-—–][\"”]")
_MAY_GET_A_SPEECH_TAG = re.compile(r"[!?][\"']$")
_WORDS_IN_A_SPEECH_TAG = 3
_DEBRIS = re.compile(
    r"https?:|www\.|\.(?:com|org|net)\b|(?<!\w)/?[ru]/\w|[\[\]{}<>|#@^_*~=\\�]|&\w+;"
    r"|\b(?:reddit|subreddit|upvot|downvot|tl;? ?dr|writing ?prompt|thanks? (?:you )?for reading|all rights reserved)"
    r"|^\W*(?:edit ?\d*|update|note|author'?s? note|a/n|p\.? ?s\.?) ?:"
    r"|^\W*(?:advertisement|to be continued|click here|read more|(?:part|chapter) \d+)\b"
    r"|^(?:continue the story|write the story's|what happens next:|the (?:\w+ tense )?story continue[sd])",  # echoes
    re.IGNORECASE,
)


def is_settled(raw: str) -> bool:
    """Return whether more text could no longer change the first sentence, which takes a look at what follows it."""
    if not _MAY_HAVE_ENDED.search(raw.lstrip()):
        return False
    sentences = split_sentences(raw)
    if sentences and raw.endswith("\n"):
        return True
    if len(sentences) != 2:
        return len(sentences) > 2
    first, second = sentences
    return not _MAY_GET_A_SPEECH_TAG.search(first) or second[0] == '"' or len(second.split()) > _WORDS_IN_A_SPEECH_TAG


def first_sentence(raw: str, given: str = "") -> str | None:
    """Return the first sentence, or None if it is unfinished, is not story, or does not start with `given`."""
    sentences = split_sentences(raw.lstrip().partition("\n")[0])
    if sentences and sentences[0].startswith(given) and ENDING.search(sentences[0]) and is_story(sentences[0], given):
        return sentences[0]
    return None


def closed(sentence: str) -> str:
    """Add a full stop if the sentence has no ending. A model would otherwise go on with it, and start no new one."""
    return sentence if ENDING.search(sentence) else sentence.rstrip(",;: ") + "."


def is_story(sentence: str, given: str = "") -> bool:
    """Judge a sentence, but for its `given` start, which is the user's own."""
    starts_well = bool(given) or sentence.lstrip("\"'(¿¡«「")[:1].isalnum()
    return starts_well and sentence.count("(") == sentence.count(")") and not _DEBRIS.search(sentence, len(given))
