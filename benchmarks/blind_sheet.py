"""Write a blinded sheet of continuations, filled gaps or flashbacks, for readers to mark. See docs/benchmarks.md.

python benchmarks/blind_sheet.py continuation valid.wp_target runs/sheet --systems rerank sample untuned
tdvae-stories study analyse answers.csv --key runs/sheet/continuation-key.json
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from tdvae_stories import StoryModel
from tdvae_stories.cli.options import CorpusOptions
from tdvae_stories.evaluation import draw_stories
from tdvae_stories.evaluation.generation import GIVEN, context_of, write_all
from tdvae_stories.evaluation.journal import Journal
from tdvae_stories.evaluation.systems import ModelSystem, standard_systems
from tdvae_stories.generation.gap import Gap
from tdvae_stories.generation.terms import copied_shares
from tdvae_stories.report.progress import track
from tdvae_stories.study import export_study
from tdvae_stories.text import Story
from tdvae_stories.text.words import ngrams, words

SENTENCES_AFTER = 3
Written = dict[str, list[list[str]]]
"""Each system's sentences for each story."""


def continuations(stories: list[Story], systems: dict, journal: Journal) -> tuple[Written, list[str]]:
    contexts = list(map(context_of, stories))
    golds = [story.sentences[GIVEN:][:5] for story in stories]
    written = {name: write_all(name, run, contexts, 0, journal) if run else golds for name, run in systems.items()}
    return written, list(map(" ".join, contexts))


def gaps(stories: list[Story], systems: dict, journal: Journal, flashback: bool) -> tuple[Written, list[str]]:
    """Two sentences in place of the author's, or a flashback between two of them. The control lacks just that."""
    resumes, control = (GIVEN, {"flashback": False}) if flashback else (GIVEN + 2, {"after": []})
    places = [
        Gap(context_of(story), 1 if flashback else 2, story.sentences[resumes:][:SENTENCES_AFTER], [], flashback)
        for story in stories
    ]

    def fill(name: str, system: ModelSystem, changes: dict) -> list[list[str]]:
        wanted = enumerate(track([replace(gap, **changes) for gap in places], name))
        return [
            journal.get([system.fingerprint, repr(gap), seed], lambda g=gap, s=seed: system.fill([g], [s])[0])
            for seed, gap in wanted
        ]

    written = {name: fill(name, system, {}) for name, system in systems.items()}
    written[f"Without `{min(control)}`"] = fill("Control", next(iter(systems.values())), control)
    return written, [" ".join([*gap.before, "(NEW TEXT HERE)", *gap.after]) for gap in places]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["continuation", "gap", "flashback"])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path, help="Keeps what was written, so that a run resumes.")
    parser.add_argument("--systems", nargs="+", default=["rerank"], help="As in `tdvae-stories benchmark generation`.")
    parser.add_argument("--model", default="tdvae")
    parser.add_argument("--stories", type=int, default=60)
    parser.add_argument("--split")
    parser.add_argument("--name", help="Of the sheet. By default, the task's.")
    options = parser.parse_args()
    stories = draw_stories(CorpusOptions(options.corpus).read(options.split), options.stories, 25, 75, 0)
    systems = standard_systems(options.systems, StoryModel.from_pretrained(options.model))
    journal = Journal(options.folder, "continuations")
    name = options.name or options.task
    if options.task == "continuation":
        written, contexts = continuations(stories, systems, journal)
    else:
        written, contexts = gaps(stories, systems, journal, options.task == "flashback")

    texts = {system: [" ".join(sentences) or "(nothing)" for sentences in rows] for system, rows in written.items()}
    for system, rows in texts.items():
        copied = fmean(copied_shares([context], [text])[0] for context, text in zip(contexts, rows, strict=True))
        ((phrase, count),) = Counter(run for text in rows for run in set(ngrams(words(text), 3))).most_common(1)
        print(f"{system}: {copied:.1%} of 4-grams copied; {count} of {len(rows)} share {' '.join(phrase)!r}")
    if len(texts) > 1:
        files = options.folder / f"{name}.csv", options.folder / f"{name}-key.json"
        export_study(texts, *files, questions=["mark"], contexts=contexts)


if __name__ == "__main__":
    main()
