"""Keep the labeller's answers without the corpora's text, and replay them.

python stages/orders.py save stories.jsonl stages/stories.orders
python stages/orders.py replay stages/stories.orders scripts/flashback_data/build.py storylines ...
python stages/orders.py replay stages/prompts.orders ts storylines ...
"""

import hashlib
import json
import runpy
import sys
from pathlib import Path

from tdvae_stories.storylines import storyline_file
from tdvae_stories.storylines.temporal import labeller


def key(sentences):
    return hashlib.sha256(" ".join(sentences).encode()).hexdigest()[:10]


if sys.argv[1] == "save":
    records = map(json.loads, Path(sys.argv[2]).read_text().splitlines())
    lines = (f"{key(it['sentences'])} {''.join(label[0] for label in it['order'])}\n" for it in records)
    Path(sys.argv[3]).write_text("".join(lines))
else:
    kept = dict(line.split(" ") for line in Path(sys.argv[2]).read_text().splitlines())
    names = {"b": "before", "a": "after", "v": "vague"}

    class Replay:
        def __init__(self, stories):
            self.labels = [names[letter] for story in stories for letter in kept[key(story)]]

        def label(self, passages):
            return self.labels

    storyline_file.find_storylines = lambda stories, _: labeller.find_storylines(stories, Replay(stories))
    sys.argv = sys.argv[3:]
    if sys.argv[0] == "ts":
        runpy.run_module("tdvae_stories", run_name="__main__")
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")
