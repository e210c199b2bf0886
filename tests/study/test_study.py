import csv
import json

import pytest
from scipy import stats

from tdvae_stories.study import Rating, analyse, export_study, read_answers

STORIES = {
    system: [f"{word} story {index}." for index in range(12)] for system, word in (("ours", "Good"), ("base", "Dull"))
}


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def study(tmp_path):
    export_study(STORIES, tmp_path / "tasks.csv", tmp_path / "key.json", requested=[["after", "before"]] * 12)
    return tmp_path / "tasks.csv", tmp_path / "key.json"


def answer(study, change=None, delimiter=",", rename=str):
    """Two raters who always prefer the good story."""
    answers = []
    for row in rows(study[0]):
        good, dull = "AB" if "Good" in row["story_A"] else "BA"
        row |= {f"rank_{good}": 1, f"rank_{dull}": 2, f"order_{good}": "After, before", f"order_{dull}": "vague before"}
        answers += [row | {"rater": rater, f"coherence_{good}": "0,5"} for rater in ("r1", "r2")]
    answers[1] |= change or {}
    path = study[0].with_name("answers.csv")
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([map(rename, answers[0]), *(row.values() for row in answers)])
    return read_answers(path, study[1])


def test_the_export_is_blind_shuffled_and_seeded(study, tmp_path):
    text, tasks = study[0].read_text(), rows(study[0])
    assert "ours" not in text and "base" not in text
    assert {row["story_A"][:4] for row in tasks} == {"Good", "Dull"}
    assert all(row["story_A"][4:] == row["story_B"][4:] for row in tasks)
    assert [row["story_A"][4:] for row in tasks] != [story[4:] for story in STORIES["ours"]]
    for seed in (0, 1):
        export_study(STORIES, tmp_path / f"{seed}.csv", tmp_path / f"{seed}.json", seed=seed)
        assert ((tmp_path / f"{seed}.csv").read_text() == text) == (seed == 0)
    with pytest.raises(ValueError, match="new files"):
        export_study(STORIES, tmp_path / "other.csv", study[1])


def test_the_key_of_another_study_is_refused(study, tmp_path):
    answer(study)
    export_study({"ours": STORIES["base"], "base": STORIES["ours"]}, tmp_path / "other.csv", tmp_path / "other.json")
    with pytest.raises(ValueError, match="is not in"):
        read_answers(tmp_path / "answers.csv", tmp_path / "other.json")


def test_rejected_assignments_are_left_out_and_counted(study, tmp_path):
    item = rows(study[0])[0]["item"]
    (tmp_path / "turk.csv").write_text(
        f"Input.item,AssignmentStatus,rank_A,rank_B\n{item},Approved,1,2\n{item},Rejected,2,9"
    )
    with pytest.warns(UserWarning, match="left out: 1"):
        assert [rating.interest for rating in read_answers(tmp_path / "turk.csv", study[1])] == [2, 1]


def test_marks_and_further_rankings_are_each_analysed(tmp_path):
    questions, contexts = ["mark", "fluency_rank"], [f"Opening {index}." for index in range(12)]
    export_study(STORIES, tmp_path / "tasks.csv", tmp_path / "key.json", questions=questions, contexts=contexts)
    answers, gaps = rows(tmp_path / "tasks.csv"), [1, 2, 0] * 4
    for row, gap in zip(answers, gaps, strict=True):
        good, dull = "AB" if "Good" in row["story_A"] else "BA"
        assert row["context"].split()[1] == row["story_A"].split()[2] and "rank_A" not in row
        row |= {f"mark_{good}": 2 + gap, f"mark_{dull}": 2, f"fluency_rank_{good}": 2, f"fluency_rank_{dull}": 1}
    with (tmp_path / "answers.csv").open("w", newline="") as file:
        csv.writer(file).writerows([answers[0], *(row.values() for row in answers)])
    results = analyse(read_answers(tmp_path / "answers.csv", tmp_path / "key.json"))
    (test,), interval = results["mark"]["paired_tests"], stats.ttest_1samp(gaps, 0).confidence_interval()
    assert (test["first"], test["mark_gap"], test["margin"]) == ("base", -1, pytest.approx(interval.high - 1))
    assert [results[question]["systems"]["ours"]["mean"] for question in questions] == [3, 2]
    assert results["systems"]["ours"]["mean_rank"] is None and "coherence_rank" not in results


def test_no_cell_is_a_formula(tmp_path):
    stories = ["=SUM(A1:A9)", "\t+1 he said", "-Go, she said.", " @home", "\r\n=1"]
    export_study({"a": stories, "b": stories}, tmp_path / "tasks.csv", tmp_path / "key.json")
    assert {row["story_A"] for row in rows(tmp_path / "tasks.csv")} == {"'" + story.strip() for story in stories}


def test_answers_are_unblinded_and_analysed(study):
    results = analyse(answer(study))
    assert results["systems"]["ours"] == {
        "mean_rank": 1,
        "mean_interest": 2,
        "mean_coherence": 0.5,
        "temporal_diversity": 1,
        "strict_accuracy": 1,
        "relaxed_accuracy": 1,
    }
    assert [results["systems"]["base"][name] for name in ("mean_rank", "strict_accuracy", "relaxed_accuracy")] == [
        2,
        0,
        1,
    ]
    assert results["paired_tests"][0]["p"] == pytest.approx(2 / 2**12)  # twelve items, all one way
    assert results["krippendorff_alpha"] == 1 and results["regression_of_interest"] is None


def test_a_platforms_own_csv_reads_the_same(study):
    def rename(name):
        return "WorkerId" if name == "rater" else ("Input." if name.startswith(("item", "story")) else "Answer.") + name

    assert answer(study, delimiter=";", rename=rename) == answer(study)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"rank_A": "3"}, "rank_A"), ({"rank_B": ""}, "rank_B"), ({"item": "x"}, "not in"), ({"rater": "r1"}, "second"),
     ({"order_A": "later before"}, "later"), ({"order_A": "after"}, "2 labels")],
)  # fmt: skip
def test_a_bad_answer_names_its_line(change, cause, study):
    with pytest.raises(ValueError, match=f"line 3.*{cause}"):
        answer(study, change)


def test_alpha_on_krippendorffs_own_example():
    """From "Computing Krippendorff's alpha-reliability" (2011): four observers, with gaps, as intervals."""
    observers = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    ratings = [
        Rating(unit, "a", str(rater), int(value))
        for rater, values in enumerate(observers)
        for unit, value in enumerate(values)
        if value != "."
    ]
    assert analyse(ratings)["krippendorff_alpha"] == pytest.approx(0.849, abs=0.001)


def test_han_et_als_released_ratings_give_their_figures(real_data):
    released = json.loads((real_data / "flashback_release" / "roc_human_evaluation.json").read_text())
    columns = (released[name] for name in ("passage_id", "model", "interestingness", "temporality", "pred_relations"))
    results = analyse(
        [
            Rating(item, system, "crowd", interest, coherence, [label.lower() for label in order])
            for item, system, interest, coherence, order in zip(*columns, strict=True)
        ]
    )
    for measure, known in {
        "temporal_diversity": [0.8711, 1.1231, 1.2236],
        "mean_coherence": [0.8821, 0.8632, 0.7830],
        "mean_interest": [2.9528, 3.0566, 2.6887],
    }.items():
        assert [results["systems"][name][measure] for name in ("vanilla", "rl", "baseline")] == pytest.approx(
            known, abs=1e-4
        )
    slopes = [term["coefficient"] for term in results["regression_of_interest"].values()][1:]
    assert slopes == pytest.approx([0.6090, -0.5326, 0.3871], abs=1e-4)
