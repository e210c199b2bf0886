"""A benchmark of the event extractor against PropBank frames, which mark each argument's head token."""

import re
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from tdvae_stories.storylines.temporal.events import event_spans
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.readers import story_files
from tdvae_stories.text.formats.records import json_records
from tdvae_stories.text.parser import parse

if TYPE_CHECKING:
    from spacy.tokens import Doc, Span


def run_events(path: Path) -> dict[str, dict[str, float | None]]:
    """Score the extractor and a baseline on the sentences whose root is a verb with a frame.

    An argument counts as right only if its trigger is right too.
    """
    records = [record for file in story_files(path) for _, record in json_records(TextFile(file))]
    try:
        items = [(record["text"], *_gold(record)) for record in records if _root_frames(record)]
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} should hold text, tokens and frames on each line ({error!r})") from None
    if not items:
        raise ValueError(f"{path} holds no sentence whose root is a verb with a frame")
    docs = list(parse(text for text, *_ in items))
    return {"Dependency parse": _scores(items, map(event_spans, docs)), "First verb": _scores(items, map(_naive, docs))}


def _root_frames(record: dict[str, Any]) -> list[dict[str, Any]]:
    return [frame for frame in record["frames"] if frame["is_root"] and frame["upos"] == "VERB"]


def _gold(record: dict[str, Any]) -> tuple[int, list[int], list[int]]:
    """Return the character offsets of the trigger, of all numbered arguments' heads, and of the two lowest-numbered."""
    starts = []
    place = 0
    for token in record["tokens"]:
        starts.append(place := record["text"].index(token, place))
        place += len(token)
    frame = _root_frames(record)[0]
    numbered = sorted(
        (arg["role"], starts[arg["head"]]) for arg in frame["args"] if re.fullmatch(r"ARG\d", arg["role"])
    )
    heads = [head for _, head in numbered]
    return starts[frame["trigger"]], heads, heads[:2]


def _naive(doc: "Doc") -> tuple["Span", "Span", "Span"]:
    """Return the baseline's event: the first verb, and the two words on each side of it."""
    at = next((token.i for token in doc if token.pos_ == "VERB"), 0)
    return doc[at : at + 1], doc[max(0, at - 2) : at], doc[at + 1 : at + 3]


def _scores(items: list[tuple[str, int, list[int], list[int]]], events: Any) -> dict[str, float | None]:
    triggers = []
    precise: list[bool] = []
    recalled: list[bool] = []
    for (_, gold, heads, wanted), (trigger, *spans) in zip(items, events, strict=True):
        triggers.append(trigger.start_char == gold)
        arguments = [range(span.start_char, span.end_char) for span in spans if len(span)]
        precise += (triggers[-1] and any(head in argument for head in heads) for argument in arguments)
        recalled += (triggers[-1] and any(head in argument for argument in arguments) for head in wanted)
    return {
        "Sentences": len(items),
        "Trigger accuracy": 100 * fmean(triggers),
        "Argument precision": 100 * fmean(precise or [0]),
        "Argument recall": 100 * fmean(recalled or [0]),
    }
