"""Writing anywhere in a draft: a premise, the text after a gap, rewriting and flashbacks."""

import numpy as np
import pytest
import tiny
import torch

from tdvae_stories.generation.flashbacks import _FIRST_WORDS, RETURNING_WORDS
from tdvae_stories.generation.writers.base import Writer, WriterRequest
from tdvae_stories.generation.writers.local import LocalWriter
from tdvae_stories.generation.writers.prompts import keyword_prompt, later_prompt, plain_prompt
from tdvae_stories.lm.likelihood import token_log_probs
from tdvae_stories.lm.samplers import GenerateSampler
from tdvae_stories.lm.tokens import tokenise
from tdvae_stories.training.corpus import Block
from tdvae_stories.training.tasks.language_model import spell_window

STORY = tiny.sentences(0)
LINES = ["Rain fell all night.", "Ben found a drum.", "The key was old."]


def lines(story, count):
    return LINES


def test_the_search_and_rank_score_a_gap_alike(model):
    (choice,) = model.generate(STORY[:3], 1, after=STORY[4:], writer=lines).choices
    scores = dict(zip(LINES, model.rank(STORY[:3], LINES, after=STORY[4:]), strict=True))
    assert {one.text: one.score for one in (choice, *choice.alternatives)} == pytest.approx(scores, abs=1e-3)


def test_the_link_is_gpt2s_log_probability_of_what_follows(model):
    def score(link):
        return model.generate(STORY[:2], 1, after=STORY[3], writer=lambda *_: LINES[1:2], link=link).choices[0].score

    tokenizer = model.backbone.tokenizer
    before, after = tokenise(tokenizer, [" ".join([*STORY[:2], LINES[1]]), STORY[3]])
    (expected,) = token_log_probs(model.backbone.lm, [[tokenizer.eos_token_id, *before]], [after])
    assert score(2) - score(0) == pytest.approx(2 * expected.sum().item(), abs=1e-2)


def test_the_likelihood_is_gpt2s_log_probability_of_the_candidate(model):
    def score(weight):
        return model.generate(STORY[:2], 1, writer=lambda *_: LINES[1:2], likelihood=weight).choices[0].score

    tokenizer = model.backbone.tokenizer
    before, candidate = tokenise(tokenizer, [" ".join(STORY[:2]), LINES[1]])
    (expected,) = token_log_probs(model.backbone.lm, [[tokenizer.eos_token_id, *before]], [candidate])
    assert score(2) - score(0) == pytest.approx(2 * 16 * expected.mean().item(), abs=1e-2)


@pytest.mark.parametrize(
    "place", [{"after": STORY[4:]}, {"premise": "A lost key"}, {"after": "The end.", "flashback": True}]
)
@pytest.mark.filterwarnings("ignore:the writer gave")
def test_each_streams_and_takes_another_writer(place, model, gpt2):
    expected = model.generate(STORY[:3], 2, seed=0, **place)
    assert list(model.stream(STORY[:3], 2, seed=0, **place)) == expected.choices
    assert model.generate(STORY[:3], 2, seed=0, writer=gpt2, **place) == expected and expected.sentences


def test_a_story_starts_from_a_premise_or_towards_an_ending(criticised):
    assert len(criticised.generate("", 2, seed=0, premise="Ada found a key").sentences) == 2
    assert len(criticised.generate([], 2, seed=0, after="Nobody knew!").sentences) == 2


def test_an_empty_after_is_none_and_a_long_one_is_read_from_its_start(model):
    assert model.generate(STORY, 2, seed=0, after=" ") == model.generate(STORY, 2, seed=0)
    long = tiny.sentences(1, 3000)
    assert model.rank(STORY, LINES, after=long) == model.rank(STORY, LINES, after=long[:3])
    assert model.generate(STORY, 1, seed=0, after="word " * 5000).sentences


@pytest.mark.parametrize("index", [0, 3, -1])
def test_a_rewrite_offers_other_sentences_the_best_first(index, model):
    offered = model.rewrite(STORY, index, n=2, keep_meaning=False, writer=lambda *_: [*LINES, STORY[index]])
    before, after = STORY[: index % 7], STORY[index % 7 + 1 :]
    scores = dict(zip(LINES, model.rank(before, LINES, after=after), strict=True))
    assert offered == sorted(LINES, key=scores.get, reverse=True)[:2]


@pytest.mark.parametrize("index", [7, -8, 1.5, "2", None])
def test_a_bad_index_is_named(index, model):
    with pytest.raises(ValueError, match="index should be from 0 to 6"):
        model.rewrite(STORY, index)


def test_a_flashback_starts_by_going_back(model):
    (choice,) = model.generate(STORY, 1, seed=0, flashback=True).choices
    assert all(one.text.startswith(_FIRST_WORDS) for one in (choice, *choice.alternatives))


@pytest.mark.parametrize(
    ("offered", "kept"),
    [("She hid it.", "she hid it."), ("Ada hid it.", "Ada hid it."), ("I'd hid it.", "I'd hid it.")],
)
def test_a_function_can_write_a_flashback(offered, kept, model):
    seen = []
    back, again = model.generate(
        STORY, 2, flashback=True, writer=lambda story, _: seen.append(story) or [offered]
    ).sentences
    assert back in [f"{story[-1]} {kept}" for story in seen] and back.startswith(_FIRST_WORDS)
    assert again in [f"{start} {kept}" for start in RETURNING_WORDS]


@pytest.mark.parametrize(("sentences", "beats", "resumes"), [(1, 0, 0), (2, 0, 1), (2, 2, 0), (3, 2, 1), (5, 1, 1)])
def test_a_flashback_has_all_its_beats_and_then_resumes_the_scene(sentences, beats, resumes, model):
    class Recording(Writer):
        def write(self, request):
            requests[request.to_go] = request
            return [f"{request.first_words} Ben waited {request.to_go} days."]

    requests, outline = {}, ["Ada loses the map.", "Cleo sinks the boat."][:beats]
    result = model.generate(STORY, sentences, flashback=True, outline=outline, writer=Recording())
    assert [it.flashback for it in requests.values()] == [True] * (sentences - resumes) + [False] * resumes
    assert {it.outline[0] for it in requests.values() if it.is_due and it.flashback} == set(outline)
    assert result.sentences[-1].startswith(RETURNING_WORDS) == requests[0].resumes == resumes
    assert not resumes or (requests[0].story, requests[0].outline) == (STORY, [])


def test_hints_are_shown_as_they_were_trained_and_only_to_a_writer_that_was(model):
    tokenizer = model.backbone.tokenizer
    tokens, scored = spell_window(tokenizer, Block(STORY, premise="A lost key", later={2: 6}), 999)
    request = WriterRequest(STORY[:5], 1, 0, premise=["A lost key."], after=STORY[6:], written=1)
    prompt = later_prompt(tokenizer, request, 999).tokens
    assert tokens[: len(prompt)] == prompt and "[Later: By morning" in tokenizer.decode(prompt)
    assert tokenizer.decode(np.array(tokens)[scored]).strip() == " ".join(STORY[:6])
    assert "[" not in tokenizer.decode(plain_prompt(tokenizer, request, 999).tokens)


@pytest.mark.parametrize("is_due", [True, False])
def test_keyword_hints_are_shown_as_they_were_trained(is_due, model):
    tokenizer = model.backbone.tokenizer
    tokens, scored = spell_window(tokenizer, Block(STORY, keywords={5: (["Ada", "not", "see", "key"], is_due)}), 999)
    request = WriterRequest(STORY[:5], 1, 0, outline=["But Ada didn't see the key."], is_due=is_due)
    prompt, said, _ = keyword_prompt(tokenizer, request, 999)
    assert tokens[: len(prompt)] == prompt and "[" not in tokenizer.decode(said)
    assert tokenizer.decode(np.array(tokens)[scored]).strip() == " ".join(STORY)


@pytest.mark.parametrize(("written", "is_hinted"), [(1, False), (2, True)])
def test_keywords_of_what_follows_are_shown_only_with_no_draft_before_the_gap(written, is_hinted, model):
    request = WriterRequest(STORY[:2], 1, 0, after=["Ada sees the key."], written=written)
    prompt = keyword_prompt(model.backbone.tokenizer, request, 999).tokens
    assert ("[Soon: Ada sees key]" in model.backbone.tokenizer.decode(prompt)) == is_hinted


@pytest.mark.parametrize("first_words", ["", "Years earlier,"])
def test_guidance_takes_away_the_story_and_leaves_the_keywords(first_words, model, monkeypatch):
    tokenizer = model.backbone.tokenizer
    sampler = GenerateSampler(model.backbone.lm)
    asked = []
    monkeypatch.setattr(sampler, "sample", lambda requests, steps: asked.extend(requests) or [[]])
    request = WriterRequest(STORY[:2], 1, 0, outline=["Ada sees the key."], is_due=True, first_words=first_words)
    LocalWriter(sampler, tokenizer, keyword_prompt).write(request)
    assert tokenizer.decode(asked[0].unguided[1:]).rstrip() == f".\n[Next: Ada sees key]\n {first_words}".rstrip()


@pytest.mark.parametrize("to_go", [0, 2])
@torch.no_grad()
def test_the_planners_lead_in_is_its_evidence_for_each_later_sentence_at_its_own_jump(to_go, model):
    def first_score(**after):
        options = {"writer": lambda *_: LINES[1:2], "link": 0, "preset": "planner"}
        return model.generate(STORY[:3], 1 + to_go, **after, **options).choices[0].score

    after, plan = ["Zed hums.", "Up, up!"], model.plan([*STORY[:3], LINES[1]], 4)
    rivals = torch.cat([model.encode([*after, *STORY[:3]]), torch.zeros(1, 16)])
    log_probs = model.planner.match(plan, rivals).log_softmax(-1)
    closeness = torch.cosine_similarity(model.encode(LINES[1:2]), rivals).sub(0.8).relu()
    expected = log_probs[to_go, 0] + log_probs[to_go + 1, 1] / 4 - 40 * (closeness.max() - closeness[2:].max())
    assert first_score(after=after) - first_score() == pytest.approx(expected.item(), abs=1e-2) and abs(expected) > 0.1
