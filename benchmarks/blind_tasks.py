"""The tasks of `blind_sheet.py`. Each returns every system's sentences, and the contexts that readers see."""

import hashlib
import json
import random
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch

from tdvae_stories import StoryModel
from tdvae_stories.cli.options import CorpusOptions
from tdvae_stories.evaluation import draw_stories, recovery
from tdvae_stories.evaluation.findings import written_cases
from tdvae_stories.evaluation.generation import GIVEN, context_of
from tdvae_stories.evaluation.journal import Journal
from tdvae_stories.evaluation.systems import standard_systems
from tdvae_stories.flashback import FlashbackModel, TemporalLabeller
from tdvae_stories.generation.gap import Gap
from tdvae_stories.generation.terms import copied_shares, usual_words
from tdvae_stories.models.critic.head import WORD_KINDS
from tdvae_stories.report.progress import track
from tdvae_stories.storylines.storyline_file import plan_stories
from tdvae_stories.text import Story
from tdvae_stories.text.parser import parse

SENTENCES_AFTER = 3
HERE = "(NEW TEXT HERE)"
Sheet = tuple[dict[str, list[list[str]]], list[str]]


def continuation(options: Namespace) -> Sheet:
    stories, count = _stories(options), options.sentences or 4
    contexts = list(map(context_of, stories))
    print(f"The drafts: {fmean(map(usual_words, contexts)):.1f} words a sentence")
    written = {}
    for name, run in _systems(options).items():
        jobs = [([context], count, [seed]) for seed, context in enumerate(contexts)]
        golds = [[story.sentences[GIVEN:][:count]] for story in stories]
        written[name] = [row for (row,) in (_kept(options, name, run.fingerprint, run, jobs) if run else golds)]
    return written, list(map(" ".join, contexts))


def gap(options: Namespace) -> Sheet:
    """Some sentences in place of the author's. The control is the first system, without `after`."""
    count = options.sentences or 2
    gaps = [Gap(context_of(it), count, it.sentences[GIVEN + count :][:SENTENCES_AFTER]) for it in _stories(options)]
    return _filled(options, gaps, after=[])


def flashback(options: Namespace) -> Sheet:
    """A flashback between two of the author's sentences. The control is the first system, not asked for one."""
    count = options.sentences or 1
    gaps = [
        Gap(context_of(it), count, it.sentences[GIVEN:][:SENTENCES_AFTER], flashback=True) for it in _stories(options)
    ]
    return _filled(options, gaps, flashback=False)


def outline(options: Namespace) -> Sheet:
    """Two model-written beats of what the author wrote next."""
    lines = Path(__file__).with_name("outlines.jsonl").read_text(encoding="utf-8").splitlines()
    beats = {record["story"]: record["beats"] for record in map(json.loads, lines)}
    gaps = [
        Gap(context, options.sentences or 5, outline=beats[hashlib.sha256(" ".join(context).encode()).hexdigest()[:8]])
        for context in map(context_of, _stories(options))
    ]
    written, contexts = _filled(options, gaps)
    for name, rows in written.items():
        pasted = sum(
            share > 0.5 for it, row in zip(gaps, rows, strict=True) for share in copied_shares(it.outline, row)
        )
        print(f"{name}: {pasted} sentences are pasted beats")
    return written, [f"{context} OUTLINE: {' / '.join(it.outline)}" for context, it in zip(contexts, gaps, strict=True)]


def rewrite(options: Namespace) -> Sheet:
    """The faults of one word in a file of written faults. Each of `--systems` is a writer, or `own`."""
    model = _model(options)
    cases = [
        (it.sentences, at)
        for it in written_cases(options.corpus)
        for at, kind in it.faults.items()
        if kind in WORD_KINDS
    ]
    written = {"The faulty sentence": [[story[at]] for story, at in cases]}
    for name in options.systems:
        writer = None if name == "own" else name
        run = lambda story, at, writer=writer: model.rewrite(story, at, 1, 0, writer=writer)  # noqa: E731
        written[name] = _kept(options, name, [model.fingerprint(), name], run, cases)
    return written, [" ".join([*story[:at], f"(FAULTY: {story[at]})", *story[at + 1 :]]) for story, at in cases]


def decoding(options: Namespace) -> Sheet:
    """Sentences decoded from their own vectors, beside the nearest sentences of 2,000 training stories."""
    model = _model(options)
    sources = recovery.draw_sources(_stories(options), options.stories, 0)
    vectors = model.encode(sources)
    training = draw_stories(CorpusOptions(options.training_corpus).read("train"), 2000, 6, 200, 0)
    pool = [sentence for story in training for sentence in story.sentences]
    pool_vectors = torch.cat([model.encode(story) for story in track(training, "Encoding stories")])
    found = {"Decoded": model.decode(vectors), "Nearest": recovery.nearest_sentences(vectors, pool, pool_vectors)}
    return {name: [[text] for text in texts] for name, texts in found.items()}, sources


def short_story(options: Namespace) -> Sheet:
    """Five-sentence stories with a flashback at one place. Each of `--systems` is a flashback model's folder."""
    openings = [story.sentences[0] for story in _stories(options, 5, 5)]
    places = [random.Random(opening).randrange(4) for opening in openings]
    orders = [["after" if at == place else "before" for at in range(4)] for place in places]
    written = {}
    for name in options.systems:
        model = FlashbackModel.from_pretrained(name)
        written[name] = [story.sentences for story in model.generate_many(openings, orders, range(len(openings)))]
        starts = Counter(
            map(_after_the_subject, parse(row[at + 1] for row, at in zip(written[name], places, strict=True)))
        )
        print(f"{name}: the commonest starts of a flashback are {starts.most_common(3)}")
        if name == options.systems[0]:
            plain = model.generate_many(openings, [["before"] * 4] * len(openings), range(len(openings)))
            written["No flashback asked for"] = [story.sentences for story in plain]
    return written, [f"Judge sentence {place + 2}." for place in places]


def labels(options: Namespace) -> Sheet:
    """Neighbouring sentences that are labelled "after", from 2,000 stories. Each of `--systems` is a labeller."""
    stories = draw_stories(CorpusOptions(options.corpus).read(options.split), 2000, 5, 5, 0)
    written = {}
    for name in options.systems:
        found = [
            story.sentences[at - 1 : at + 1]
            for story in plan_stories(track(stories, name), TemporalLabeller.from_pretrained(name))
            for at in story.storyline.flashbacks
        ]
        print(f'{name}: {len(found)} pairs are labelled "after"')
        written[name] = random.Random(name).sample(found, options.stories)
    written["Any pair"] = [it.sentences[at % 4 :][:2] for at, it in enumerate(stories[: options.stories])]
    return written, ["Judge the second sentence."] * options.stories


def _after_the_subject(sentence) -> str:
    root = sentence[:].root
    subject = next((word for word in root.children if word.dep_.startswith("nsubj")), sentence[0])
    return sentence[subject.right_edge.i + 1 :][:2].text.lower()


def _filled(options: Namespace, gaps: Sequence[Gap], **control: object) -> Sheet:
    def fill(name: str, system, gaps: Sequence[Gap]) -> list[list[str]]:
        run = lambda _, seed: system.fill([gaps[seed]], [seed])[0]  # noqa: E731
        return _kept(options, name, system.fingerprint, run, [(repr(it), seed) for seed, it in enumerate(gaps)])

    systems = _systems(options)
    written = {name: fill(name, system, gaps) for name, system in systems.items()}
    if control:
        without = [replace(it, **control) for it in gaps]
        written[f"Without `{min(control)}`"] = fill("Control", next(iter(systems.values())), without)
    return written, [" ".join([*it.before, HERE, *it.after]) for it in gaps]


def _kept(options: Namespace, name: str, key: object, run: Callable, jobs: Sequence[tuple]) -> list:
    journal = Journal(options.folder, "continuations")
    return [journal.get([key, *job], lambda job=job: run(*job)) for job in track(jobs, name)]


def _stories(options: Namespace, shortest: int = 25, longest: int = 75) -> list[Story]:
    return draw_stories(CorpusOptions(options.corpus).read(options.split), options.stories, shortest, longest, 0)


def _model(options: Namespace) -> StoryModel:
    return StoryModel.from_pretrained(options.model or "tdvae")


def _systems(options: Namespace) -> dict:
    return standard_systems(options.systems, _model(options))


TASKS = {
    task.__name__: task for task in (continuation, gap, flashback, outline, rewrite, decoding, short_story, labels)
}
