"""The weights that ship, over the real GPT-2. The stories here are model-written."""

import random
from pathlib import Path

import pytest
import tiny
import torch

from tdvae_stories import StoryModel, split_sentences
from tdvae_stories.generation.decoding import decode
from tdvae_stories.generation.writers.base import FunctionWriter
from tdvae_stories.storage.model_folder import BUNDLED

STORY = split_sentences((Path(__file__).parents[1] / "examples" / "lighthouse.txt").read_text(encoding="utf-8"))
SOUND = [sentence for sentence in STORY if "quarterly" not in sentence]


@pytest.fixture(scope="module")
def default():
    """In float32, which is the same on every processor."""
    return StoryModel.from_pretrained(precision="float32")


@pytest.fixture(params=["default", "small"])
def bundled(request):
    return request.getfixturevalue(request.param)


def test_a_story_is_more_coherent_than_most_of_its_shuffles(bundled):
    shuffles = [random.Random(seed).sample(SOUND, len(SOUND)) for seed in range(20)]
    coherence = bundled.score(SOUND).coherence
    assert sum(coherence > bundled.score(shuffle).coherence for shuffle in shuffles) >= 15


@pytest.mark.parametrize("loop", [SOUND[:4] * 3, SOUND[:4] + SOUND[3:4] * 8, ["He ran."] * 12])
def test_a_loop_is_easy_to_predict_but_not_coherent(default, loop):
    assert default.score(loop).coherence < default.score(SOUND).coherence


def test_the_next_sentence_beats_a_copy_and_a_stranger(bundled):
    for place in range(1, len(SOUND)):
        true, copy, stranger = bundled.rank(
            SOUND[:place], [SOUND[place], SOUND[place - 1], "Tom sold his car online."], preset="planner"
        )
        assert true > max(copy, stranger), place


@pytest.mark.parametrize(
    ("index", "faulty", "kind"),
    [
        (2, "The wind shakes the tower, and rain runs down the windows.", "tense"),
        (9, "I ran back down the stairs.", "viewpoint"),
        (9, SOUND[3], "repeat"),
    ],
)
def test_the_critic_finds_a_fault_and_its_kind(default, index, faulty, kind):
    findings = default.score([*SOUND[:index], faulty, *SOUND[index + 1 :]]).findings
    assert (findings[0].index, findings[0].kind) == (index, kind)


def test_the_critic_finds_an_intruder_at_most_places(default):
    reports = {place: default.score([*SOUND[:place], STORY[4], *SOUND[place:]]) for place in range(1, 11)}
    found = [(place, "intruder") in [(it.index, it.kind) for it in reports[place].findings] for place in reports]
    assert sum(found) >= 8


def test_a_loop_is_decoded_only_from_its_own_vector(default):
    texts = ["Nothing" + ", nothing" * 9 + ".", "Nothing moved in the mirror."]
    loop, sentence = default.encode(texts)
    vectors = torch.stack([loop, loop / loop.norm() + sentence / sentence.norm()])
    assert decode(default, FunctionWriter(lambda *_: texts), vectors, None, 0) == texts


def test_the_critic_passes_a_sound_story(default):
    assert default.score(SOUND).findings == []


def test_it_writes_whole_sentences_in_the_papers_full_mode(bundled):
    result = bundled.generate(SOUND, 2, candidates=4, seed=0, mode="both")
    assert len(result.sentences) == 2 and split_sentences("\n\n".join(result.sentences)) == result.sentences


@pytest.mark.parametrize("kind", ["lstm", "transformer"])
def test_the_baselines_share_its_encoder_and_match_the_size_of_its_predicting_layers(kind, default):
    baseline = StoryModel.from_pretrained(kind)
    assert baseline.config.planner.kind == kind
    tiny.assert_same_weights(baseline.encoder.state_dict(), default.encoder.state_dict())
    predicting = size(default.planner) - size(default.planner.smoother)
    assert size(baseline.planner) == pytest.approx(predicting, rel=0.1)


def size(layer):
    return sum(weight.numel() for weight in layer.parameters())


@pytest.mark.parametrize(
    ("models", "limit"),
    [(["*"], 60e6), (["tdvae-small", "lstm", "transformer"], 30e6), (["flashback", "labeller"], 20e6)],
)
def test_the_weights_stay_small(models, limit):
    assert 1e6 < sum(path.stat().st_size for name in models for path in BUNDLED.glob(f"{name}/*")) < limit


def test_the_default_models_scores_are_pinned(default):
    """They change only with its weights."""
    report = default.score(STORY)
    misfit = [-5.522, -0.989, 2.138, 2.548, 9.548, -1.771, -0.888, -1.961, -0.354, -1.368, -1.769, -1.019]
    assert [*report.misfit, report.coherence] == pytest.approx([*misfit, -0.435], abs=0.005)
    assert default.rank(STORY[:4], STORY[3:8], preset="planner") == pytest.approx(
        [-16.553, -0.11, 8.621, 3.291, 6.073], abs=0.005
    )
