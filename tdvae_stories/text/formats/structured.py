"""Read stories from records with named fields, in JSON Lines and JSON."""

import json
from collections.abc import Iterator
from typing import Any

from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.records import field_name, json_records
from tdvae_stories.text.sentences import one_line, story_from
from tdvae_stories.text.story import Numbered, Story

BODY_FIELDS = ("sentences", "text", "story")


def read_json_lines(file: TextFile) -> Iterator[Numbered]:
    for number, record in json_records(file):
        yield number, record_story(record, file, number, "line")


def read_json(file: TextFile) -> Iterator[Numbered]:
    """Read one record, an array of records or texts, or an object that holds such an array: {"stories": [...]}."""
    try:
        value = json.loads("".join(file.lines()))
    except json.JSONDecodeError as error:
        raise file.error(error.lineno, f"this is not valid JSON ({error.msg})") from None
    except RecursionError:
        raise ValueError(f"{file.path} is nested too deeply to be JSON of stories") from None
    if isinstance(value, dict) and not any(field_name(key) in BODY_FIELDS for key in value):
        arrays = [
            inner
            for key, inner in value.items()
            if isinstance(inner, list) and (field_name(key) == "stories" or any(isinstance(i, dict) for i in inner))
        ]
        value = arrays[0] if len(arrays) == 1 else value
    for number, item in enumerate(value if isinstance(value, list) else [value], 1):
        record = {field_name(key): inner for key, inner in item.items()} if isinstance(item, dict) else {"text": item}
        yield number, record_story(record, file, number, "item")


def record_story(record: dict[str, Any], file: TextFile, number: int, unit: str) -> Story:
    """Return a record's story. `unit` and `number` name the record in an error, as in "row 3"."""
    fields = [name for name in BODY_FIELDS if name in record]
    if not fields:
        found = ", ".join(record) or "none"
        raise file.error(number, f"expected a field called text, story or sentences, found {found}", unit)
    body = next(filter(None, map(record.get, fields)), "")
    prompt = record.get("prompt") or ""
    if not isinstance(prompt, str):
        raise file.error(number, "the prompt should be a string", unit)
    prompt = one_line(prompt) or None
    if isinstance(body, str):
        return story_from(body, prompt)
    if isinstance(body, list) and all(isinstance(sentence, str) for sentence in body):
        return Story(list(filter(None, map(one_line, body))), prompt)
    raise file.error(number, "the story should be a string or a list of strings", unit)
