import json
import math

import pytest
import tiny
import tiny_flashback
import torch

from tdvae_stories.evaluation.flashback import metrics
from tdvae_stories.evaluation.flashback.stories import measure_release, run_flashback
from tdvae_stories.evaluation.language_model import LanguageModel
from tdvae_stories.flashback import Event, FlashbackModel, FlashbackStory, Storyline
from tdvae_stories.text import Story
from tdvae_stories.text.time_order import after_accuracy, temporal_diversity


def test_bleu_is_pooled_over_the_corpus():
    stories, references = ["A b c d.", "e f g."], ["a b c x y.", "E f g!"]
    precisions, brevity = 6 / 7 * 4 / 5 * 2 / 3, math.exp(1 - 8 / 7)
    assert metrics.bleu_3(stories, references) == pytest.approx(100 * brevity * precisions ** (1 / 3), rel=1e-5)


def test_rouge_leans_to_recall():
    precision, recall = 3 / 4, 3 / 6
    expected = 100 * 2.44 * precision * recall / (recall + 1.44 * precision)
    assert metrics.rouge_l(["a x b c.", "no."], ["a b y y y c.", "match."]) == pytest.approx(expected / 2)


def test_generation_perplexity_is_transformers_own(gpt2):
    judge, text = LanguageModel(str(gpt2)), " ".join(tiny.sentences(0, 3))
    tokens = torch.tensor([[judge.tokenizer.eos_token_id, *judge.tokenizer(text)["input_ids"]]])
    with torch.no_grad():
        expected = torch.nn.functional.cross_entropy(judge.model(tokens).logits[0, :-1], tokens[0, 1:]).exp()
    assert metrics.generation_perplexity([text], judge) == pytest.approx(expected.item(), rel=1e-4)


def test_the_measures_of_order():
    assert after_accuracy(["after"] * 4 + ["before"], ["after", "vague", "before", "before", "after"]) == (0.25, 0.5)
    assert temporal_diversity(["before", "before", "after", "vague"]) == 1.5
    asked = [["after"] * count for count in (0, 1, 2)]
    assert metrics.effectiveness(asked, [asked[0], asked[2], asked[1]]) == pytest.approx(0.5)
    assert metrics.effectiveness(asked, [[]] * 3) is None


def test_coverage_counts_whole_words():
    assert metrics.event_coverage([Storyline([Event("Ran"), Event("hid")], ["before"])], ["Ada ran. Ben chided."]) == 50


def test_han_et_als_released_files_give_their_figures(real_data, gpt2):
    figures = measure_release(real_data / "flashback_release", LanguageModel(str(gpt2)), 1)
    for measure, known in {
        "Distinct ratio": [4.0238, 4.2239, 4.5727],
        "Temporal diversity": [0.8711, 1.1231, 1.2236],
        "Mean coherence": [0.8821, 0.8632, 0.7830],
        "Mean interest": [2.9528, 3.0566, 2.6887],
    }.items():
        assert [row[measure] for row in figures.values()] == pytest.approx(known, abs=1e-4)


@pytest.mark.parametrize("obeys", [True, False])
def test_only_a_writer_that_obeys_scores(obeys, parser, bart, gpt2, monkeypatch):
    class ByTense:
        def label(self, passages):
            return ["after" if "had" in passage.text.partition(".")[2] else "before" for passage in passages]

    def write(request):
        added = ["Ben had lost a key." if obeys and label == "after" else "Ben lost a key." for label in request.order]
        return FlashbackStory([request.text, *added], Storyline([Event("lost")] * (len(added) + 1), request.order))

    model = FlashbackModel(tiny_flashback.config(bart).model)
    monkeypatch.setattr(model, "fulfil", lambda requests, *_: list(map(write, requests)))
    stories = [Story(tiny_flashback.planned(seed, 5).sentences) for seed in range(6)]
    figures = run_flashback(stories, model, ByTense(), LanguageModel(str(gpt2)))
    for measure in ("After at the place", "Past perfect at the place"):
        assert (figures["One flashback"][measure], figures["All before"][measure]) == (100 * obeys, 0)
    assert figures["One flashback"]["Past perfect anywhere"] == 25 * obeys


def test_from_a_corpus_to_a_story_and_its_figures(parser, cli, bart, gpt2, tmp_path, monkeypatch):
    corpus = tiny.write_corpus(tmp_path / "stories.jsonl", 20, (3, 4))
    assert "20 model-labelled" in cli("storylines", corpus, "-o", "storylines.jsonl")
    assert "does not exist yet" in cli("storylines", corpus, "-o", corpus, fails=True)
    settings = tiny_flashback.settings(bart, "training.batches_per_epoch=2", "trainer.accelerator=cpu")
    assert "tdvae-stories storylines" in cli("train-flashback", corpus, *settings, "-o", "run", fails=True)
    cli("train-flashback", "storylines.jsonl", *settings, "-o", "run")

    use = ("--model", "run/model", "--beam", 1)
    story = FlashbackModel.from_pretrained("run/model").generate("Ada ran.", "vague,after", 3, beam=1)
    printed = json.loads(cli("flashback", "Ada ran.", "--order", "vague,after", "--seed", 3, *use, "--json"))
    assert (printed["sentences"], printed["flashbacks"]) == (story.sentences, [2])

    benchmark = ("benchmark", "flashback", corpus, *use, "--judge", gpt2, "--stories", 3, "--split", "all", "--json")
    first = cli(*benchmark, "--orders", "one")
    monkeypatch.delattr(FlashbackModel, "fulfil")  # the second run has to find its stories stored
    assert (
        cli(*benchmark, "--orders", "one") == first and json.loads(first)["One flashback"]["Reference perplexity"] > 1
    )


def test_mistakes_get_one_line(cli):
    assert cli("flashback", "Mia ran.", "--order", "after,soon", fails=True).endswith("not 'soon'")
    assert cli("flashback", " ", fails=True) == "error: the opening is empty: it holds no sentence"
