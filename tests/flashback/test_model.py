import json
import math
from collections import Counter
from itertools import groupby, pairwise

import pytest
import tiny
import tiny_flashback
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import BartForConditionalGeneration

from tdvae_stories import StoryModel, split_sentences
from tdvae_stories.flashback import Event, FlashbackModel, FlashbackStory, Storyline
from tdvae_stories.scoring import Report
from tdvae_stories.storylines import model as model_module
from tdvae_stories.storylines.grammar import Form
from tdvae_stories.storylines.temporal.labeller import LabellerConfig, TemporalLabeller
from tdvae_stories.storylines.tokenizer import Request

OPENING = "Ada found a key."
orders = st.lists(st.sampled_from(["before", "after", "vague"]), min_size=1, max_size=4)
awkward = st.lists(st.sampled_from(["Then", '"Then', "|", ";", " ;", "<mask>", "</s>", "é", "Ada", " "])).map("".join)


@pytest.fixture(scope="module")
def untrained(bart):
    torch.manual_seed(0)
    return FlashbackModel(tiny_flashback.config(bart).model).eval()


def test_a_storyline_is_written_as_in_the_paper():
    events = [Event("opened", "Mia", "the shop"), Event("lost", "She", "the key")]
    assert str(Storyline(events, ["after"])) == "opened ; Mia ; the shop<after>lost ; She ; the key<eoe>"
    assert list(Storyline(events, ["after"])) == events


@given(fields=st.lists(awkward, min_size=6, max_size=6))
def test_text_is_never_taken_for_a_marker(fields, untrained):
    tokenizer = untrained.tokenizer
    tokens = tokenizer.storyline(Storyline([Event(*fields[:3]), Event(*fields[3:])], ["after"]))
    assert [token for token in tokens if token in tokenizer.separators] == tokenizer.field_ends(["after"])
    read = [field for event in tokenizer.read_storyline(tokens, ["after"]) for field in event.fields]
    assert [field.replace(" ", "") for field in read] == [field.replace(" ", "") for field in fields]


@settings(max_examples=6)
@given(order=orders, is_prompt=st.booleans(), temperature=st.sampled_from([0, 1]))
def test_even_random_weights_keep_the_markers_and_write_a_sentence_an_event(order, is_prompt, temperature, untrained):
    requests, tokenizer = [Request(OPENING, order, is_prompt)], untrained.tokenizer
    (plan,) = untrained.plan(requests, beam=2, temperature=temperature)
    assert [token for token in plan if token in tokenizer.separators] == tokenizer.field_ends(order)
    story = untrained.generate(OPENING, order, 0, prompt=is_prompt, beam=2, story_temperature=temperature)
    assert len(story.sentences) == len(story.storyline) == len(order) + 1
    assert all(event.trigger for event in story.storyline)
    assert all(len(split_sentences(sentence)) == 1 for sentence in story.sentences)
    assert (story.sentences[0] == OPENING) != is_prompt


def test_as_many_events_as_the_window_holds_can_be_written_and_no_more(untrained):
    most = untrained.most_events(Request(OPENING, []))
    assert len(untrained.generate(OPENING, ["after"] * (most - 1), beam=1).sentences) == most > 10
    with pytest.raises(ValueError, match=f"room for {most} events, not {most + 1}"):
        untrained.generate(OPENING, ["after"] * most)


def test_the_vanilla_model_is_not_told_the_order(bart, untrained):
    vanilla = FlashbackModel(tiny_flashback.config(bart, "model.markers=false").model)
    assert vanilla.tokenizer.masked(["after"]) == vanilla.tokenizer.masked(["before"])
    assert untrained.tokenizer.masked(["after"]) != untrained.tokenizer.masked(["before"])


def test_losses_are_transformers_own_whatever_the_padding(bart, untrained):
    sources, targets = [[0, 30, 31, 2], [0, 40, 41, 42, 43, 44, 2]], [[50, 51, 52, 53], [60, 61]]
    reference = BartForConditionalGeneration.from_pretrained(bart)
    for source, target, losses in zip(sources, targets, untrained.story.token_losses(sources, targets), strict=True):
        logits = reference(torch.tensor([source]), labels=torch.tensor([[0, *target]])).logits[0, 1:]
        torch.testing.assert_close(losses, -logits.log_softmax(-1)[range(len(target)), target])
    assert untrained.story.token_losses(sources, targets, [3, 0])[0].item() == pytest.approx(
        untrained.story.token_losses(sources, targets)[0][3].item()
    )


def test_the_decoder_follows_its_adapters_as_they_change(bart):
    model, source = FlashbackModel(tiny_flashback.config(bart).model).eval(), [0, 30, 31, 2]
    form = Form(model.tokenizer.markers([]), [False], 6, 10)
    for _ in range(2):
        for weight in model.stored_weights().values():
            weight.add_(0.3 * torch.randn_like(weight))
        (written,) = model.story.write([source], [form])
        logits = model.story.lm(torch.tensor([source]), decoder_input_ids=torch.tensor([[2, 0, *written]])).logits[
            0, 1:
        ]
        steps = [written[:place] for place in range(len(written))]
        assert (
            model.story._grammar.constrain(logits[:-1].log_softmax(-1), [form] * len(steps), steps).argmax(-1).tolist()
            == written
        )


def test_a_model_that_would_repeat_itself_is_not_let(bart):
    model = FlashbackModel(tiny_flashback.config(bart).model)
    (sold,), requests = model.tokenizer.text(["sold"])[0], [Request(OPENING, ["before"] * 2)]
    for part in (model.storyline, model.story):
        part.lm.final_logits_bias[0, sold] += 20
    (plan,), markers = model.plan(requests), model.tokenizer.markers(["before"])
    assert [token for before, token in pairwise([markers[0], *plan]) if before == markers[0]].count(sold) == 1
    runs = [len(list(run)) for token, run in groupby(model.write(requests, [plan])[0]) if token == sold]
    assert max(runs) == 5 and runs.count(5) == 1


def test_a_full_stop_that_is_only_just_the_likeliest_token_is_put_off(bart):
    model = FlashbackModel(tiny_flashback.config(bart).model)
    ((sold, stop),) = model.tokenizer.text(["sold."])
    bias = model.story.lm.final_logits_bias[0]
    bias[sold], bias[stop] = 30, 33
    requests = [Request(OPENING, [], is_prompt=True)]
    plans = model.plan(requests)
    eager, patient = (model.write(requests, plans, penalty)[0] for penalty in (0, 6))
    assert eager[:3] == [stop, sold, stop]
    assert patient[:3] == [sold] * 3


def test_samples_come_as_often_as_their_log_probability_says(untrained):
    end = untrained.tokenizer.between_fields
    bias, source, form = untrained.storyline.lm.final_logits_bias, [0, 30, 2], Form([end], [False], 1, 10)
    bias[0, [40, 41, end]] += 7
    try:
        counts = Counter(map(tuple, untrained.storyline.write([source] * 1500, [form] * 1500, temperature=1.0)))
        samples = [list(sample) for sample, _ in counts.most_common(3)]
        log_probs = untrained.storyline.sample_log_probs([source] * 3, [form] * 3, samples).tolist()
    finally:
        bias.zero_()
    assert [counts[tuple(sample)] / 1500 for sample in samples] == pytest.approx(
        list(map(math.exp, log_probs)), abs=0.04
    )


@pytest.mark.parametrize("decoding", [{"beam": 2, "storyline_temperature": 0}, {"story_temperature": 1.0}])
def test_a_batch_writes_what_each_story_would_alone(decoding, untrained):
    texts, asked = [OPENING, "Ben sold a very old boat to Cleo."], [["after", "before"], ["vague"]]
    together = untrained.generate_many(texts, asked, [1, 2], **decoding)
    assert together == [untrained.generate(*job, **decoding) for job in zip(texts, asked, [1, 2], strict=True)]


def test_a_seed_decides_a_sampled_story_even_amid_training(bart):
    model = FlashbackModel(tiny_flashback.config(bart, "model.dropout=0.5").model).train()
    first, again, other = (
        model.generate(OPENING, "after", seed, storyline_temperature=1, beam=1) for seed in (0, 0, 1)
    )
    assert first == again != other and model.story.lm.training


@pytest.mark.parametrize("typed", ["After, before", "<after><before>", " after ; BEFORE ", ("<After>", "before")])
def test_an_order_is_read_as_people_type_it(typed):
    assert model_module.checked_request(OPENING, typed, False).order == ["after", "before"]


@pytest.mark.parametrize(
    ("text", "order", "options", "cause"),
    [
        (OPENING, ["after", "later"], {}, "before, after, vague, not 'later'"),
        (" \n", ["after"], {}, "opening is empty"),
        ("...", ["after"], {"prompt": True}, "prompt is empty"),
        (OPENING, [], {}, "order is empty"),
        ("Ada ran. Ben hid.", ["after"], {}, "one sentence, not 2"),
        ("a" * 10**6, ["after"], {}, "limit is 5,000"),
        (OPENING, ["after"], {"best_of": 0}, "best_of"),
        (OPENING, ["after"], {"beam": 0}, "beam"),
        (OPENING, ["after"], {"story_temperature": math.nan}, "story_temperature"),
        (OPENING, ["after"], {"full_stop_penalty": math.nan}, "full_stop_penalty"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_requests_name_their_cause(text, order, options, cause, untrained):
    with pytest.raises(ValueError, match=cause):
        untrained.generate(text, order, **options)


def test_the_best_story_obeys_the_order_first_and_is_coherent_second(monkeypatch):
    def story(text, label="after"):
        return FlashbackStory([OPENING, text], Storyline([Event("found"), Event("lost")], [label]))

    class Planner:
        def score(self, sentences):
            return Report(sentences, [], coherence=-len(sentences[1]))

    def labelled(stories, _):
        return [story("", "after" if "had" in own[1] else "vague").storyline for own in stories]

    monkeypatch.setattr(model_module, "find_storylines", labelled)
    stories = [story("Oh."), story("She had lost it long ago."), story("She had lost it.")]
    assert model_module.best_story(stories, None, Planner()) is stories[2]


def test_best_of_chooses_among_the_plain_story_and_seeded_others(untrained, monkeypatch):
    monkeypatch.setattr(model_module, "best_story", lambda stories, *_: stories)
    options = {"best_of": 3, "beam": 1, "labeller": object(), "planner": object()}
    first, again, other = (untrained.generate(OPENING, "after", seed, **options) for seed in (0, 0, 1))
    assert first == again != other and first[0] == untrained.generate(OPENING, "after", beam=1)
    assert len({str(story.storyline) for story in first}) == 3


@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_a_saved_model_writes_the_same_story(tuning, bart, tmp_path):
    model = FlashbackModel(tiny_flashback.config(bart, f"model.tuning={tuning}").model)
    for weight in model.stored_weights().values():
        weight.add_(0.1 * torch.randn_like(weight))
    model.save_pretrained(tmp_path)
    loaded = FlashbackModel.from_pretrained(tmp_path)
    tiny.assert_same_weights(loaded.state_dict(), model.state_dict())
    assert loaded.generate(OPENING, "after", 0, beam=1) == model.generate(OPENING, "after", 0, beam=1)


def test_folders_of_another_kind_or_version_are_refused_and_kept(untrained, model, tmp_path):
    untrained.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="not a story model's"):
        StoryModel.from_pretrained(tmp_path)
    with pytest.raises(ValueError, match="would be overwritten"):
        model.save_pretrained(tmp_path)
    manifest = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(ValueError, match="format version 99"):
        FlashbackModel.from_pretrained(tmp_path)


def test_a_sampled_story_is_the_same_alone_and_in_any_batch(bart):
    model, options = (
        FlashbackModel(tiny_flashback.config(bart).model).eval(),
        {"storyline_temperature": 1, "story_temperature": 1},
    )
    orders = [["after"], ["before", "after", "before"]]
    alone = [model.generate("Ada found a key.", order, seed, **options) for seed, order in enumerate(orders)]
    assert model.generate_many(["Ada found a key."] * 2, orders, [0, 1], **options) == alone


def test_both_adapters_decode_over_one_base_and_one_packed_copy(bart):
    model = FlashbackModel(tiny_flashback.config(bart).model).eval()
    twins = [part._copy.of(part.lm) for part in (model.storyline, model.story)]
    first, second = (twin.model.decoder.layers[0].fc1 for twin in twins)
    assert (
        first.base_layer is second.base_layer and first.lora_A["default"].weight is not second.lora_A["default"].weight
    )
    assert model.storyline.lm.lm_head.weight is model.story.lm.lm_head.weight


def test_best_of_loads_the_bundled_judges_once(bart, model, parser, monkeypatch):
    labeller, loads = TemporalLabeller(LabellerConfig(str(bart.parent / "bert"))), []
    monkeypatch.setattr(TemporalLabeller, "from_pretrained", lambda **_: loads.append("labeller") or labeller)
    monkeypatch.setattr(StoryModel, "from_pretrained", lambda **_: loads.append("planner") or model)
    writer = FlashbackModel(tiny_flashback.config(bart).model)
    for _ in range(2):
        writer.generate("Ada ran.", "after", 0, best_of=2)
    assert loads == ["labeller", "planner"]
