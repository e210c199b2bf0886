import copy
from itertools import pairwise, product

import pytest
import tiny
import torch
from transformers import AutoModelForCausalLM, BloomConfig

from tdvae_stories import split_sentences
from tdvae_stories.generation.filters import first_sentence, is_settled
from tdvae_stories.generation.writers.prompts import recent_tokens
from tdvae_stories.lm import kv_cache
from tdvae_stories.lm.tokens import tokenise

MODES = ("sample", "rerank", "condition", "both")
OPENING = tiny.sentences(0, 4)
LINES = ["Rain fell all night.", "Ben found a drum.", "The key was old."]


def lines(story, count):
    return LINES


@pytest.mark.parametrize(
    ("raw", "sentence"),
    [
        (" It rained! We", "It rained!"),
        (' "Is it far?" she asked. He', '"Is it far?" she asked.'),
        (' "Run!" Ben shouted. We', '"Run!" Ben shouted.'),
        (' "Run!" Ben ran to the', '"Run!"'),
        ("\n\n“It is late.” She", '"It is late."'),
        (" Dr. Vale paid $3.50 for it.\n", "Dr. Vale paid $3.50 for it."),
        (" A heading\n", None),
        (" Edit: thanks for the gold! I", None),
        (" Continue the story in the past tense and the third person. He", None),
        (" More at /r/stories today. I", None),
        (" See https://example.org for more. I", None),
        (" [WP] You are a king. I", None),
    ],
)
def test_a_sample_stops_just_past_its_real_end(raw, sentence):
    words = raw.split(" ")
    assert not any(is_settled(" ".join(words[:count])) for count in range(len(words)))
    assert is_settled(raw) and first_sentence(raw) == sentence


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_is_seeded_and_writes_whole_sentences(mode, model):
    first, again, other = (model.generate(OPENING, 4, beam=2, candidates=4, seed=seed, mode=mode) for seed in (1, 1, 2))
    assert first == again and first != other
    assert len(first.sentences) == 4 and all(split_sentences(line) == [line] for line in first.sentences)
    assert all(line[-1] in '.!?"' for line in first.sentences) and first.text == " ".join(first.sentences)


@pytest.mark.parametrize("mode", ["sample", "both"])
def test_stories_written_together_are_those_written_alone(mode, model):
    openings = [tiny.sentences(seed, seed + 1) for seed in range(5)]
    alone = [model.generate(opening, 3, 2, seed=seed, mode=mode).sentences for seed, opening in enumerate(openings)]
    assert [result.sentences for result in model.generate_many(openings, 3, range(5), beam=2, mode=mode)] == alone


def test_an_unfinished_opening_is_read_as_a_whole_sentence(model):
    assert model.sample("Ada found a key", n=5, seed=0) == model.sample("Ada found a key.", n=5, seed=0)


@pytest.mark.parametrize(
    ("candidate", "stale"), [("Ben ran home.", 0), ("Ada lit the fire.", 2 / 4), ("Rain, rain, rain fell.", 2 / 4)]
)
def test_variety_counts_the_words_of_the_last_four_sentences_and_its_own(candidate, stale, model):
    def score(weight):
        story = ["Ben ran home.", "Ada found the lamp.", "It shone.", "She smiled.", "Night came."]
        return model.generate(story, 1, writer=lambda *_: [candidate], variety=weight).choices[0].score

    assert score(0) - score(10) == pytest.approx(10 * stale, abs=1e-3)


def test_conditioning_changes_the_draws(model):
    plain, conditioned = (model.generate(OPENING, 4, seed=0, mode=mode, plan_strength=50) for mode in MODES[::2])
    assert plain.sentences != conditioned.sentences


def test_a_wide_beam_finds_the_path_with_the_best_sum(model):
    def total(path):
        return sum(model.rank([*OPENING, *path[:step]], [path[step]], length=0)[0] for step in range(3))

    result = model.generate(OPENING, 3, beam=9, candidates=27, writer=lines, length=0)
    best = max(product(LINES, repeat=3), key=total)
    assert result.sentences == list(best)
    assert sum(choice.score for choice in result.choices) == pytest.approx(total(best), abs=1e-3)


def test_a_choice_comes_with_what_it_beat(model):
    (choice,) = model.generate(OPENING, 1, beam=1, writer=lines).choices
    ranked = sorted(zip(model.rank(OPENING, LINES), LINES, strict=True), reverse=True)
    assert [candidate.text for candidate in (choice, *choice.alternatives)] == [text for _, text in ranked]
    assert [candidate.score for candidate in (choice, *choice.alternatives)] == pytest.approx([s for s, _ in ranked])


@pytest.mark.parametrize("look_ahead", [False, True])
def test_the_papers_score_is_the_cosine_with_the_plan(look_ahead, model):
    result = model.generate(
        OPENING, 2, writer=lambda story, count: [LINES[len(story) % 3]], preset="paper", look_ahead=look_ahead
    )
    story, vector = [*OPENING, result.sentences[0]], model.encode(result.sentences[1:])[0]
    jumps = range(1, 6 if look_ahead else 2)
    cosines = [torch.cosine_similarity(model.plan(story[: 6 - jump], jump)[-1], vector, 0) / jump for jump in jumps]
    assert result.choices[1].score == pytest.approx(sum(cosines).item() / sum(1 / jump for jump in jumps), abs=1e-4)


def test_sentences_stream_before_the_search_ends(model):
    asked = []
    stream = model.stream(OPENING, 3, beam=1, writer=lambda story, count: asked.append(len(story)) or LINES)
    first = next(stream)
    assert asked == [4] and torch.is_grad_enabled()
    assert [first, *stream] == model.generate(OPENING, 3, beam=1, writer=lines).choices
    assert list(model.stream(OPENING, 5, beam=3, seed=0)) == model.generate(OPENING, 5, beam=3, seed=0).choices


def test_a_writer_with_nothing_to_say_ends_the_story(model):
    calls = []
    with pytest.warns(UserWarning, match="stops after 1"):
        result = model.generate(
            OPENING, 3, writer=lambda story, count: calls.append(1) or (LINES if len(story) < 5 else [" "])
        )
    assert len(result.sentences) == 1 and len(calls) < 30


def test_a_hundred_sentences_pass_the_window(model):
    # Near-greedy and with no ban on repeats, the tiny model cannot wander off, however its processor rounds.
    settings = tiny.PLAIN | {"temperature": 0.5, "plan_strength": 0.1, "max_tokens": 20}
    assert len(model.generate(OPENING, 100, candidates=2, seed=0, mode="both", **settings).sentences) == 100


def test_whole_sentences_leave_the_window_and_seldom(model):
    tokenizer, story = model.backbone.tokenizer, tiny.sentences(0, 200)
    windows = [recent_tokens(tokenizer, story[:end], 300) for end in range(100, 200)]
    for end, window in enumerate(windows, 100):
        kept = split_sentences(tokenizer.decode(window))
        assert 200 < len(window) <= 300 and kept == story[end - len(kept) : end]
    assert sum(after[: len(before)] == before for before, after in pairwise(windows)) > 80


def test_the_story_is_read_once(model, monkeypatch):
    starts, extend = [], kv_cache._extend
    monkeypatch.setattr(
        kv_cache, "_extend", lambda self, tokens, start, past: starts.append(start) or extend(self, tokens, start, past)
    )
    model.generate(OPENING[:2], 3, beam=2, candidates=8, seed=0, guidance=0)  # guidance reads a context of its own
    opening = sum(map(len, tokenise(model.backbone.tokenizer, OPENING[:2])))
    assert starts[0] == 0 and min(starts[1:]) > opening


def test_sample_gives_as_many_as_asked_or_says_so(model):
    samples = model.sample(OPENING, n=20, seed=0)
    assert len(samples) == 20 and samples == model.sample(OPENING, n=20, seed=0)
    with pytest.warns(UserWarning, match="raise max_tokens"):
        assert model.sample(OPENING, n=3, max_tokens=1, seed=0) == []


def test_the_sampler_follows_training_and_survives_a_copy(model):
    before = model.sample(OPENING, n=8, seed=0)
    assert copy.deepcopy(model).sample(OPENING, n=8, seed=0) == before
    with torch.no_grad():
        model.backbone.lm.transformer.ln_f.weight.mul_(0.4)
    assert model.sample(OPENING, n=8, seed=0) == copy.deepcopy(model).sample(OPENING, n=8, seed=0) != before


def test_another_model_can_write_and_is_left_as_it_was(model, gpt2):
    other = AutoModelForCausalLM.from_pretrained(gpt2)
    own = model.generate(OPENING, 2, seed=0)
    assert model.generate(OPENING, 2, seed=0, writer=(other, model.backbone.tokenizer)) == own
    assert model.generate(OPENING, 2, seed=0, writer=gpt2) == own
    assert other.config._attn_implementation == "sdpa"


def test_a_model_with_attention_of_its_own_writes_through_generate(model):
    tokenizer = model.backbone.tokenizer
    bloom = AutoModelForCausalLM.from_config(
        BloomConfig(vocab_size=len(tokenizer), hidden_size=32, n_layer=1, n_head=2)
    )
    tokens, optimizer = (
        torch.tensor(tokenise(tokenizer, ["Nobody knew! " * 12])),
        torch.optim.Adam(bloom.parameters(), 0.005),
    )
    for _ in range(200):
        optimizer.zero_grad()
        bloom(tokens, labels=tokens).loss.backward()
        optimizer.step()
    result = model.generate("Nobody knew!", 1, seed=0, top_p=0.01, writer=(bloom, tokenizer), **tiny.PLAIN)
    assert result.sentences == ["Nobody knew!"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"mode": "best"}, "mode"), ({"beam": 0}, "beam"), ({"sentences": -1}, "sentences"), ({"top_p": 0}, "top_p"),
     ({"candidates": 10**9}, "candidates"), ({"preset": "x"}, "preset"), ({"max_tokens": 500}, "window"),
     ({"mode": "both", "writer": lines}, "no other writer")],
)  # fmt: skip
def test_bad_settings_name_the_cause(options, cause, model):
    with pytest.raises(ValueError, match=cause):
        model.generate(OPENING, **options)


def test_conditioning_needs_a_memory(build):
    with pytest.raises(ValueError, match=r"memory\.enabled"):
        build().generate(OPENING, mode="condition")


def test_sampling_and_then_ranking_is_what_generate_does(model):
    (choice,) = model.generate(OPENING, 1, seed=3).choices
    drawn = model.sample(OPENING, 8, seed=3)
    scores = dict(zip(drawn, model.rank(OPENING, drawn), strict=True))
    offered = {candidate.text: candidate.score for candidate in (choice, *choice.alternatives)}
    assert offered == pytest.approx(scores, abs=1e-3) and choice.text == max(scores, key=scores.get)
