import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHOWS = {
    "continue_a_story": r"\A *-?\d+\.\d\d  \S",
    "find_the_odd_sentence": r"\A.*quarterly sales",
    "plug_in_a_planner": r"\d\.\d+\n\Z",
    "rerank_another_model": r"\A\S.*\nHalfway up the stairs",
    "write_a_flashback": r"\AMia opened the shop.\n.*flashback",
    "train_on_your_corpus": r"contrastive[=:]",
}


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))  # for the corpus cache; the Hub's has been located by now


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_examples_run(path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(path)])
    runpy.run_path(str(path), run_name="__main__")
    assert re.search(SHOWS[path.stem], capsys.readouterr().out)


def test_the_readmes_python_runs(capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    exec(code, {})
    assert capsys.readouterr().out.strip()
