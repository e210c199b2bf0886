import re
import runpy
import sys
from pathlib import Path

import pytest

from tdvae_stories import split_sentences

ROOT = Path(__file__).parents[1]
SHOWS = {
    "add_a_loss": r"Before: 0\.[1-9](?s:.*)After: 0\.0",
    "plug_in_a_writer": r"Nora (stopped|held)",
    "continue_a_story": r"\A *-?\d+\.\d\d  \S",
    "find_the_odd_sentence": r"\A.*quarterly sales",
    "plan_any_sequence": r"TD-VAE: 0\.[01]\d\d\nOf standing still: 0\.[5-9]",
    "plug_in_an_encoder": r"Size\(\[3, 384\]\)\n\Z",
    "plug_in_a_planner": r"\d\.\d+\n\Z",
    "rerank_another_model": r"\A\s+\S.*\n Halfway up the stairs",
    "write_a_flashback": r"\AMia opened the shop.\n.*flashback",
    "train_on_your_corpus": r"contrastive[=:]",
}


pytestmark = pytest.mark.usefixtures("elsewhere")


@pytest.mark.filterwarnings(
    "ignore:the .* of tdvae .* dropped", "ignore:the planner starts afresh", "ignore:.*tensorboardX"
)
@pytest.mark.parametrize(
    "path",
    sorted(set((ROOT / "examples").glob("*.py")) - {ROOT / "examples/language_server.py"}),
    ids=lambda path: path.stem,
)
def test_examples_run(path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(path)])
    runpy.run_path(str(path), run_name="__main__")
    assert re.search(SHOWS[path.stem], capsys.readouterr().out)


def test_the_readmes_python_prints_what_it_shows(capsys):
    """A sample is the same only on the same processor, so what a seed draws is checked for its form alone."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    code, shown = re.search(r"```python\n(.*?)```\s*```text\n(.*?)```", readme, re.DOTALL).groups()
    exec(code, names := {})
    scored, written = capsys.readouterr().out.split("\n", 1)
    shown_scored, shown_written = shown.split("\n", 1)
    assert scored == shown_scored
    assert written == names["out"].text + "\n" and len(names["out"].sentences) == len(split_sentences(shown_written))
