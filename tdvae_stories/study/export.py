"""Export a blinded, shuffled study as a CSV for a crowd platform, with the key that unblinds it."""

import json
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import ascii_uppercase

from tdvae_stories.report.tables import csv_table
from tdvae_stories.storage.outputs import STUDY
from tdvae_stories.storage.versions import STUDY_KEY
from tdvae_stories.text.sentences import one_line
from tdvae_stories.text.time_order import check_labels

RANKINGS = ("rank", "coherence_rank", "fluency_rank")
QUESTIONS = (*RANKINGS, "mark", "coherence", "order")
_USUAL_QUESTIONS = ("rank", "coherence", "order")


def export_study(
    stories: Mapping[str, Sequence[str]],
    tasks: str | Path,
    key: str | Path,
    *,
    seed: int = 0,
    requested: Sequence[Sequence[str]] | None = None,
    questions: Sequence[str] = _USUAL_QUESTIONS,
    contexts: Sequence[str] | None = None,
) -> None:
    """Write one row for each item, with its stories shuffled into columns A, B... Only `key` names their systems.

    Args:
        stories: Each system's stories. Those at one index are compared with each other.
        tasks: The CSV for the raters.
        key: The JSON file that unblinds the answers. Keep it from the raters.
        seed: The seed of the shuffling.
        requested: For each index, the time order that was asked for, such as ["after", "before"].
        questions: The answer columns: see docs/studies.md.
        contexts: For each index, the text that its stories continue. It is shown once.
    """
    tasks = Path(tasks)
    key = Path(key)
    counts = {len(texts) for texts in [*stories.values(), *filter(None, [requested, contexts])]}
    if not 2 <= len(stories) <= len(ascii_uppercase) or len(counts) != 1 or 0 in counts:
        sizes = {system: len(texts) for system, texts in stories.items()}
        raise ValueError(
            f"a study needs 2 to 26 systems with as many stories (and orders, and contexts) each, not {sizes}"
        )
    if not set(questions) <= set(QUESTIONS) or not {*RANKINGS, "mark"} & set(questions):
        raise ValueError(f"questions should be among {', '.join(QUESTIONS)}, with a ranking or a mark, not {questions}")
    if empty := [
        (system, at) for system, texts in stories.items() for at, text in enumerate(texts, 1) if not one_line(text)
    ]:
        raise ValueError("story {1} of {0} is empty".format(*empty[0]))
    STUDY.check(tasks)
    if key.exists() or tasks.resolve() == key.resolve():
        raise ValueError(f"{tasks} and {key} should be two new files: answers cannot be read without their own key")

    # The stories seed it too, so that the items' names tell this study's answers from another's.
    rng = random.Random(ascii([seed, sorted((system, list(texts)) for system, texts in stories.items())]))
    (count,) = counts
    letters = ascii_uppercase[: len(stories)]
    items = {}
    answers = ["rater", *(f"{question}_{letter}" for question in questions for letter in letters)]
    shown = ["item", "context"] if contexts else ["item"]
    rows = [[*shown, *(f"story_{letter}" for letter in letters), *answers]]
    for index in rng.sample(range(count), count):
        name = f"item-{rng.getrandbits(48):012x}"
        systems = rng.sample(sorted(stories), len(stories))
        items[name] = {
            "index": index,
            "systems": dict(zip(letters, systems, strict=True)),
            "requested": check_labels(requested[index]) if requested else None,
        }
        texts = [*(contexts or [])[index : index + 1], *(stories[system][index] for system in systems)]
        rows.append([name, *map(one_line, texts), *[""] * len(answers)])  # spacing could reveal a system
    STUDY.write(key, json.dumps({"format_version": STUDY_KEY.version, "items": items}, indent=1))
    STUDY.write(tasks, csv_table(rows).encode("utf-8-sig"))
