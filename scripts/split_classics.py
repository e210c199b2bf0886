"""Split the classics by author: most for the critic to train on, and five to count its false alarms on.

python scripts/split_classics.py standard_ebooks.jsonl.gz training.jsonl reporting.jsonl
"""

import gzip
import json
import sys
from pathlib import Path

from tdvae_stories.storage.outputs import Output

HELD_OUT = ("anton-chekhov", "ernest-hemingway", "kate-chopin", "ray-bradbury", "robert-sheckley")

source, *outputs = sys.argv[1:]
with gzip.open(source, "rt", encoding="utf-8") as file:
    lines = list(file)
for output, is_held_out in zip(outputs, (False, True), strict=True):
    chosen = (line for line in lines if json.loads(line)["id"].startswith(HELD_OUT) == is_held_out)
    Output("a part of the classics").write(Path(output), "".join(chosen))
