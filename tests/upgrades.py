"""The upgrade steps of CHANGELOG.md, as edits to the programs of earlier releases."""

import re
import runpy
from pathlib import Path

STEPS = [
    # A story's own text comes by --text.
    (r"\*command\.split\(\), text\]", '*command.split(), "--text", text]'),
    # The search no longer has the settings `critic` and `cohesion`.
    (r'"(critic|cohesion)": \d+, |--(critic|cohesion) 1 |:critic=0', ""),
    # A continuation's `text` has the space that it needs in the draft.
    (r'result\.text == " "\.join\(result\.sentences\)', 'result.text.split() == " ".join(result.sentences).split()'),
]


def run_upgraded(program):
    source = program.read_text(encoding="utf-8")
    for old, new in STEPS:
        source = re.sub(old, new, source)
    Path("program.py").write_text(source, encoding="utf-8")
    runpy.run_path("program.py", run_name="__main__")
