"""Write a blinded sheet for readers to mark, and tally their marks. docs/benchmarks.md has each task's scale.

python benchmarks/blind_sheet.py continuation valid.wp_target runs/sheet --systems rerank sample untuned
python benchmarks/blind_tally.py runs/sheet/continuation-key.json answers.csv
"""

import argparse
import json
from collections import Counter
from itertools import accumulate
from pathlib import Path
from statistics import fmean

from blind_tasks import TASKS

from tdvae_stories.generation.terms import copied_shares
from tdvae_stories.study import export_study
from tdvae_stories.text.words import ngrams, words


def cut_alike(passages: list[list[str]]) -> list[list[str]]:
    """Cut each system's passage at the sentence's end that is nearest to the length of the shortest."""
    ends = [list(accumulate(len(words(sentence)) for sentence in passage)) or [0] for passage in passages]
    shortest = min(row[-1] for row in ends)
    counts = [1 + min(range(len(row)), key=lambda at, row=row: abs(row[at] - shortest)) for row in ends]
    return [passage[:count] for passage, count in zip(passages, counts, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path, help="Keeps what was written, so that a run resumes.")
    parser.add_argument("--systems", nargs="*", default=["rerank"], help="As in `tdvae-stories benchmark generation`.")
    parser.add_argument("--also", nargs="+", type=Path, default=[], help="Another release's `-texts.json`, to mix in.")
    parser.add_argument("--model")
    parser.add_argument("--stories", type=int, default=60)
    parser.add_argument("--sentences", type=int, help="How many to write. Each task has a default.")
    parser.add_argument("--split")
    parser.add_argument("--training-corpus", type=Path, help="Decoding's control looks sentences up in it.")
    parser.add_argument("--name", help="Of the sheet. By default, the task's.")
    options = parser.parse_args()
    name = options.name or options.task
    options.folder.mkdir(parents=True, exist_ok=True)
    written, contexts = TASKS[options.task](options)
    (options.folder / f"{name}-texts.json").write_text(json.dumps(written), encoding="utf-8")
    for file in options.also:
        written |= {f"{file.stem}: {key}": rows[: len(contexts)] for key, rows in json.loads(file.read_bytes()).items()}

    for system, rows in written.items():
        copied = fmean(
            copied_shares([context], [" ".join(row)])[0] for context, row in zip(contexts, rows, strict=True)
        )
        phrases = Counter(run for row in rows for run in set(ngrams(words(" ".join(row)), 3)))
        ((phrase, count),) = phrases.most_common(1)
        length = fmean(len(words(sentence)) for row in rows for sentence in row)
        print(f"{system}: {length:.1f} words a sentence; {copied:.1%} copied; {count} share {' '.join(phrase)!r}")
    if options.task == "continuation":
        written = dict(
            zip(written, zip(*map(cut_alike, zip(*written.values(), strict=True)), strict=True), strict=True)
        )
    if len(written) > 1:
        texts = {system: [" ".join(row) or "(nothing)" for row in rows] for system, rows in written.items()}
        files = options.folder / f"{name}.csv", options.folder / f"{name}-key.json"
        export_study(texts, *files, questions=["mark"], contexts=contexts)


if __name__ == "__main__":
    main()
