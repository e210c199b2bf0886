import math

import pytest
import tiny
import torch

from tdvae_stories.models.causal_lm import tokenise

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
    model = build(f"planner.kind={kind}")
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
