"""The arithmetic of the findings and ratings benchmarks."""

import random
from pathlib import Path

import pytest
from scipy import stats

from tdvae_stories.evaluation.controls import LengthScorer, RandomScorer
from tdvae_stories.evaluation.findings import MAIN_KINDS, Case, run_findings, written_cases
from tdvae_stories.evaluation.ratings import run_ratings
from tdvae_stories.text.formats.ratings import RatedStory, read_ratings


def test_a_control_flags_two_in_a_hundred_and_each_kind_counts_the_same():
    rng, cases = random.Random(0), []
    for number in range(120):
        kind = MAIN_KINDS[number] if number < 6 else "repeat"
        sentences = ["a" * rng.randrange(10, 5000) for _ in range(20)]
        cases.append(Case(None, [*sentences, "b" * (9000 if kind in ("repeat", "name") else 1)], {20: kind}))
    row = run_findings(cases, {"length": LengthScorer()}).means()["length"]
    assert row["findings/False alarms"]["mean"] == pytest.approx(1 / 150, abs=0.001)
    assert row["findings/Found, mean of six kinds"]["mean"] == pytest.approx(2 / 6)
    assert row["findings/Found, all"]["mean"] == pytest.approx(116 / 120)


def test_the_written_faults_are_many_and_lie_in_their_stories():
    cases = list(written_cases(Path(__file__).parents[2] / "benchmarks" / "written_faults.jsonl"))
    assert sum(len(case.faults) for case in cases) >= 40 and all(
        max(case.faults) < len(case.sentences) for case in cases
    )


def test_the_correlation_is_scipys_and_flags_skip_the_first_sentence():
    rng = random.Random(0)
    lengths = [rng.randrange(1, 30) for _ in range(40)]
    stories = [
        RatedStory(["a" * n, "bb", "ccc", "dddd"], round(n / 10 + rng.random()), [1, 0, 0.6, 0]) for n in lengths
    ]
    tables = run_ratings({"set": stories}, {"length": LengthScorer(), "random": RandomScorer()})
    cell, expected = tables.means()["length"]["Spearman/set"], stats.spearmanr(lengths, [s.rating for s in stories])
    assert (
        cell["mean"] == pytest.approx(expected.statistic) and cell["interval"][0] < cell["mean"] < cell["interval"][1]
    )
    assert tables.means()["length"]["flags/set"]["mean"] == 0.5
    assert tables.differences()["random"]["Spearman/Mean"]["interval"][1] < 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        *((f'{{"text": "Hi.", "rating": {bad}}}', "`rating` should be a number") for bad in ("NaN", "null", '"n/a"')),
        ('{"text": null, "rating": 1}', "expected a story"),
        ('{"text": "Hi.", "rating": 1, "flagged": [0, 1]}', "it has 2 flags for 1"),
    ],
)
def test_a_bad_rating_is_named(line, cause, tmp_path):
    (tmp_path / "rated.jsonl").write_text(line)
    with pytest.raises(ValueError, match=f"line 1: {cause}"):
        read_ratings(tmp_path / "rated.jsonl")
