"""Join the model-made data in this folder with ROCStories.

python scripts/flashback_data/build.py sheet train.csv.gz sheet.txt     # the pairs to label
python scripts/flashback_data/build.py sheet train.csv.gz sheet.txt --labeller folder  # those that it finds hard
python scripts/flashback_data/build.py pairs train.csv.gz pairs.jsonl   # for `train-labeller`
python scripts/flashback_data/build.py storylines train.csv.gz storylines.jsonl --labeller folder
"""

import argparse
import hashlib
import json
import random
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from tdvae_stories import read_stories
from tdvae_stories.flashback import Storyline, TemporalLabeller, extract_events
from tdvae_stories.report.progress import track
from tdvae_stories.storage.outputs import Output
from tdvae_stories.storylines.storyline_file import PlannedStory, plan_stories, write_storylines
from tdvae_stories.text import Story
from tdvae_stories.text.splits import split_of

HERE = Path(__file__).parent
MARKS = {">": "before", "<": "after", "~": "vague"}
LABELS = dict(map(str.split, (HERE / "labels.txt").read_text().splitlines()))
MAY_GO_BACK = re.compile(
    r"\b(?:had(?:n't)?(?! (?:a|an|the|to|no|some|so|many|fun|lots)\b)|\w+'d|ago|earlier|before|used to"
    r"|last (?:night|week|month|year|time|summer)|yesterday|turn(?:s|ed) out|apparently)\b",
    re.IGNORECASE,
)
OTHERS_ON_THE_SHEET = 0.008
ORDINARY_STORIES = 15_000
WRITTEN_PAIRS = 0.2  # the share of the written stories' pairs that the labeller gets; they are easy


def label_of(pair: tuple[str, str]) -> str | None:
    return LABELS.get(hashlib.sha256(" ".join(pair).encode()).hexdigest()[:12])


def written_stories() -> Iterator[tuple[list[str], list[str]]]:
    for line in (HERE / "stories.txt").read_text(encoding="utf-8").splitlines():
        parts = re.split(r" ([<>~]) ", line)
        yield parts[::2], [MARKS[mark] for mark in parts[1::2]]


def sheet(stories: list[Story], labeller: TemporalLabeller | None) -> Iterator[str]:
    chosen = hard_pairs(stories, labeller) if labeller else likely_pairs(stories)
    return (f"{number} {first} || {second}" for number, (first, second) in enumerate(chosen, 1))


def likely_pairs(stories: list[Story]) -> list[tuple[str, str]]:
    rng = random.Random(0)
    everything = (pair for story in stories for pair in pairwise(story.sentences))
    chosen = [pair for pair in everything if rng.random() < (1 if MAY_GO_BACK.search(pair[1]) else OTHERS_ON_THE_SHEET)]
    rng.shuffle(chosen)
    return chosen


def hard_pairs(stories: list[Story], labeller: TemporalLabeller) -> list[tuple[str, str]]:
    """Return the pairs without a label that the labeller takes for flashbacks."""
    planned = plan_stories(track(stories[:ORDINARY_STORIES], "Labelling ROCStories"), labeller)
    found = [(it.sentences[at - 1], it.sentences[at]) for it in planned for at in it.storyline.flashbacks]
    return [pair for pair in found if not label_of(pair)]


def pairs(stories: list[Story]) -> Iterator[str]:
    rng = random.Random(0)
    found = [(story.sentences, list(map(label_of, pairwise(story.sentences)))) for story in stories]
    found += [
        (it, [label if rng.random() < WRITTEN_PAIRS else None for label in order]) for it, order in written_stories()
    ]
    for number, (sentences, labels) in enumerate(found):
        for (first, second), label in zip(pairwise(sentences), labels, strict=True):
            if label:
                yield json.dumps({"passage_id": number, "split": "train", "s1": first, "s2": second, "label": label})


def storylines(stories: list[Story], labeller: TemporalLabeller) -> Iterator[PlannedStory]:
    """Yield the written stories, and ROCStories: some from the start, and all that were labelled with a flashback."""
    for sentences, order in track(list(written_stories()), "Parsing the written stories"):
        split = "validation" if random.Random(sentences[0]).random() < 0.02 else "train"
        yield PlannedStory(sentences, Storyline(extract_events(sentences), order), split=split)
    chosen = [
        story
        for number, story in enumerate(stories)
        if number < ORDINARY_STORIES or "after" in map(label_of, pairwise(story.sentences))
    ]
    for story in plan_stories(track(chosen, "Labelling ROCStories"), labeller):
        guesses = zip(pairwise(story.sentences), story.storyline.order, strict=True)
        order = [label_of(pair) or guess for pair, guess in guesses]
        yield replace(story, storyline=Storyline(story.storyline.events, order))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["sheet", "pairs", "storylines"])
    parser.add_argument("rocstories")
    parser.add_argument("output", type=Path)
    parser.add_argument("--labeller")
    options = parser.parse_args()
    stories = [story for story in read_stories(options.rocstories) if split_of(story, 0) == "train"]
    labeller = options.labeller and TemporalLabeller.from_pretrained(options.labeller)
    if options.what == "storylines":
        write_storylines(storylines(stories, labeller), options.output)
    else:
        lines = pairs(stories) if options.what == "pairs" else sheet(stories, labeller)
        Output("this file").write(options.output, "".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    main()
