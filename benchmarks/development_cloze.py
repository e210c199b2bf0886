"""A stand-in for Story Cloze's development set: held-out ROCStories, each with a wrong ending that is on its topic.

python benchmarks/development_cloze.py train.csv.gz development_cloze.csv

It writes Story Cloze's format, for `tdvae-stories benchmark coherence --cloze`.
"""

import argparse
import csv
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from tdvae_stories import read_stories
from tdvae_stories.text.formats.rocstories import ClozeItem
from tdvae_stories.text.splits import split_of
from tdvae_stories.text.words import content_words, words

_PRONOUNS = [{"he", "him", "his"}, {"she", "her"}, {"i", "me", "my", "we", "our"}]


def development_cloze(stories: Sequence[list[str]], count: int) -> list[ClozeItem]:
    """A wrong ending is another story's. It shares rare words with the context, and gets the context's hero."""
    in_lower_case = {word for story in stories for word in re.findall(r"\b[a-z]+", " ".join(story))}

    def names(text: str) -> list[str]:
        return [word for word in re.findall(r"\b[A-Z][a-z]+", text) if word.lower() not in in_lower_case]

    def persons(text: str) -> set[int]:
        return {index for index, group in enumerate(_PRONOUNS) if group.intersection(words(text))}

    endings_with = defaultdict(list)
    for index, story in enumerate(stories):
        for word in content_words(story[-1]) & in_lower_case:
            endings_with[word].append(index)

    items = []
    for index, (*context, right) in enumerate(stories[:count]):
        text = " ".join(context)
        overlap = Counter()
        for word in sorted(content_words(text)):
            for other in endings_with[word]:
                overlap[other] += math.log(len(stories) / len(endings_with[word]))
        for other, _ in overlap.most_common():
            wrong = stories[other][-1]
            if other != index and persons(wrong) <= persons(text) and len(set(names(wrong))) <= bool(names(text)):
                wrong = wrong.replace(names(wrong)[0], names(text)[0]) if names(wrong) else wrong
                items.append(ClozeItem(context, right, wrong))
                break
    return items


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="ROCStories. Only its validation split is used.")
    parser.add_argument("output", type=Path)
    parser.add_argument("--items", type=int, default=800)
    options = parser.parse_args()
    held_out = [story.sentences for story in read_stories(options.corpus) if split_of(story, 0) == "validation"]
    header = [*(f"InputSentence{n}" for n in range(1, 5)), "RandomFifthSentenceQuiz1", "RandomFifthSentenceQuiz2"]
    rows = [[*item.context, item.right, item.wrong, 1] for item in development_cloze(held_out, options.items)]
    with options.output.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([[*header, "AnswerRightEnding"], *rows])


if __name__ == "__main__":
    main()
