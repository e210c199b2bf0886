"""SentEval (Conneau and Kiela 2018), which trains linear probes on frozen sentence vectors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tdvae_stories.report.progress import track
from tdvae_stories.text.formats.files import TextFile

Encoder = Callable[[list[str]], Any]
"""A function from N sentences to an array or tensor [N, E]."""

_FOLDS = 10
_STRENGTHS = (1e-3, 1e-2, 1e-1)  # scikit-learn's C, on standardised features
_TWO_FILE_TASKS = {
    "MR": ("rt-polarity.pos", "rt-polarity.neg"),
    "CR": ("custrev.pos", "custrev.neg"),
    "SUBJ": ("subj.objective", "subj.subjective"),
    "MPQA": ("mpqa.pos", "mpqa.neg"),
}


@dataclass(frozen=True)
class Example:
    sentences: tuple[str, ...]
    label: str | float
    split: str | None = None
    """SentEval's name for the split: tr, va or te. It is None where the task is cross-validated."""


def run_senteval(folder: str | Path, encoders: Mapping[str, Encoder], seed: int = 0) -> dict[str, dict[str, float]]:
    """Return each encoder's accuracy in percent on the tasks in `downstream/` and `probing/`.

    The figure for SICK-R is 100 × Pearson's r.
    """
    tasks = dict(_read_tasks(Path(folder).expanduser()))
    if not tasks:
        raise ValueError(f"{folder} holds no SentEval tasks: expected downstream/MR/ and the like, or probing/*.txt")
    return {
        row: {name: 100 * _evaluate(tasks[name], encode, seed) for name in track(tasks, row)}
        for row, encode in encoders.items()
    }


def _read_tasks(root: Path) -> Iterator[tuple[str, list[Example]]]:
    downstream = root / "downstream"
    for name, files in _TWO_FILE_TASKS.items():
        if (folder := downstream / name).is_dir():
            yield name, [Example((line,), file) for file in files for (line,) in _rows(folder / file, 1, "latin-1")]
    if (folder := downstream / "SST/binary").is_dir():
        yield "SST-2", [
            Example((text,), label, split)
            for split, file in (("tr", "train"), ("va", "dev"), ("te", "test"))
            for text, label in _rows(folder / f"sentiment-{file}", 2)
        ]  # fmt: skip
    if (folder := downstream / "TREC").is_dir():
        yield "TREC", [
            Example((question,), label.partition(":")[0], split)
            for split, file in (("tr", "train_5500.label"), ("te", "TREC_10.label"))
            for label, question in _rows(folder / file, 2, "latin-1", " ")
        ]  # fmt: skip
    if (folder := downstream / "MRPC").is_dir():
        yield "MRPC", [
            Example((row[3], row[4]), row[0], split)
            for split, file in (("tr", "msr_paraphrase_train.txt"), ("te", "msr_paraphrase_test.txt"))
            for row in _rows(folder / file, 5)[1:]
        ]  # fmt: skip
    if (folder := downstream / "SICK").is_dir():
        parts = {"tr": "SICK_train.txt", "va": "SICK_trial.txt", "te": "SICK_test_annotated.txt"}
        rows = [(split, row) for split, file in parts.items() for row in _rows(folder / file, 5)[1:]]
        yield "SICK-E", [Example((row[1], row[2]), row[4], split) for split, row in rows]
        yield "SICK-R", [Example((row[1], row[2]), float(row[3]), split) for split, row in rows]
    for path in sorted(root.glob("probing/*.txt")):
        examples = [Example((text.rpartition("\t")[2],), label, split) for split, label, text in _rows(path, 3)]
        if not {"tr", "te"} <= {example.split for example in examples} <= {"tr", "va", "te"}:
            raise ValueError(f"{path}: each line should start with tr, va or te, and both tr and te are needed")
        yield path.stem, examples


def _rows(path: Path, cells: int, encoding: str = "utf-8", separator: str = "\t") -> list[list[str]]:
    file = TextFile(path, encoding)
    rows = []
    for number, line in file.filled_lines():
        rows.append([cell.strip() for cell in line.split(separator, cells - 1)])
        if len(rows[-1]) < cells:
            raise file.error(number, f"expected {cells} fields separated by {separator!r}")
    return rows


def _evaluate(examples: Sequence[Example], encode: Encoder, seed: int) -> float:
    from sklearn.model_selection import StratifiedKFold

    features = _features(examples, encode)
    labels = np.array([example.label for example in examples])
    splits = np.array([example.split for example in examples])
    test_on = partial(_test_score, features, labels, seed)
    if examples[0].split:
        return test_on(*(np.flatnonzero(splits == split) for split in ("tr", "te", "va")))
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=seed).split(features, labels)
    return float(np.mean([test_on(train, test, test[:0]) for train, test in folds]))


def _features(examples: Sequence[Example], encode: Encoder) -> np.ndarray:
    """Return each example's sentence vector, or |u - v| and u * v for a pair. Each sentence is encoded once."""
    sentences = list(dict.fromkeys(text for example in examples for text in example.sentences))
    places = {text: at for at, text in enumerate(sentences)}
    count = len(sentences)
    result = encode(sentences)
    vectors = np.asarray(result.detach().cpu() if hasattr(result, "detach") else result, dtype=np.float32)
    if vectors.ndim != 2 or len(vectors) != count:
        raise ValueError(f"an encoder should give [{count}, E] for as many sentences, not {vectors.shape}")
    first, *second = vectors[np.array([[places[text] for text in example.sentences] for example in examples]).T]
    return np.hstack([np.abs(first - second[0]), first * second[0]]) if second else first


def _test_score(
    features: np.ndarray, labels: np.ndarray, seed: int, train: np.ndarray, test: np.ndarray, validation: np.ndarray
) -> float:
    """Fit a linear probe and return its test score.

    The regularisation is tuned on the validation rows or, if there are none, on a tenth of the training rows.
    """
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    is_graded = labels.dtype.kind == "f"

    def score(strength: float, fit_on: np.ndarray, score_on: np.ndarray) -> float:
        linear = Ridge(alpha=1 / strength) if is_graded else LogisticRegression(C=strength, max_iter=500, tol=1e-3)
        model = make_pipeline(StandardScaler(), linear).fit(features[fit_on], labels[fit_on])
        predicted = model.predict(features[score_on])
        true = labels[score_on]
        return float(np.corrcoef(predicted, true)[0, 1] if is_graded else np.mean(predicted == true))

    inner = train
    if not len(validation):
        validation, inner = np.split(np.random.default_rng(seed).permutation(train), [max(1, len(train) // 10)])
    return score(max(_STRENGTHS, key=lambda strength: score(strength, inner, validation)), train, test)
