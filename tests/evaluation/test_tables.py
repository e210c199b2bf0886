"""A researcher's tables: intervals, tests, seeds and files."""

import json
from statistics import fmean, stdev

import pytest
import tiny
from scipy import stats

from tdvae_stories.evaluation import run_coherence, standard_scorers
from tdvae_stories.evaluation.controls import LengthScorer
from tdvae_stories.evaluation.results import Results
from tdvae_stories.text import Story

STORIES = [Story(tiny.sentences(seed, 26)) for seed in range(5)]


def results_of(rows):
    results = Results(next(iter(rows)))
    for row, values in rows.items():
        for story, value in enumerate(values):
            results.add(row, story, {"task/hits": value})
    return results


def test_hits_get_wilsons_interval_beside_a_row_of_chance():
    results = results_of({"None": [0] * 12, "One": [1] + [0] * 11, "Tied": [0.5] + [0] * 11, "Chance": [0.04] * 12})
    cells = {row: cells["task/hits"]["interval"] for row, cells in results.means().items()}
    assert cells["None"] == pytest.approx((0, 0.2425), abs=1e-4) and cells["Tied"][0] == 0
    assert cells["One"] == pytest.approx((0.0149, 0.3539), abs=1e-4) and "0.000 [0.000, 0.242]" in str(results)


def test_seeds_are_pooled_and_paired():
    seeds, other = [[1, 0, 1, 1], [1, 1, 1, 1], [0, 0, 1, 0]], [0, 0, 1, 0]
    results = results_of({"LSTM": seeds[0], "LSTM #2": seeds[1], "LSTM #3": seeds[2], "Other": other})
    cell = results.means()["LSTM"]["task/hits"]
    assert list(results.means()) == ["LSTM", "Other"] and "over 3 seeds" in str(results)
    assert (cell["mean"], cell["spread"]) == pytest.approx((2 / 3, stdev([0.75, 1, 0.25])))
    test = stats.ttest_rel(other, list(map(fmean, zip(*seeds, strict=True))))
    difference = results.differences()["Other"]["task/hits"]
    assert [difference["p_value"], *difference["interval"]] == pytest.approx([test.pvalue, *test.confidence_interval()])


def test_one_command_gives_a_table_of_ones_own_models(build, gpt2, cli, tmp_path):
    models = {name: build("planner.kind=lstm") for name in "ab"} | {"c": build()}
    for name, model in models.items():
        model.save_pretrained(name)
    corpus = tiny.write_corpus(tmp_path / "long.jsonl", 4, (26, 28))
    rows = ["--scorers", "LSTM=a,Mine=c,LSTM=b", "--score", "fit,cosine"]
    printed = cli("benchmark", "coherence", corpus, *rows, "--tasks", "swap,mutation", "--forger", gpt2, "-o", "table")
    saved = json.loads((tmp_path / "table.json").read_text())
    assert list(saved["means"]) == ["LSTM", "LSTM, paper's score", "Mine", "Mine, paper's score", "Chance"]
    assert (
        len(saved["means"]["LSTM"]["swap/K-5"]["seeds"]) == 2 and "p_value" in saved["differences"]["Mine"]["swap/K-5"]
    )
    assert saved["settings"]["seed"] == 0 and str(gpt2) in saved["settings"]["forger"] and saved["versions"]["torch"]
    assert printed in (tmp_path / "table.md").read_text()
    with pytest.raises(ValueError, match="two different rows"):
        standard_scorers(["lstm", "LSTM=a"])


def test_python_takes_what_the_command_takes(model, gpt2, tmp_path):
    model.save_pretrained(tmp_path / "model")
    scorers = {"mine": model, "seeds": [model, model]} | standard_scorers([f"saved={tmp_path / 'model'}"])
    results = run_coherence(STORIES, scorers, tasks=["ahead", "next", "mutation"], forger=str(gpt2), progress=False)
    means = {row: {name: cell["mean"] for name, cell in cells.items()} for row, cells in results.means().items()}
    assert means["mine"] == means["saved"] == means["seeds"] and "ahead/3 ahead" in means["mine"]
    results.save(str(tmp_path / "table"))
    assert sorted(path.suffix for path in tmp_path.glob("table.*")) == [".csv", ".json", ".md", ".tex"]
    with pytest.warns(UserWarning, match="length has no row"):
        run_coherence(STORIES, {"length": LengthScorer()}, tasks=["ahead"], progress=False)
