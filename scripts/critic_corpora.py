"""Split the edited prose that the critic trains on from what its threshold is set on, and from what it is tested on.

python scripts/critic_corpora.py data runs/planners
"""

import gzip
import json
import sys
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path

from tdvae_stories.storage.outputs import Output
from tdvae_stories.text import read_draft

REPORTING_AUTHORS = ("anton-chekhov", "ernest-hemingway", "kate-chopin", "ray-bradbury", "robert-sheckley")
TRAINING_NOVELS = ("a_princess_of_mars", "the_good_soldier", "the_magnificent_ambersons", "treasure_island")
HELD_OUT_WORDS = 15_000  # at the end of each novel

data, folder = map(Path, sys.argv[1:])


def write(name: str, lines: Iterable[str]) -> None:
    if not (path := folder / f"{name}.jsonl").exists():
        Output("a part of a corpus").write(path, "".join(lines))


with gzip.open(data / "classics" / "standard_ebooks.jsonl.gz", "rt", encoding="utf-8") as file:
    classics = {line: json.loads(line)["id"].startswith(REPORTING_AUTHORS) for line in file}
write("classics_training", (line for line, is_held_out in classics.items() if not is_held_out))
write("classics_reporting", (line for line, is_held_out in classics.items() if is_held_out))

starts = []
ends = []
for novel in TRAINING_NOVELS:
    sentences = read_draft(data / "novels" / f"{novel}.txt.gz").sentences
    kept = sum(total <= HELD_OUT_WORDS for total in accumulate(len(it.split()) for it in reversed(sentences)))
    # With one prompt they fall into one split, so that none is lost to the test split.
    starts.append(json.dumps({"prompt": "A novel", "sentences": sentences[:-kept]}) + "\n")
    ends.append(json.dumps({"sentences": sentences[-kept:]}) + "\n")
write("novels_training", starts)
write("novels_held_out", ends)
