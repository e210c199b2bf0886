"""Stories with their storylines, as JSON Lines. The events and their order are model-labelled."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from more_itertools import chunked

from tdvae_stories.storage.outputs import STORYLINES
from tdvae_stories.storage.versions import STORYLINE
from tdvae_stories.storylines.temporal.labeller import Labeller, find_storylines
from tdvae_stories.storylines.temporal.storyline import Event, Storyline
from tdvae_stories.storylines.tokenizer import Request
from tdvae_stories.text import Story
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.records import json_records
from tdvae_stories.text.splits import SPLITS, split_of
from tdvae_stories.text.time_order import check_labels

_STORIES_AT_ONCE = 128


@dataclass(frozen=True)
class PlannedStory:
    sentences: list[str]
    storyline: Storyline
    prompt: str | None = None
    split: str = "train"

    @property
    def request(self) -> Request:
        return Request(self.prompt or self.sentences[0], self.storyline.order, bool(self.prompt))

    def first(self, count: int) -> "PlannedStory":
        storyline = Storyline(self.storyline.events[:count], self.storyline.order[: count - 1])
        return PlannedStory(self.sentences[:count], storyline, self.prompt, self.split)

    def to_record(self) -> dict[str, Any]:
        return {
            "format_version": STORYLINE.version,
            "labels": "model-labelled",
            "split": self.split,
            "prompt": self.prompt,
            "sentences": self.sentences,
            "events": [event.fields for event in self.storyline.events],
            "order": self.storyline.order,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "PlannedStory":
        if not all(isinstance(fields, list) and 1 <= len(fields) <= 3 for fields in record["events"]):
            raise ValueError("an event should be a list of its trigger and up to two arguments")
        events = [Event(*(str(field or "") for field in fields)) for fields in record["events"]]  # type: ignore[arg-type]
        storyline = Storyline(events, check_labels(record["order"]))
        story = cls(list(map(str, record["sentences"])), storyline, record.get("prompt"), record.get("split", "train"))
        if len(story.sentences) != len(storyline) or story.split not in SPLITS:
            raise ValueError(f"a story needs one event a sentence, and a split of {', '.join(SPLITS)}")
        return story


def plan_stories(
    stories: Iterable[Story], labeller: Labeller, sentences: int | None = None, span: int | None = None
) -> Iterator[PlannedStory]:
    """Yield each story's first `sentences` sentences with their storyline.

    `span` cuts them into runs of that many sentences, which keep the story's split and lose its prompt.
    """
    parts = (part for story in stories for part in _parts(story, sentences, span))
    for chunk in chunked(parts, _STORIES_AT_ONCE):
        storylines = find_storylines([part for part, *_ in chunk], labeller)
        for (part, prompt, split), storyline in zip(chunk, storylines, strict=True):
            yield PlannedStory(part, storyline, prompt, split)


def _parts(story: Story, first: int | None, span: int | None) -> list[tuple[list[str], str | None, str]]:
    sentences = story.sentences[:first]
    split = split_of(story, 0)
    if span is None:
        return [(sentences, story.prompt, split)]
    return [(sentences[start : start + span], None, split) for start in range(0, len(sentences) - span + 1, span)]


def write_storylines(stories: Iterable[PlannedStory], path: Path) -> int:
    """Write the stories as JSON Lines, and return how many there were."""
    count = 0
    with STORYLINES.replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        for count, story in enumerate(stories, 1):  # noqa: B007
            print(json.dumps(story.to_record(), ensure_ascii=False), file=file)
        if not count:
            raise ValueError("the corpus holds no story, or none that is long enough")
    return count


def read_storylines(path: Path) -> Iterator[PlannedStory]:
    file = TextFile(path)
    if not file.name.endswith((".jsonl", ".ndjson")):
        raise ValueError(f"{path} is not JSON Lines; `tdvae-stories storylines` turns a corpus into storylines")
    for number, record in json_records(file):
        try:
            yield PlannedStory.from_record(STORYLINE.upgraded(record, record.get("formatversion", 1)))
        except KeyError as error:
            raise file.error(number, f"it has no {error}; `tdvae-stories storylines` adds them to a corpus") from None
        except (TypeError, ValueError) as error:
            raise file.error(number, str(error)) from None
