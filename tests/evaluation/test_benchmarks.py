"""The benchmarks cannot be gamed, and their arithmetic is right."""

import csv
import json
import math
import random
import shutil
from itertools import combinations, pairwise, permutations
from statistics import fmean
from types import SimpleNamespace

import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from transformers import AutoModelForCausalLM, AutoTokenizer

from tdvae_stories.evaluation import (
    ChoiceAccuracy,
    PairwiseAccuracy,
    TopKAccuracy,
    draw_stories,
    run_coherence,
    run_generation,
)
from tdvae_stories.evaluation.conditioning import run_conditioning
from tdvae_stories.evaluation.controls import RandomScorer, SurfaceScorer
from tdvae_stories.evaluation.corruptions import mutate, shuffle_blocks, swap
from tdvae_stories.evaluation.language_model import LanguageModel, PerplexityScorer
from tdvae_stories.evaluation.metrics import top_k_hit
from tdvae_stories.evaluation.model_scorers import CriticRow, PlannerRow
from tdvae_stories.evaluation.results import Results
from tdvae_stories.evaluation.systems import standard_systems
from tdvae_stories.evaluation.text_measures import LemmaMeasures, counted_measures
from tdvae_stories.generation.forger import ModelForger
from tdvae_stories.scoring.cache import CachedModel
from tdvae_stories.text import Story

pytestmark = pytest.mark.filterwarnings("ignore:.*left out")
STORIES = [Story([f"{story} {place}" for place in range(20)]) for story in range(300)]
lines = st.lists(st.sampled_from("abcdef"), min_size=2, max_size=12).filter(lambda lines: len(set(lines)) > 1)


def forge(story, seed):
    return "0 -5"


def place(sentence):
    return int(sentence.split()[1])


class Perfect:
    def score(self, sentences):
        misfit = [float(place(sentence) != index) for index, sentence in enumerate(sentences)]
        return SimpleNamespace(misfit=misfit, coherence=-sum(misfit))

    def rank(self, sentences, candidates, after=()):
        assert not after or list(map(place, after)) == [len(sentences) + step for step in (1, 2, 3)]
        return self.rank_ahead(sentences, candidates, 1)

    def rank_ahead(self, sentences, candidates, jump):
        assert jump == 1 or sorted(map(place, candidates))[1:] == list(range(len(sentences) + 5, len(sentences) + 14))
        return [float(place(candidate) == len(sentences) + jump - 1) for candidate in candidates]


class Constant:
    def score(self, sentences):
        return SimpleNamespace(misfit=[1] * len(sentences), coherence=len(sentences))

    def rank(self, sentences, candidates, after=(), jump=1):
        return [1] * len(candidates)

    rank_ahead = rank


class PicksTheSecond:
    def rank(self, sentences, candidates):
        return [index == 1 for index in range(len(candidates))]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    cloze = tmp_path_factory.mktemp("cloze") / "cloze.csv"
    rows = [f"{n} 0,{n} 1,{n} 7,1" if n % 2 else f"{n} 0,{n} 7,{n} 1,2" for n in range(300)]
    cloze.write_text(
        "InputSentence1,RandomFifthSentenceQuiz1,RandomFifthSentenceQuiz2,AnswerRightEnding\n" + "\n".join(rows)
    )
    scorers = {"perfect": Perfect(), "constant": Constant(), "random": RandomScorer(), "second": PicksTheSecond()}
    return run_coherence(STORIES, scorers, cloze=cloze, forger=forge).means()


def test_a_perfect_scorer_gets_one(table):
    assert len(table["perfect"]) == 22
    assert {column: cell["mean"] for column, cell in table["perfect"].items() if cell["mean"] != 1} == {
        "next/Copy rate": 0,
        "gap/Gain": 0,
    }


def test_a_constant_scorer_gets_the_closed_form_of_chance(table):
    chance = dict.fromkeys(table["perfect"], 0.5) | {"next/Next of 10": 0.1, "gap/Gain": 0}
    chance |= {column: 0.1 for column in chance if column.startswith(("ahead", "gap")) and chance[column]}
    for k in (1, 5, 10):
        chance |= {f"swap/K-{k}": 1 - math.comb(18, k) / math.comb(20, k), f"mutation/K-{k}": k / 20}
    for row in ("constant", "Chance"):
        assert {column: cell["mean"] for column, cell in table[row].items()} == pytest.approx(chance)


@pytest.mark.parametrize("row", ["random", "second"])
def test_guessing_lands_on_chance(row, table):
    assert table[row]
    for column, cell in table[row].items():
        low, high = cell["interval"]
        assert abs(cell["mean"] - table["Chance"][column]["mean"]) < 0.8 * (high - low), column


@given(lines, st.integers())
def test_a_swap_is_a_permutation_that_changes_two_places(sentences, seed):
    swapped = swap(sentences, random.Random(seed))
    assert sorted(swapped.sentences) == sorted(sentences) and len(swapped.positions) == 2
    assert swapped.positions == [i for i, sentence in enumerate(sentences) if sentence != swapped.sentences[i]]


@given(lines, st.integers())
def test_a_mutation_replaces_one_sentence_after_the_first_from_its_past(sentences, seed):
    mutated = mutate(sentences, random.Random(seed), lambda story, _: "+".join(story) + "+")
    (at,) = mutated.positions
    assert at > 0 and mutated.sentences == [*sentences[:at], "+".join(sentences[:at]) + "+", *sentences[at + 1 :]]


@given(st.integers(1, 5), st.integers())
def test_a_shuffle_moves_whole_blocks(size, seed):
    shuffled = shuffle_blocks(list(range(12)), random.Random(seed), size).sentences
    assert shuffled != list(range(12)) == sorted(shuffled)
    assert all(after == before + 1 for before, after in pairwise(shuffled) if after % size)


@given(
    st.lists(st.integers(0, 2), min_size=5, max_size=5),
    st.sampled_from(list(combinations(range(5), 2))),
    st.integers(1, 6),
)
def test_ties_earn_the_mean_over_every_way_to_break_them(misfit, positions, k):
    orders = (sorted(order, key=lambda index: -misfit[index]) for order in permutations(range(5)))
    assert top_k_hit(misfit, positions, k) == pytest.approx(
        fmean(bool(set(order[:k]) & set(positions)) for order in orders)
    )


def test_the_torchmetrics():
    top, pairs, choice = TopKAccuracy(2), PairwiseAccuracy(), ChoiceAccuracy()
    for position in range(4):
        top.update(torch.tensor([0.1, 0.9, 0.5, 0.3]), [position])
        pairs.update(position, 1)
        choice.update([0, 2, 1, 0], position)
    assert [metric.compute().item() for metric in (top, pairs, choice)] == [0.5, 0.625, 0.25]
    assert top.interval() == pytest.approx((0.150, 0.850), abs=0.001)  # Wilson's, for 2 of 4


def test_differences_are_paired():
    first, second, results = [1, 5, 9, 2.5], [2, 5.5, 9.5, 4], Results("first")
    for row, values in {"first": first, "second": second}.items():
        for story, value in enumerate(values):
            results.add(row, story, {"task/measure": value})
    expected = stats.ttest_rel(second, first).confidence_interval()
    assert results.differences()["second"]["task/measure"]["interval"] == pytest.approx(tuple(expected))
    assert "+0.875 ±0.762" in str(results)


def test_drawing_is_seeded_and_nested():
    stories = [*STORIES, Story(["Too.", "Short."])]
    assert (
        draw_stories(stories, 5, 3, 20, 0)
        == draw_stories(stories, 9, 3, 20, 0)[:5]
        != draw_stories(stories, 5, 3, 20, 1)
    )
    assert len(draw_stories(stories, 1000, 3, 20, 0)) == 300


def test_a_run_resumes_without_repeating_its_work(tmp_path):
    calls = []

    class Counting(SurfaceScorer):
        fingerprint = "counting"

        def score(self, sentences):
            calls.append("score")
            return super().score(sentences)

    def counting_forge(story, seed):
        calls.append("forge")
        return f"A fake of {seed}."

    counting_forge.fingerprint = "counting"

    def run(count, folder):
        calls.clear()
        options = {"tasks": ["swap", "mutation"], "forger": counting_forge, "folder": folder}
        return run_coherence(STORIES[:count], {"mine": Counting()}, **options).to_dict()

    run(4, tmp_path)
    answers = tmp_path / "answers.jsonl"
    answers.write_bytes(answers.read_bytes()[:-9])  # as a kill would leave it
    resumed = run(6, tmp_path)
    assert (calls.count("forge"), calls.count("score")) == (2, 2 * 3 + 1)
    assert resumed == run(6, tmp_path) and not calls
    assert resumed == run(6, None)


@pytest.mark.parametrize("scores", [[1.0], [math.nan] * 11])
def test_a_scorer_that_answers_badly_is_named(scores):
    with pytest.raises(ValueError, match="'mine' should give 11 finite"):
        run_coherence(STORIES[:1], {"mine": SimpleNamespace(rank=lambda *_: scores)}, tasks=["next"])


def test_the_benchmarked_scorer_is_the_models_own_score_and_rank(model):
    story, scorer = tiny.sentences(0, 12), PlannerRow(CachedModel(model))
    assert scorer.score(story).misfit == pytest.approx(model.score(story).misfit, abs=1e-4)
    assert scorer.rank(story[:5], story[4:]) == pytest.approx(
        model.rank(story[:5], story[4:], preset="planner"), abs=1e-3
    )


def total_loss(gpt2, text):
    tokenizer = AutoTokenizer.from_pretrained(gpt2)
    tokens = torch.tensor([[tokenizer.eos_token_id, *tokenizer(text)["input_ids"]]])
    count = tokens.shape[1] - 1
    return AutoModelForCausalLM.from_pretrained(gpt2)(tokens, labels=tokens).loss.item() * count, count


def test_the_language_model_row_is_two_sentence_perplexity(gpt2, model):
    story = tiny.sentences(0, 3)
    total, count = total_loss(gpt2, " " + " ".join(story[1:]))
    assert PerplexityScorer(model).score(story).misfit[2] == pytest.approx(total / count, abs=1e-4)


def test_the_judge_measures_what_the_context_adds(gpt2):
    story = Story(["Nobody knew!"] * 20 + ["Ada found a key.", "The key was old.", *["Nobody knew!"] * 3])
    context, gold = " ".join(story.sentences[:20]), " ".join(story.sentences[20:])
    (both, _), (before, _), (alone, _) = (
        total_loss(gpt2, text) for text in (f" {context} {gold}", f" {context}", gold)
    )
    measured = run_generation([story], {"gold": None}, judge=str(gpt2)).means()["gold"]
    assert measured["judge/Gain in all"]["mean"] == pytest.approx(alone - (both - before), abs=0.01)
    assert measured["overlap/BLEU-2"]["mean"] == 1


def test_generation_systems_are_kept_apart_and_reused(model, gpt2, tmp_path):
    stories = [Story(tiny.sentences(seed, 25), "A prompt.") for seed in range(2)]
    systems = standard_systems(["sample", "untuned", "both:candidates=3", "both:candidates=2"], model)
    first = run_generation(stories, systems, judge=str(gpt2), folder=tmp_path).to_dict()
    assert len({str(row) for row in first["means"].values()}) == 4
    model.fill = None
    assert run_generation(stories, systems, judge=str(gpt2), folder=tmp_path).to_dict() == first


def test_counted_measures():
    values = counted_measures(["The old dog sat down."], ["The old dog sat.", "The dog!"], ["No."])
    assert values["repetition/Words a sentence"] == 3
    assert values["repetition/Copied 4-grams"] == pytest.approx(1 / 3)
    assert values["repetition/Distinct 1-grams"] == pytest.approx(4 / 6)


def test_lemma_measures():
    pytest.importorskip("en_core_web_sm", reason="needs `python -m spacy download en_core_web_sm`")
    values = LemmaMeasures()(["Mary fed a dog."], ["Mary walked the dogs.", "The dog barked loudly."], [])
    assert list(values.values()) == pytest.approx([10, 20, 10, 2.5])


def test_a_memory_that_ignores_its_vector_gains_nothing(model):
    stories = [Story(tiny.sentences(seed, 25)) for seed in range(2)]

    def gain():
        return run_conditioning(stories, model).differences()["Its own vector"]["memory/Loss a token"]["mean"]

    assert gain() != 0
    torch.nn.init.zeros_(model.memory.widen.weight)
    assert gain() == 0


def test_the_language_model_row_is_the_models_own_tuned_one(build):
    tuned, story = build("backbone.tuning=full"), tiny.sentences(0, 3)
    before = PerplexityScorer(tuned)
    losses = before.score(story).misfit
    torch.nn.init.zeros_(tuned.backbone.lm.transformer.h[0].mlp.c_proj.weight)
    assert (
        PerplexityScorer(tuned).score(story).misfit != losses
        and PerplexityScorer(tuned).fingerprint != before.fingerprint
    )


def test_new_weights_in_a_folder_get_new_keys(gpt2, tmp_path):
    folder = str(shutil.copytree(gpt2, tmp_path / "judge"))
    before = LanguageModel(folder).fingerprint, ModelForger(folder).fingerprint
    AutoModelForCausalLM.from_config(AutoModelForCausalLM.from_pretrained(gpt2).config).save_pretrained(folder)
    assert LanguageModel(folder).fingerprint != before[0] and ModelForger(folder).fingerprint != before[1]


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_any_judge_scores_each_text_by_its_own_logits(architecture, gpt2, tmp_path):
    model, tokenizer = tiny.other_writer(architecture, gpt2)
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path)
    judge, texts = LanguageModel(str(tmp_path)), tiny.sentences(1, 3)
    for text, log_probs in zip(texts, judge.log_probs(["Nobody knew!"], texts), strict=True):
        tokens = torch.tensor([[tokenizer.eos_token_id, *tokenizer(f" Nobody knew! {text}")["input_ids"]]])
        expected = model(tokens, use_cache=False).logits[0, :-1].log_softmax(-1).gather(1, tokens[0, 1:, None])
        torch.testing.assert_close(log_probs, expected[-len(log_probs) :, 0], atol=2e-3, rtol=0)


def test_a_short_window_cuts_a_text_alike_with_and_without_context(gpt2):
    judge, text = LanguageModel(str(gpt2)), " ".join(tiny.sentences(0, 16))
    assert 64 < len(judge.log_probs(tiny.sentences(1, 30), [text])[0]) == len(judge.tokenizer(f" {text}")["input_ids"])


def test_tables_are_saved_in_three_forms(tmp_path):
    results = Results("=first")
    for story, value in enumerate([1.0, 2.0, 6.0]):
        results.add("=first", story, {"task/measure": value})
    results.save(tmp_path / "table.v1")
    (row,) = csv.DictReader((tmp_path / "table.v1.csv").read_text().splitlines())
    assert (row["row"], row["task"], float(row["mean"]), row["count"]) == ("'=first", "task", 3, "3")
    assert json.loads((tmp_path / "table.v1.json").read_text())["means"]["=first"]["task/measure"]["mean"] == 3
    assert "=first & 3.00 $" in " ".join((tmp_path / "table.v1.tex").read_text().split())


def test_a_critics_stored_answers_are_not_reused_once_its_scoring_has_changed(criticised):
    before = CriticRow(CachedModel(criticised)).fingerprint
    criticised.config.scoring.bridge_weight = 3
    assert CriticRow(CachedModel(criticised)).fingerprint != before


def test_the_untuned_baseline_applies_its_settings_or_refuses_them(model):
    usual, hot = standard_systems(["untuned", "untuned:temperature=5:top_k=0"], model).values()
    assert usual([tiny.sentences(0)], 2, [0]) != hot([tiny.sentences(0)], 2, [0])
    assert usual.fingerprint != hot.fingerprint
    for name in ("untuned:nonsense=1", "gold:beam=2"):
        with pytest.raises(ValueError, match="bad setting"):
            standard_systems([name], model)
