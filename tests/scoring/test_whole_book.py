"""The exact checks, rescoring, progress and dismissals."""

import copy
import json
import random
import re

import pytest
import tiny
import torch

from tdvae_stories import StoryModel
from tdvae_stories.scoring import cache
from tdvae_stories.scoring.names import find_drifts
from tdvae_stories.scoring.repeats import find_repeats
from tdvae_stories.storage.disk_cache import DiskCache
from tdvae_stories.text.sentences import story_from

PASSAGE = "The ferry left the harbour before dawn. Gulls followed it as far as the point. Nobody waved from the quay."
LINE = "The old clock in the hall struck twelve, and the whole house shivered."


def filler(seed, count=40):
    rng = random.Random(seed)
    words = ["".join(rng.choices("bdfgklmnprst", k=6)) for _ in range(count * 6)]
    return " ".join(f"It {' '.join(words[at : at + 6])}." for at in range(0, len(words), 6))


def book(*parts):
    return "\n\n".join(text for seed, part in enumerate(parts) for text in (filler(seed), part))


def repeats(text):
    story = story_from(text)
    return [tuple(" ".join(story.sentences[at] for at in side) for side in pair) for pair in find_repeats(story)]


@pytest.mark.parametrize(
    "again",
    [PASSAGE, PASSAGE.replace("left", "slipped out of").replace("Nobody", "No one"), PASSAGE.replace(". G", ", and g")],
)
def test_a_passage_that_comes_again_is_one_finding(again):
    assert repeats(book(PASSAGE, filler(99, 3000), again)) == [(again, PASSAGE)]


@pytest.mark.parametrize(
    "parts",
    [
        [LINE] * 3,
        ['"I will never go back to that dreadful house on the cold grey moor," she said.'] * 2,
        [f"The letter was short.\n\n{PASSAGE}", f'She read it again.\n\n"{PASSAGE}"'],
        [f"She opened the letter.\n\n{PASSAGE}", f"He read it aloud.\n\n{PASSAGE}"],
        ["He did not know what it was that he ought to have done about it."] * 2,
    ],
)
def test_a_refrain_a_line_of_speech_and_a_quoted_letter_are_no_repeats(parts):
    assert repeats(book(*parts)) == []


@pytest.mark.parametrize(
    ("usual", "sentence", "is_found"),
    [
        ("Marian", "Then Marion left.", True),
        ("Marian", "Marain left.", True),
        ("Marian", "It was Mariam's coat.", True),
        ("Katherine", "Then Kathryn left.", True),
        ("Stephen", "Then Steven left.", True),
        ("Carl", "Then Karl left.", True),
        ("Mary", "Then Marty left. Later Marty came. So Marty sat.", False),
        ("Mary", "Then Marty kissed Mary.", False),
        ("Mary", "Then Marty Jones left.", False),
        ("Mary", "Many left.", False),
        ("Smith", "Then the Smiths left, in Smith's car.", False),
        ("Brigge", "They met at the Bridge.", False),
        ("Harry", "Then Larry left.", False),
    ],
)
def test_a_name_that_drifts(usual, sentence, is_found):
    story = story_from(book(f"Then {usual} came. " * 8, filler(9, 2000), sentence))
    assert [(it.usual, story.sentences[it.index]) for it in find_drifts(story)] == [(usual, sentence)] * is_found


def test_the_command_prints_both_places_and_a_finding_can_be_dismissed(cli, model, tmp_path):
    model.save_pretrained("model")
    draft = tmp_path / "draft.txt"
    text = f"{PASSAGE}\n\nThen Marian came. So Marian sat. And Marian ate.\n\n{PASSAGE}\n\nThen Marion left."
    draft.write_text(text)
    score = ["score", "draft.txt", "--model", "model", "--threshold", 0.9]
    lines = cli(*score).splitlines()
    assert [line.split(": ")[:2] for line in lines] == [
        *(["draft.txt:5:1", "repeat"], ["draft.txt:1:1", "note"], ["draft.txt:7:1", "name"], ["draft.txt:3:38", "note"])
    ]
    report = model.score(draft, threshold=0.9)
    assert [text[slice(*it.related)] for it in report.findings] == [PASSAGE, "Marian"]
    printed = json.loads(cli(*score, "--json"))
    assert printed | {"findings": []} == report.to_dict() | {"findings": []} and printed["findings"][1]["related"]

    cli("dismiss", "draft.txt", re.search(r"\[\w+\]$", lines[2])[0])
    assert draft.read_text() == text and "Marion" not in cli(*score)
    draft.write_text(f"It rained.\n\n{text}")
    assert "Marion" not in cli(*score)
    draft.write_text(text.replace("Marion left", "Marion went"))
    assert "Marion" in cli(*score) and "id" in cli("dismiss", "draft.txt", "7", fails=True)


@pytest.fixture
def tokens_read(monkeypatch):
    counts, read = [], cache.read_window
    monkeypatch.setattr(cache, "read_window", lambda *args: counts.append(len(args[1].tokens)) or read(*args))
    return counts


def test_rescoring_an_edit_reads_little_and_gives_a_fresh_models_report(criticised, tokens_read):
    sentences = [f"{line[:-1]} {number}." for number, line in enumerate(tiny.sentences(0, 400))]
    criticised.score(sentences)
    whole = sum(tokens_read)
    tokens_read.clear()
    sentences.insert(3, "Zed hummed.")
    report = criticised.score(sentences, threshold=0)
    assert 0 < sum(tokens_read) < whole / 10 and report == copy.deepcopy(criticised).score(sentences, threshold=0)
    with torch.no_grad():
        criticised.critic.project.weight.mul_(9)
    assert report != criticised.score(sentences, threshold=0) == copy.deepcopy(criticised).score(sentences, threshold=0)


def test_a_cache_on_disk_is_reused_and_a_damaged_or_stale_one_changes_nothing(criticised, tokens_read, tmp_path):
    def scored():
        tokens_read.clear()
        model = StoryModel.from_pretrained(tmp_path / "model")
        model.cache_in(tmp_path / "cache")
        return model.score(story)

    story = tiny.sentences(0, 40)
    criticised.save_pretrained(tmp_path / "model")
    expected = criticised.score(story)
    assert scored() == expected and tokens_read
    assert scored() == expected and not tokens_read
    files = sorted((tmp_path / "cache").iterdir())
    contents = [file.read_bytes() for file in files]
    assert not any(b"vectors" in content or b"found" in content for content in contents)
    for file, content in zip(files, [b"", contents[1][:-1] + b"?", *contents[1:]], strict=False):
        file.write_bytes(content)
    assert scored() == expected
    criticised.critic.project.weight.data *= 9
    criticised.save_pretrained(tmp_path / "model")
    assert scored() == copy.deepcopy(criticised).score(story) != expected


def test_a_cache_on_disk_stays_within_its_bound(tmp_path):
    disk = DiskCache(tmp_path, 100_000)
    for number in range(200):
        disk.put(bytes([number]), {"values": torch.zeros(500)})
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 100_000
    assert disk.get(bytes([199])) and disk.get(bytes([0])) is None


def test_progress_rises_to_its_total_and_an_exception_cancels(criticised):
    def cancel(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    story, seen = tiny.sentences(0, 120), []
    expected = copy.deepcopy(criticised).score(story)
    with pytest.raises(KeyboardInterrupt):
        criticised.score(story, progress=cancel)
    assert criticised.score(story, progress=lambda *pair: seen.append(pair)) == expected and torch.is_grad_enabled()
    assert (
        len(seen) > 5 and seen == sorted(seen) and [done == total for done, total in seen].index(True) == len(seen) - 1
    )


def test_the_benchmark_of_books(cli, criticised, tmp_path, parser):
    criticised.save_pretrained("model")
    lines = [f"Then Marian {filler(seed, 1)[3:]}" for seed in range(300)]
    (tmp_path / "book.txt").write_text("\n\n".join(lines))
    table = json.loads(cli("benchmark", "books", "book.txt", "--model", "model", "--words", 200, "--json"))["means"]
    figures = {name: cell["mean"] for name, cell in table["book"].items()}
    assert figures["exact/Repeated passages"] > 0.7 < figures["exact/Drifted names"]
    assert figures["clean/Exact findings in the whole book"] == 0 and "planted/intruder" in figures
