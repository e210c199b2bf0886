import json
import weakref
from collections import Counter

import pytest
import tiny
import torch
from pytorch_lightning import Callback

from tdvae_stories import StoryDataModule, StoryModule, read_stories
from tdvae_stories.text import Story
from tdvae_stories.training import corpus as corpus_module
from tdvae_stories.training import shards
from tdvae_stories.training.batches import Mixture, Source
from tdvae_stories.training.config import DataConfig
from tdvae_stories.training.corpus import Corpus, prepare_stories


@pytest.fixture
def prepare(tmp_path):
    def prepare(source, **settings):
        return prepare_stories(source, DataConfig(cache_dir=str(tmp_path / "cache"), **settings))

    return prepare


def test_a_book_is_cut_into_blocks_that_lose_nothing(prepare, tmp_path):
    (tmp_path / "book.txt").write_text(" ".join(tiny.sentences(0, 701)))
    for seed in range(12):  # some of these would hold the only story out
        corpus = Corpus(prepare(tmp_path / "book.txt", block_sentences=10, split_seed=seed))
        assert len(corpus.rows("train")) + len(corpus.rows("validation")) == 71
    blocks = [corpus[row] for row in range(71)]
    assert [line for block in blocks for line in block.sentences] == tiny.sentences(0, 701)
    assert [block.ends_story for block in blocks] == [False] * 70 + [True] and corpus.lengths.max() == 10


def test_the_cache_is_reused_until_the_source_or_settings_change(prepare, tmp_path, monkeypatch):
    source, prompts = tmp_path / "a.wp_target", tmp_path / "a.wp_source"
    source.write_text("One . Two .\n")
    prompts.write_text("Night .\n")
    paths = [prepare(source), prepare(source, block_sentences=3), prepare(source, split_seed=1)]
    with monkeypatch.context() as patch:
        patch.setattr(corpus_module, "read_stories", None)
        assert prepare(source) == paths[0]
    for path, text in ((source, "One . Six .\n"), (prompts, "Light .\n")):
        path.write_text(text)
        paths.append(prepare(source))
    assert len(set(paths)) == 5


def test_an_interrupted_preparation_is_done_again(prepare, tmp_path, monkeypatch):
    source = tiny.write_corpus(tmp_path / "a.jsonl", 200)

    def interrupted(*arguments, **options):
        yield from list(read_stories(*arguments, **options))[:150]
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(corpus_module, "read_stories", interrupted)
        prepare(source)
    assert not list((tmp_path / "cache").glob("*.arrow"))
    assert len(Corpus(prepare(source)).lengths) == 200


def test_excluded_stories_are_left_out(prepare, corpus, tmp_path):
    (tmp_path / "report.jsonl").write_text(json.dumps({"prompt": "prompt 0 7.", "text": "Other."}))
    assert len(Corpus(prepare(corpus, exclude=[str(tmp_path / "report.jsonl")])).lengths) == 59


def test_a_corpus_of_lone_sentences_is_refused(prepare, tmp_path):
    (tmp_path / "a.txt").write_text("Only this.")
    with pytest.raises(ValueError, match="nothing to train on"):
        prepare(tmp_path / "a.txt")


def test_each_pass_holds_every_block_once_in_a_new_order(prepare, corpus):
    blocks = Corpus(prepare(corpus))
    source = Source("story", blocks, blocks.rows("train"), 7, [0])
    mixture, size = Mixture([source], [1], [0]), source.batches_in_a_pass
    first, late = ([str(b) for n in range(size) for b in mixture[turn * size + n].blocks] for turn in (0, 500))
    assert first != late and sorted(first) == sorted(late) == sorted(str(blocks[row]) for row in blocks.rows("train"))


@pytest.mark.filterwarnings("ignore:the .* has collapsed")
@pytest.mark.parametrize(("weights", "share"), [("null", 0.25), ("[3,1]", 0.75), ("[0,1]", 0)])
def test_corpora_mix_by_size_or_by_weight(weights, share, gpt2, tmp_path):
    paths = [tiny.write_corpus(tmp_path / f"{size}.jsonl", 100, (size, size), size) for size in (2, 6)]
    config, seen = tiny.config(gpt2, f"data.weights={weights}", "training.batches_per_epoch=300"), Counter()

    class Count(Callback):
        def on_train_batch_start(self, trainer, module, batch, _):
            seen[len(batch.blocks[0].sentences)] += 1

    module = StoryModule(config)
    module.training_step = lambda *_: module.model.planner.decoder.bias.sum()
    tiny.trainer(callbacks=[Count()]).fit(module, datamodule=StoryDataModule(config, paths))
    assert seen[2] / seen.total() == pytest.approx(share, abs=0.07)


def test_bad_corpora_fail_before_training(gpt2, corpus):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        StoryDataModule(tiny.config(gpt2), ["nowhere"])
    with pytest.raises(ValueError, match=r"data\.weights"):
        StoryDataModule(tiny.config(gpt2, "data.weights=[1,2]"), [corpus])


def test_a_larger_sample_reuses_the_shards_of_a_smaller_one(prepare, corpus, monkeypatch):
    monkeypatch.setattr(shards, "_SHARD_SENTENCES", 30)
    blocks, computed = Corpus(prepare(corpus)), []

    def compute(stories):
        computed.extend(stories)
        return [{"length": torch.tensor(len(story))} for story in stories]

    smaller, larger = blocks.rows("train", 0.5), blocks.rows("train", 1)
    shards.Shards(blocks, smaller, shards.Feature("lengths", 0, compute))
    cached = shards.Shards(blocks, larger, shards.Feature("lengths", 0, compute))
    assert sorted(larger) == blocks.rows("train").tolist() and len(larger) <= len(computed) < len(larger) + 8
    assert [cached[row]["length"] for row in larger] == blocks.lengths[larger].tolist()


def test_excluded_stories_of_short_sentences_are_left_out_and_chance_overlaps_are_not(prepare, tmp_path):
    def write(name, stories):
        (tmp_path / name).write_text("\n".join(json.dumps({"sentences": story}) for story in stories))
        return tmp_path / name

    story = ["Pia had a red kite.", "She took it to the hill.", "The wind was strong.", "It flew high.", "She laughed."]
    reporting = write("reporting.jsonl", [story, ["Al ran.", "Al fell."], ["Yes.", "No.", "Why?", "It was a lie."]])
    copies = [story, [*story[:4], "It tore."], ["Al ran.", "Al fell."]]
    others = [["Yes.", "No.", "Why?", "She laughed.", "It flew high."], ["Al ran.", "Al won."]]
    corpus = Corpus(prepare(write("stories.jsonl", copies + others), exclude=[str(reporting)]))
    assert [corpus[row].sentences for row in range(len(corpus.lengths))] == others


@pytest.mark.parametrize(
    "stories",
    [
        [Story(tiny.sentences(0, 700)), Story(["A note.", "To myself."])],
        [Story(tiny.sentences(seed, 20), "One prompt") for seed in range(30)],
    ],
    ids=["a novel and a note", "one prompt"],
)
def test_most_of_any_corpus_trains_and_some_validates(stories, prepare):
    for seed in range(25):
        corpus = Corpus(prepare(stories, split_seed=seed))
        train, validation = (corpus.lengths[corpus.rows(split)].sum() for split in ("train", "validation"))
        assert train > 0.7 * corpus.lengths.sum() and validation > 0.05 * corpus.lengths.sum()


def test_many_corpora_share_a_few_open_files(prepare, corpus, monkeypatch):
    monkeypatch.setattr(shards, "_SHARD_SENTENCES", 4)
    blocks, opened = Corpus(prepare(corpus)), weakref.WeakSet()
    open_file = shards.MappedRows.__init__
    monkeypatch.setattr(shards.MappedRows, "__init__", lambda self, path: opened.add(self) or open_file(self, path))
    rows = blocks.rows("train")
    features = [shards.Feature("ones", name, lambda stories: [{"one": torch.ones(1)}] * len(stories)) for name in "abc"]
    caches = [shards.Shards(blocks, rows, feature) for feature in features]
    assert sum(cache[row]["one"] for cache in caches for row in rows) == 3 * len(rows) > 100
    assert len(opened) <= 64
