"""Extract one event from each sentence, using spaCy's dependency parse."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tdvae_stories.storylines.temporal.storyline import Event
from tdvae_stories.text.parser import parse
from tdvae_stories.text.sentences import Text, as_sentences

if TYPE_CHECKING:
    from spacy.tokens import Doc, Span, Token

Extractor = Callable[[Sequence[str]], list[Event]]
"""A function that returns one event for each sentence."""

_SUBJECTS = ("nsubj", "nsubjpass", "csubj", "csubjpass", "expl")
_OBJECTS = ("dobj", "attr", "acomp", "oprd", "xcomp", "ccomp", "agent", "dative", "prep")  # in order of preference
_LONGEST_ARGUMENT = 6  # words
_WORDS_BEFORE_HEAD = 3


def extract_events(text: Text) -> list[Event]:
    """Return each sentence's main verb, subject and object. In a sentence with no verb, the root is the trigger."""
    events = []
    for doc in parse(as_sentences(text)):
        trigger, first, second = event_spans(doc)
        events.append(Event(trigger.text, first.text, second.text, trigger.start_char))
    return events


def event_spans(doc: "Doc") -> tuple["Span", "Span", "Span"]:
    root = doc[:].root
    subject = _child(root, _SUBJECTS)
    complement = _child(root, _OBJECTS)
    head = _child(complement, ["pobj"]) if complement is not None and complement.dep_ in ("prep", "agent") else None
    return doc[root.i : root.i + 1], _phrase(doc, subject), _phrase(doc, complement, head)


def has_past_perfect(doc: "Doc") -> bool:
    """Tell whether a sentence has a past perfect, as "she had lost it" does and "she had a key" does not."""
    return any(
        token.lower_ in ("had", "'d") and token.dep_ == "aux" and token.head.tag_ in ("VBN", "VBD", "VBG")
        for token in doc
    )


def _child(parent: "Token", relations: Sequence[str]) -> "Token | None":
    # "On Monday, Mia left": what a preposition adds before the verb is the setting, and no argument.
    children = [child for child in parent.children if child.dep_ != "prep" or child.i > parent.i]
    return next((child for relation in relations for child in children if child.dep_ == relation), None)


def _phrase(doc: "Doc", top: "Token | None", head: "Token | None" = None) -> "Span":
    """Return the subtree of `top`. If that is too long, return only the words that lead up to the head."""
    if top is None:
        return doc[:0]
    head = top if head is None else head
    start = top.left_edge.i
    end = top.right_edge.i + 1
    if end - start > _LONGEST_ARGUMENT:
        words_before = _WORDS_BEFORE_HEAD if head is top else _WORDS_BEFORE_HEAD + 1  # the preposition
        start = max(start, head.i - words_before)
        end = head.i + 1
    kept = [token.i for token in doc[start:end] if not token.is_punct]
    return doc[kept[0] : kept[-1] + 1] if kept else doc[:0]
