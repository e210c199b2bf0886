"""Forecasts, aimed plans, decoding and futures."""

import json

import pytest
import tiny
import torch

from tdvae_stories import StoryDataModule, StoryModule
from tdvae_stories.evaluation.planning import energy_score, run_planning
from tdvae_stories.generation.writers.base import WriterRequest
from tdvae_stories.lm.sampling import Sampling
from tdvae_stories.lm.tokens import tokenise
from tdvae_stories.models import TDVAE, LSTMPlanner, PlannerConfig
from tdvae_stories.models.planners.recurrent import running_means

STORY = tiny.sentences(0)
PLANS = {"running_means": [0.6, 0.95], "summary_width": 16, "forecast_weight": 10, "gap_weight": 1, "shortcuts": True}
SETTINGS = [f"planner.{name}={value}" for name, value in PLANS.items()]
SETTINGS += ["memory.enabled=true", "memory.word_head=true", "memory.skips=1"]


@pytest.fixture
def aiming(build):
    model = build(*SETTINGS)
    torch.nn.init.normal_(model.memory.words.output.weight, std=0.3)
    return model


def drifting_stories(count, generator):
    """Each has a lasting topic, a mood that drifts, and noise."""
    topic, shocks, noise = torch.randn(3, count, 26, 8, generator=generator)
    mood = running_means(shocks, [0.7])[0] / 0.42
    return 0.5 * topic[:, :1] + 0.75 * mood + 0.4 * noise


def test_a_trained_planner_forecasts_as_a_ridge_does_and_gains_from_an_ending():
    generator = torch.Generator().manual_seed(0)
    planner = TDVAE(PlannerConfig(width=16, latent_width=4, pairs_per_sentence=1, **PLANS), 8)
    optimiser = torch.optim.Adam(planner.parameters(), 0.01)
    for step in range(300):
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / 300)
        optimiser.zero_grad()
        sum(planner.loss(drifting_stories(8, generator), torch.full((8,), 26)).values()).backward()
        optimiser.step()
    planners = {"Trained": planner, "Untrained": LSTMPlanner(PlannerConfig(width=4), 8)}
    stories, training = (list(drifting_stories(count, generator)) for count in (100, 400))
    table = run_planning(stories, planners, training).means()
    skill = {row: cells["skill/Mean"]["mean"] for row, cells in table.items() if "skill/Mean" in cells}
    assert skill["Trained"] > 0.8 * skill["Ridge regression"] > 0.08 and abs(skill["Untrained"]) < 0.05
    held_out = torch.stack(stories)
    with torch.no_grad():
        read = [planner.observe(story[None, :9]) for story in held_out]
        forward = torch.cat([planner.plan(beliefs[:, -1], state, 3) for beliefs, state in read])
        aimed = torch.cat(
            [planner.aim(it[:, -1], state, end, 3) for (it, state), end in zip(read, held_out[:, 12], strict=True)]
        )
    assert (aimed - held_out[:, 9:12]).square().mean() < 0.9 * (forward - held_out[:, 9:12]).square().mean()
    assert (
        table["Trained"]["futures/Likeness of neighbours"]["mean"]
        > table["Trained"]["futures/With steps shuffled"]["mean"] + 0.1
    )


def test_the_energy_score_is_the_closed_form_of_a_gaussian():
    samples = torch.randn(4000, 1, 1)
    assert energy_score(samples, torch.zeros(1, 1)).item() == pytest.approx((2**0.5 - 1) / torch.pi**0.5, abs=0.015)


@pytest.mark.parametrize("kind", ["tdvae", "lstm", "transformer"])
def test_running_means_are_the_same_read_whole_and_in_pieces(kind, build):
    planner, vectors = build(f"planner.kind={kind}", SETTINGS[0]).planner, torch.randn(1, 9, 16)
    whole, _ = planner.observe(vectors)
    torch.testing.assert_close(planner.observe(vectors[:, 4:], planner.observe(vectors[:, :4])[1])[0], whole[:, 4:])
    torch.testing.assert_close(whole[0, 1, -16:], 0.05 * (0.95 * vectors[0, 0] + vectors[0, 1]))


@pytest.mark.parametrize("steps", [1, 3, 12])
def test_plans_have_their_shapes_and_follow_their_seed_and_their_target(steps, aiming):
    plan = aiming.plan(STORY, steps, toward="Nobody knew!")
    assert plan.shape == (steps, 16) and not plan.allclose(aiming.plan(STORY, steps, toward="It rained."))
    first, again, other = (aiming.plan(STORY, steps, 4, seed, toward="It rained.") for seed in (0, 0, 1))
    assert first.shape == (4, steps, 16) and first.equal(again) and not first.equal(other)


@torch.no_grad()
def test_the_memory_trains_on_what_the_sampler_draws_from(aiming):
    backbone, memory, vector = aiming.backbone, aiming.memory, torch.randn(16)
    (tokens,), seen = tokenise(backbone.tokenizer, ["The lamp was the lamp."]), []
    writer = aiming._writer(None)
    request = writer._sample_request(WriterRequest([], 1, 0, Sampling(**tiny.PLAIN), plan=vector), 99)

    def forced(logits, samples, unguided):
        seen.append(request.processor(logits, samples).log_softmax(1)[0, tokens[len(seen)]])
        return torch.tensor([tokens[len(seen) - 1]])

    object.__setattr__(request, "draw", forced)
    writer._sampler.sample([request], len(tokens))
    torch.testing.assert_close(
        torch.stack(seen), memory.log_probs(backbone.lm, backbone.start, [tokens], vector[None]), atol=1e-4, rtol=0
    )
    texts, vectors = ["It rained.", "The lamp was the lamp."], torch.stack([-vector, vector])
    alone = memory.log_probs_alone(
        backbone.lm, backbone.start, backbone.clipped_tokens(texts), vectors, backbone.states(texts, 1)
    )
    torch.testing.assert_close(torch.stack(seen), alone[-len(tokens) :], atol=1e-4, rtol=0)


def test_a_trained_memory_gives_sentences_back(gpt2, corpus, monkeypatch):
    config = tiny.config(gpt2, *SETTINGS, "training.learning_rate=0.01", "memory.noisy_share=0.1")
    module = StoryModule(config)
    tiny.trainer(max_epochs=4).fit(module, StoryDataModule(config, [corpus]))
    sentences = [*STORY, *tiny.sentences(3)]
    decoded = module.model.decode(module.model.encode(sentences).numpy())
    assert sum(map(str.__eq__, decoded, sentences)) >= 10
    assert len(module.model.decode(module.model.encode(STORY[:2]), context="It rained.")) == 2
    with monkeypatch.context() as patch:  # as for the vector of a line that starts with a dash
        patch.setattr("tdvae_stories.generation.filters.is_story", lambda *_: False)
        assert module.model.decode(module.model.encode(STORY[:1])) == STORY[:1]


def test_futures_follow_their_own_plans(aiming):
    lines = [line.format(name=name, thing="key") for line in tiny.PLOT[:5:2] for name in tiny.NAMES]
    futures = aiming.futures(STORY, 4, 2, writer=lambda *_: lines)
    assert len({future.text for future in futures}) > 1 and futures[0].plan.equal(aiming.plan(STORY, 2, 4, 0)[0])
    assert aiming.futures(STORY, 2, 1) == aiming.futures(STORY, 2, 1)


def test_each_mistake_gets_one_clear_line(aiming, build):
    for call, cause in [
        (lambda: build().plan(STORY, toward="It rained."), "cannot aim"),
        (lambda: build("planner.kind=lstm").futures(STORY), "cannot sample"),
        (lambda: build().decode(torch.zeros(1, 16)), "memory.enabled"),
        (lambda: aiming.plan(STORY, toward=" "), "toward is empty"),
        (lambda: aiming.futures(STORY, toward=""), "toward is empty"),
        (lambda: aiming.decode(torch.zeros(2, 15)), r"\[N, 16\]"),
        (lambda: aiming.decode(torch.full((1, 16), torch.nan)), "not finite"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    assert aiming.decode(torch.zeros(0, 16)) == []


def test_the_command_and_the_benchmark(aiming, cli, tmp_path):
    aiming.save_pretrained("model")
    plan = ["plan", "--text", " ".join(STORY), "--model", "model", "--toward", "Nobody knew!", "-n", 2]
    futures = json.loads(cli(*plan, "--json", "--html", "map.html"))["futures"]
    assert [len(future["sentences"]) for future in futures] == [3, 3] and futures[1]["sentences"][0] in cli(*plan)
    assert "The ending" in (tmp_path / "map.html").read_text()
    corpus = tiny.write_corpus(tmp_path / "long.jsonl", 8, (26, 28))
    options = ["--model", "model", "--fit-on", corpus, "--decodings", 4, "--futures", 1, "--json"]
    table = json.loads(cli("benchmark", "planning", corpus, *options))["means"]
    assert {column.partition("/")[0] for column in table["model"]} == {"skill", "futures", "between", "decoding"}
    assert table["The nearest training sentence"]["decoding/Content words"]["mean"] > 0.5
