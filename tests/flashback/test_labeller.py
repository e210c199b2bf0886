import json

import pytest
import tiny_flashback
import torch

from tdvae_stories.evaluation.flashback.labeller import label_scores, run_labeller
from tdvae_stories.flashback import Event, TemporalLabeller
from tdvae_stories.storylines.storyline_file import plan_stories
from tdvae_stories.storylines.temporal.labelled_pairs import read_labelled
from tdvae_stories.storylines.temporal.labeller import LabellerConfig, Passage, Vote, neighbours
from tdvae_stories.text import Story


@pytest.fixture
def untrained(bart):
    return TemporalLabeller(LabellerConfig(str(bart.parent / "bert"))).eval()


class Says:
    def __init__(self, *labels):
        self.labels = list(labels)

    def label(self, passages):
        return self.labels


def test_a_batch_gives_each_pair_what_it_would_get_alone(untrained):
    long, short = "Ada found a key. Ben had lost a very old lamp.", "Eli sold a map."
    alone = [untrained([Passage(text, [pair])]) for text, pair in ((short, (4, 0)), (long, (4, 25)), (long, (25, 4)))]
    together = untrained([Passage(short, [(4, 0)]), Passage(long, [(4, 25), (25, 4)])])
    torch.testing.assert_close(together, torch.cat(alone))


def test_a_long_sentence_is_cut_around_its_trigger():
    sentences = ["la " * 5000 + "ran " + "la " * 5000, "la " * 5000 + "hid."]
    (passage,) = neighbours(sentences, [Event("ran"), Event("hid")])
    assert [passage.text[start : start + 3] for start in passage.pairs[0]] == ["ran", "hid"] and len(passage.text) < 500


def test_any_disagreement_is_vague():
    voters = [Says("before", "after", "after"), Says("before", "after", "after"), Says("before", "after", "before")]
    assert Vote(voters).label([]) == ["before", "after", "vague"]


def test_another_extractor_fits_in(untrained):
    storyline = untrained.storyline("Ada ran. Ben hid.", extractor=lambda texts: [Event(own[4:7]) for own in texts])
    assert storyline.events == [Event("ran"), Event("hid")] and len(storyline.order) == 1
    assert untrained.storyline("Ada ran.", extractor=lambda texts: [Event("ran")]).order == []
    with pytest.raises(ValueError, match="gave 0 events for 1 sentences"):
        untrained.storyline("Ada ran.", extractor=lambda texts: [])


def test_spans_stay_in_their_storys_split(untrained, parser):
    books = [Story(tiny_flashback.planned(seed, 11).sentences) for seed in range(20)]
    spans, whole = list(plan_stories(books, untrained, span=5)), list(plan_stories(books, untrained, sentences=10))
    assert [a.sentences + b.sentences for a, b in zip(spans[::2], spans[1::2], strict=True)] == [
        s.sentences for s in whole
    ]
    assert [span.split for span in spans] == [story.split for story in whole for _ in "ab"]


def test_the_command_trains_a_labeller_that_learns_a_rule(bart, cli, tmp_path):
    pairs = tiny_flashback.write_pairs(tmp_path / "pairs.jsonl")
    recipe = ("training.learning_rate=0.01", "trainer.max_epochs=15", "trainer.accelerator=cpu")
    recipe += ("--config", "flashback/labeller", "training.batches_per_epoch=null")
    cli("train-labeller", pairs, f"model.name={bart.parent / 'bert'}", *recipe, "-o", "run")
    cli("export", "run/last.ckpt", "exported")
    figures = json.loads(
        cli("benchmark", "labeller", pairs, "--labeller", "run/model", "--labeller", "exported", "--json")
    )
    assert figures["pairs: labeller"]["MATRES F1"] > 95 > 80 > figures["pairs: always before"]["MATRES F1"]


def test_training_and_reporting_get_different_halves_of_the_passages(parser, tmp_path):
    rows = [{"passage_id": n // 3, "s1": "Ada ran.", "s2": "Ben hid.", "label": "Before"} for n in range(30)]
    (tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    train, report = ({own.source for own in read_labelled(tmp_path / "pairs.jsonl", side)} for side in (False, True))
    assert len(train) == len(report) == 5 and not train & report


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"label": "soon"}, "soon"),
        ({"e2": {"start": 99}}, "outside"),
        ({"e1": 3}, "e1.start"),
        ({"e1": {"start": 5, "text": "ran"}}, "does not stand at 5"),
        ({"e1": {"start": float("inf")}}, "infinity"),
    ],
)
def test_a_bad_pair_names_its_line(change, cause, tmp_path):
    record = {"text": "Ada ran and hid.", "e1": {"start": 4}, "e2": {"start": 12}, "label": "before"}
    (tmp_path / "pairs.jsonl").write_text(f"{json.dumps(record)}\n{json.dumps(record | change)}")
    with pytest.raises(ValueError, match=f"line 2.*{cause}"):
        read_labelled(tmp_path / "pairs.jsonl", False)


def test_matres_f1_takes_vague_for_no_answer():
    scores = label_scores(
        ["before", "after", "equal", "vague", "vague"], ["before", "vague", "before", "vague", "vague"]
    )
    precision, recall = 1 / 2, 1 / 3
    assert scores["MATRES F1"] == pytest.approx(200 * precision * recall / (precision + recall))
    assert scores["Macro-F1"] == pytest.approx(100 * (2 / 3 + 0 + 4 / 5) / 3)


def test_the_bundled_labeller_finds_a_flashback(parser, cli):
    printed = cli("order", "--text", "Mia opened the shop. She had lost the key the day before. A customer walked in.")
    assert "opened ; Mia ; the shop <after>" in printed
    assert [line.strip() for line in printed.splitlines() if "[flashback]" in line] == [
        "She had lost the key the day before.  [flashback]"
    ]


def test_the_bundled_labeller_beats_its_floors(parser, real_data):
    files = [real_data / "temporal" / f"{name}.jsonl.gz" for name in ("matres_platinum", "story_pairs")]
    figures = run_labeller(files, TemporalLabeller.from_pretrained())
    assert figures["matres_platinum: always before"]["MATRES F1"] == pytest.approx(54.3, abs=0.05)
    assert figures["matres_platinum: labeller"]["MATRES F1"] > 68
    assert figures["story_pairs: labeller"]["Macro-F1"] > 42
