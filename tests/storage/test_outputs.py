"""An output never replaces a file that this kind of output did not write."""

import ast
import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa
import pytest
import tiny
import torch

import tdvae_stories
from tdvae_stories import StoryModel
from tdvae_stories.training import arrow_cache

TEXT = " ".join(tiny.sentences(0))
MINE = {
    "stories.csv": f"text\n{TEXT.replace(chr(34), '')}\n",
    "book/ch1.html": f"<!doctype html>\n<html>\n<body>\n<p>{TEXT}</p>",
    "notes.tex": "\\begin{tabular}{lr}\n\\toprule\n",
    "data.json": '{"means": 1}',
    "kept/answers.jsonl": "My answers, which are no JSON.\n",
    "other/config.json": '{"library": "tdvae_stories", "format": "mine"}',
    "mine/config.yaml": "planner:\n  kind: lstm\n",
    "logged/run.json": "[]",
    "lines.jsonl": "",
}
TABLE = "benchmark coherence stories.csv --shortest 2 --scorers random --tasks swap"


@pytest.mark.parametrize(
    "command",
    [
        f"{TABLE} -o stories",
        f"{TABLE} -o notes",
        f"{TABLE} -o data",
        f"{TABLE} --folder kept",
        "benchmark senteval . -o stories",
        "score book --html book/ch1.html",
        "score - --html book/ch1.html",
        "score stories.csv --html book",
        "generate --text Hello. --html book/ch1.html",
        "calibrate nowhere stories.csv --split train -o other",
        "train stories.csv -o mine --resume",
        "train stories.csv -o logged",
        "storylines stories.csv -o lines.jsonl",
        "study export stories.csv book -o stories.csv --key key.json",
    ],
)
def test_a_users_file_is_not_replaced(command, cli, tmp_path):
    for name, text in MINE.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert "overwrit" in cli(*command.split(), fails=True)
    assert {name: (tmp_path / name).read_text() for name in MINE} == MINE


def test_an_earlier_output_of_the_same_kind_is_replaced(cli, model, tmp_path):
    (tmp_path / "stories.csv").write_text(MINE["stories.csv"])
    shutil.copy(Path(__file__).parents[1] / "releases" / "v2" / "report.html", tmp_path)
    model.save_pretrained("model")
    for command in ["score", "generate", "score"]:
        cli(command, "stories.csv", "--model", "model", "--html", "report.html")
    assert (tmp_path / "report.html").read_text() == model.score(tmp_path / "stories.csv").to_html()
    for rows in ("random", "surface"):
        cli(*TABLE.split(), "--scorers", rows, "-o", "table")
    assert "length" in json.loads((tmp_path / "table.json").read_text())["reference"]


def test_only_the_guard_writes_files():
    writers = set()
    for path in Path(tdvae_stories.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            is_direct = isinstance(node, ast.Attribute) and node.attr in ("write_text", "write_bytes", "rename")
            if is_direct or (isinstance(node, ast.Constant) and node.value in ("w", "wb")):
                writers.add(path)
    assert writers and all("replacing(" in path.read_text(encoding="utf-8") for path in writers)


def test_a_config_that_only_mentions_the_package_is_kept(model, tmp_path):
    (tmp_path / "config.json").write_text(MINE["other/config.json"])
    with pytest.raises(ValueError, match="would be overwritten"):
        model.save_pretrained(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == [MINE["other/config.json"]]


def test_one_whole_model_wins_when_threads_save_different_ones(build, tmp_path):
    models = [build() for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        for _ in range(10):
            list(threads.map(lambda model: model.save_pretrained(tmp_path), models))
            saved = StoryModel.from_pretrained(tmp_path).planner.decoder.weight
            assert any(saved.equal(model.planner.decoder.weight) for model in models)


def test_weights_that_are_not_finite_do_not_replace_a_model(model, tmp_path):
    model.save_pretrained(tmp_path)
    torch.nn.init.constant_(model.planner.decoder.bias, torch.nan)
    with pytest.raises(FloatingPointError, match=r"planner\.decoder\.bias"):
        model.save_pretrained(tmp_path)
    assert StoryModel.from_pretrained(tmp_path).planner.decoder.bias.isfinite().all()


def test_two_nodes_whose_locks_are_local_both_finish_a_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(arrow_cache, "FileLock", lambda *_, **__: nullcontext())
    path, schema = tmp_path / "rows.arrow", pa.schema({"number": pa.int8()})
    abandoned = tmp_path / ".rows.arrow.0.partial"
    abandoned.touch()
    os.utime(abandoned, (time.time() - 3 * 24 * 3600,) * 2)

    def rows_while_another_node_writes():
        arrow_cache.write_once(path, schema, lambda: [{"number": 1}])
        yield {"number": 1}

    arrow_cache.write_once(path, schema, rows_while_another_node_writes)
    assert arrow_cache.MappedRows(path).column("number").tolist() == [1] and not abandoned.exists()
