import random

import numpy as np
import pytest

from tdvae_stories.evaluation import run_senteval
from tdvae_stories.evaluation.senteval import _read_tasks


def numbers(sentences):
    return [[float(sentence.split()[-1])] for sentence in sentences]


def noise(sentences):
    return np.random.default_rng(len(sentences[0])).normal(size=(len(sentences), 40))


def test_vectors_that_hold_the_answer_score_100_and_noise_scores_chance(tmp_path):
    rng = random.Random(0)
    files = {
        "downstream/MR/rt-polarity.pos": [f"café {5 + rng.random()}" for _ in range(200)],
        "downstream/MR/rt-polarity.neg": [f"café {rng.random()}" for _ in range(200)],
        "probing/tense.txt": [
            f"{split}\t{n % 2}\textra\t{split}{n} {n % 2}" for split in ("tr", "va", "te") for n in range(300)
        ],
    }
    for name in ("train", "trial", "test_annotated"):
        files[f"downstream/SICK/SICK_{name}.txt"] = ["id\ta\tb\tscore\tlabel"] + [
            f"{n}\tone 0\t{name}{n} {n % 2}\t{1 + 4 * (n % 2)}\t{'NE'[n % 2]}" for n in range(300)
        ]
    for name, lines in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("\n".join(lines), encoding="latin-1")
    results = run_senteval(tmp_path, {"numbers": numbers, "noise": noise})
    assert results["numbers"] == pytest.approx(dict.fromkeys(["MR", "SICK-E", "SICK-R", "tense"], 100))
    assert results["noise"] == pytest.approx({"MR": 50, "SICK-E": 50, "SICK-R": 0, "tense": 50}, abs=15)
    with pytest.raises(ValueError, match="an encoder should give"):
        run_senteval(tmp_path, {"short": lambda sentences: [[1.0]]})


def test_a_folder_without_tasks(tmp_path):
    with pytest.raises(ValueError, match="no SentEval tasks"):
        run_senteval(tmp_path, {"noise": noise})


def test_the_real_tasks_have_their_published_sizes(real_data):
    sizes = {name: len(examples) for name, examples in _read_tasks(real_data / "senteval")}
    assert {name: sizes[name] for name in ("MR", "CR", "SUBJ", "MPQA", "TREC", "MRPC", "SICK-E")} == pytest.approx(
        {"MR": 10662, "CR": 3775, "SUBJ": 10000, "MPQA": 10606, "TREC": 5952, "MRPC": 5801, "SICK-E": 9927}, abs=5
    )  # a few lines are empty
