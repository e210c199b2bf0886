"""Findings in edited novels: how many there are, and how many planted faults are found at that same threshold."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from more_itertools import chunked
from scipy import stats

from tdvae_stories.evaluation.findings import MAIN_KINDS
from tdvae_stories.evaluation.results import Results, Tables
from tdvae_stories.report.progress import track
from tdvae_stories.scoring.findings import Finding
from tdvae_stories.scoring.names import find_drifts
from tdvae_stories.scoring.repeats import find_repeats
from tdvae_stories.story_model import StoryModel
from tdvae_stories.text import Story
from tdvae_stories.text.excerpts import from_each_third
from tdvae_stories.training.critic.faults import Planter
from tdvae_stories.training.critic.grammar import character_names, parse_story

_SENTENCES_FOR_SIX_FAULTS = 50
_EXACT_FAULTS = 40  # of each kind, in each book
_LEAST_PASSAGE = 15  # words
_LEAST_MENTIONS = 10
_ALL = "All"


def run_books(books: Mapping[str, Story], model: StoryModel, words: int, seed: int = 0) -> Tables:
    """Score `words` from each third of each book, clean and with faults. The exact checks get the whole books."""
    rng = random.Random(seed)
    excerpts = {name: from_each_third(book, words) for name, book in books.items()}
    parts = {name: list(chunked(parse_story(it.sentences), _SENTENCES_FOR_SIX_FAULTS)) for name, it in excerpts.items()}
    hits: dict[tuple[str, str], list[bool]] = defaultdict(list)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for name, excerpt in track(excerpts.items(), "Scoring books"):
        others = [part for other, some in parts.items() if other != name or len(parts) == 1 for part in some]
        lines = [line for part in parts[name] for line in Planter(part, others, rng, None).plant(MAIN_KINDS)]
        flagged = _covered(model.score(_with_layout([line.text for line in lines], excerpt)).findings)
        found = [(f"planted/{line.kind}", at in flagged) for at, line in enumerate(lines) if line.kind]
        found += [("planted/All", is_found) for _, is_found in found]
        # If the second is the higher, the critic is quiet only where it has seen no fault, and `planted` flatters it.
        false_alarms = model.score(excerpt).findings
        alarmed = _covered(false_alarms)
        found += [("sound sentences flagged/As published", at in alarmed) for at in range(len(excerpt.sentences))]
        found += [
            ("sound sentences flagged/Between faults", at in flagged)
            for at in range(len(lines))
            if not any(line.kind for line in lines[max(0, at - 1) : at + 2])
        ]
        found += [*_planted_repeats(books[name], rng), *_planted_drifts(books[name], rng)]
        size = sum(len(sentence.split()) for sentence in excerpt.sentences)
        exact = len([*find_repeats(books[name]), *find_drifts(books[name])])
        for row in (name, _ALL):
            counts[row].update(words=size, findings=len(false_alarms), exact=exact)
            for column, is_found in found:
                hits[row, column].append(is_found)
    results = Results(_ALL)
    for (row, column), values in hits.items():
        for number, is_found in enumerate(values):
            results.add(row, number, {column: float(is_found)})
    means = results.means()
    for row, count in counts.items():
        scale = 10_000 / count["words"]
        limits = [stats.gamma.ppf(0.025, max(1e-9, count["findings"])), stats.gamma.ppf(0.975, count["findings"] + 1)]
        rate = {"mean": scale * count["findings"], "interval": [scale * float(it) for it in limits], "count": 1}
        means[row]["clean/Findings in 10,000 words"] = rate
        means[row]["clean/Exact findings in the whole book"] = {"mean": count["exact"], "interval": None, "count": 1}
    return Tables("", {row: means[row] for row in [*books, _ALL]}, {})


def _covered(findings: list[Finding]) -> set[int]:
    return {at for finding in findings for at in range(finding.index, finding.index + finding.length)}


def _with_layout(sentences: list[str], original: Story) -> Story:
    def places(indices: list[int]) -> list[int]:
        texts = {original.sentences[index] for index in indices}
        return [place for place, sentence in enumerate(sentences) if sentence in texts]

    return Story(sentences, scene_starts=places(original.scene_starts), headings=places(original.headings))


def _planted_repeats(book: Story, rng: random.Random) -> Iterator[tuple[str, bool]]:
    """Paste passages of one to four sentences at later paragraphs. Half of them lose or change a word in ten."""
    count = len(book.sentences)
    pasted: dict[int, list[str]] = {}
    for start in rng.sample(range(count), count):
        passage = book.sentences[start : start + rng.randint(1, 4)]
        later = [place for place in book.paragraph_starts if place >= start + len(passage) and place not in pasted]
        if len(pasted) == _EXACT_FAULTS:
            break
        if later and len(" ".join(passage).split()) >= _LEAST_PASSAGE:
            rate = rng.choice([0, 0.1])

            def edited(word: re.Match[str]) -> str:
                return rng.choice(["", " rather", f"{word[0]} still"]) if rng.random() < rate else word[0]  # noqa: B023

            pasted[rng.choice(later)] = [re.sub(r" [a-z]+(?= )", edited, sentence) for sentence in passage]
    sentences: list[str] = []
    moved = {}
    copies = []
    for index, sentence in enumerate(book.sentences):
        if index in pasted:
            copies.append(range(len(sentences), len(sentences) + len(pasted[index])))
        sentences += [*pasted.get(index, []), sentence]
        moved[index] = len(sentences) - 1
    starts = sorted({*map(moved.__getitem__, book.paragraph_starts), *(copy[0] for copy in copies)})
    changed = Story(sentences, paragraph_starts=starts, headings=[moved[index] for index in book.headings])
    flagged = {index for again, _ in find_repeats(changed) for index in again}
    return (("exact/Repeated passages", not flagged.isdisjoint(copy)) for copy in copies)


def _planted_drifts(book: Story, rng: random.Random) -> Iterator[tuple[str, bool]]:
    """Change, add, drop or exchange one letter, never the first, in one mention of a character at a time."""
    counts = Counter(re.findall(r"[A-Z][a-z]+", " ".join(book.sentences)))
    cast = character_names(parse_story(from_each_third(book, 3000).sentences))
    names = [name for name in cast if counts[name] >= _LEAST_MENTIONS]
    sentences = list(book.sentences)
    changed = set()
    for name in rng.choices(names, k=_EXACT_FAULTS) if names else ():
        at = rng.randrange(1, len(name))
        letter = rng.choice("aeiouynlrst")
        ways = [letter + name[at + 1 :], letter + name[at:], name[at + 1 :], name[at : at + 2][::-1] + name[at + 2 :]]
        index = rng.choice([index for index, text in enumerate(book.sentences) if name in text])
        sentence = re.sub(rf"\b{name}\b", name[:at] + rng.choice(ways), sentences[index], count=1)
        if index not in changed and index not in book.headings and sentence != sentences[index]:
            sentences[index] = sentence
            changed.add(index)
    flagged = {drift.index for drift in find_drifts(replace(book, sentences=sentences, spans=[]))}
    return (("exact/Drifted names", index in flagged) for index in sorted(changed))
