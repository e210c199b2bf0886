"""The weights that ship, over the real GPT-2. The stories here are model-written."""

import random
from pathlib import Path

import pytest
import tiny

from tdvae_stories import StoryModel, split_sentences
from tdvae_stories.storage.model_folder import BUNDLED

STORY = split_sentences((Path(__file__).parents[1] / "examples" / "lighthouse.txt").read_text(encoding="utf-8"))
SOUND = [sentence for sentence in STORY if "quarterly" not in sentence]


def test_a_story_is_more_coherent_than_most_of_its_shuffles(small):
    shuffles = [random.Random(seed).sample(SOUND, len(SOUND)) for seed in range(20)]
    assert sum(small.score(SOUND).coherence > small.score(shuffle).coherence for shuffle in shuffles) >= 15


def test_the_next_sentence_beats_a_copy_and_a_stranger(small):
    wins = []
    for place in range(1, len(SOUND)):
        true, copy, stranger = small.rank(SOUND[:place], [SOUND[place], SOUND[place - 1], "Tom sold his car online."])
        wins.append(true > max(copy, stranger))
    assert all(wins)


def test_it_writes_whole_sentences_in_the_papers_full_mode(small):
    result = small.generate(SOUND, 2, candidates=4, seed=0, mode="both")
    assert len(result.sentences) == 2 and split_sentences("\n\n".join(result.sentences)) == result.sentences


@pytest.mark.parametrize("kind", ["lstm", "transformer"])
def test_the_baselines_share_its_encoder(kind, small):
    baseline = StoryModel.from_pretrained(kind)
    assert baseline.config.planner.kind == kind
    tiny.assert_same_weights(baseline.encoder.state_dict(), small.encoder.state_dict())


def test_the_weights_stay_small():
    for models, limit in ((["tdvae-small", "lstm", "transformer"], 30e6), (["flashback", "labeller"], 20e6)):
        assert 1e6 < sum(path.stat().st_size for name in models for path in (BUNDLED / name).iterdir()) < limit
