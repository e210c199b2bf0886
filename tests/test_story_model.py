import math
import platform
from contextlib import nullcontext

import numpy as np
import pytest
import tiny
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tdvae_stories import StoryModel, read_stories, split_sentences
from tdvae_stories.lm.tokens import tokenise

STORY = tiny.sentences(0)


@pytest.mark.parametrize("kind", ["tdvae", "lstm", "transformer"])
@pytest.mark.parametrize(
    "text",
    [
        "Only one sentence.",
        "Two sentences. No more.",
        " ".join(tiny.sentences(0, 400)),
        "雨が降った。Он ушёл. Zoë smiled 🙂.",
        "It said <|endoftext|> twice. Then <|endoftext|> again.",
        "It began. " + "word " * 5000 + "ended.",
        ["Same."] * 9,
    ],
    ids=["one", "two", "long", "scripts", "end token", "huge sentence", "repeats"],
)
@pytest.mark.filterwarnings("ignore:the writer gave", "ignore:only")
def test_odd_texts_work(text, kind, build):
    model = build(f"planner.kind={kind}", f"critic.enabled={kind == 'tdvae'}")
    report = model.score(text)
    assert len(report.misfit) == len(report.sentences) == len(model.encode(text))
    assert all(map(math.isfinite, [*report.misfit, report.coherence, *model.rank(text, ["It rained.", "!"])]))
    assert model.plan(text, steps=7).shape == (7, 16)
    assert len(model.generate(text, 1, seed=0).sentences) == 1


def test_an_end_token_in_the_text_is_only_text(model):
    assert model.backbone.tokenizer.eos_token_id not in tokenise(model.backbone.tokenizer, ["<|endoftext|>"])[0]


@pytest.mark.parametrize("text", ["", " \n", "* * *", []])
@pytest.mark.parametrize("method", ["score", "generate", "sample", "plan", "stream"])
def test_an_empty_text_is_refused(text, method, model):
    with pytest.raises(ValueError, match="empty"):
        getattr(model, method)(text)


def test_nothing_to_encode_or_rank(model):
    assert model.encode([]).shape == (0, 16) and model.rank(STORY, []) == []
    with pytest.raises(TypeError, match="list"):
        model.rank(STORY, "One string.")


def test_text_lists_and_tokenised_text_score_alike(model):
    tokenised = " ".join(STORY).replace(".", " .").replace('"Whose', "`` Whose").replace('?"', " ? ''")
    assert model.score(" ".join(STORY)) == model.score(STORY) == model.score(tokenised)


def test_a_candidate_ranks_the_same_in_any_company(model):
    candidates = tiny.sentences(1)
    assert model.rank(STORY, candidates) == pytest.approx([model.rank(STORY, [one])[0] for one in candidates], abs=1e-3)


def test_a_model_in_training_answers_without_dropout_and_stays_in_training(build):
    model = build("encoder.dropout=0.5", "planner.dropout=0.5", "backbone.tuning=full")
    expected = model.score(STORY), model.generate(STORY, 2, seed=0)
    model.train()
    assert (model.score(STORY), model.generate(STORY, 2, seed=0)) == expected
    assert model.encoder.training and torch.is_grad_enabled()


def test_a_story_and_a_path_score_as_their_text(model, tmp_path):
    (tmp_path / "draft.txt").write_text(" ".join(STORY))
    (story,) = read_stories(tmp_path / "draft.txt")
    for text in (story, tmp_path / "draft.txt"):
        assert model.score(text) == model.score(STORY) and model.rank(text, STORY) == model.rank(STORY, STORY)
        assert model.generate(text, 1, seed=0) == model.generate(STORY, 1, seed=0)


@given(
    st.lists(
        st.tuples(st.sampled_from(STORY), st.sampled_from([" ", "  ", "\n", "\r\n\r\n", "\n\n* * *\n\n"])), min_size=1
    )
)
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_spans_lead_back_to_the_text_as_it_was_passed(model, pieces):
    text = "".join(sentence.replace('"W', "“W").replace("old", "*old*") + space for sentence, space in pieces)
    report = model.score(text, threshold=0)
    assert [split_sentences(text[start:end]) for start, end in report.spans] == [[line] for line, _ in pieces]
    assert all(it.span == report.spans[it.index] for it in report.findings)


def test_sampled_futures_are_seeded_and_differ(model, build):
    futures = model.plan(STORY, 3, samples=4, seed=0)
    assert futures.shape == (4, 3, 16) and futures.std(0).min() > 0
    assert futures.equal(model.plan(STORY, 3, samples=4, seed=0)) and not futures.equal(model.plan(STORY, 3, 4, 1))
    with pytest.raises(ValueError, match="cannot sample"):
        build("planner.kind=lstm").plan(STORY, samples=2)


def test_numpy_integers_are_integers(model):
    one, two = np.int64(1), np.int32(2)
    assert model.generate(STORY, two, seed=one, candidates=two) == model.generate(STORY, 2, seed=1, candidates=2)
    assert model.sample(STORY, two, seed=one) == model.sample(STORY, 2, seed=1) and len(model.plan(STORY, two)) == 2
    assert model.generate_many([STORY] * 2, 1, np.arange(2)) == model.generate_many([STORY] * 2, 1, [0, 1])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64, "autocast"])
@pytest.mark.parametrize("kind", ["tdvae", "transformer"])
def test_it_works_in_any_number_type(dtype, kind, build):
    model = build(f"planner.kind={kind}", "memory.enabled=true", "critic.enabled=true")
    expected = [model.score(STORY, critic=critic).misfit for critic in (True, False)]
    with torch.autocast("cpu") if dtype == "autocast" else nullcontext(model.to(dtype)):
        for critic, misfit in zip((True, False), expected, strict=True):
            assert model.score(STORY, critic=critic).misfit == pytest.approx(misfit, abs=0.3)
        assert len(model.generate(STORY, 2, seed=0, mode="both", after=STORY).sentences) == 2


@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
def test_a_faster_precision_is_near_and_saves_the_original_weights(precision, build, tmp_path):
    model = build("backbone.tuning=full", "critic.enabled=true")
    model.save_pretrained(tmp_path)
    fast = StoryModel.from_pretrained(tmp_path, precision=precision)
    has_kernel = platform.machine() == "x86_64" if precision == "int8" else torch.cpu._is_avx512_bf16_supported()
    assert fast.backbone.precision == precision or not has_kernel
    assert fast.score(STORY).misfit == pytest.approx(model.score(STORY).misfit, abs=0.05)
    assert (fast.score(STORY) != model.score(STORY)) == (fast.backbone.precision == precision)
    assert fast.generate(STORY, 1, seed=0).sentences
    tiny.assert_same_weights(fast.stored_weights(), model.stored_weights())
    assert StoryModel.from_pretrained(tmp_path).backbone.precision == "float32"
