import math

import pytest
import tiny
import torch

from tdvae_stories.lm.tokens import tokenise
from tdvae_stories.models.calibration import Calibration
from tdvae_stories.models.critic.cues import WORD_CLASSES, echoes, mentions, usage
from tdvae_stories.models.critic.head import KINDS
from tdvae_stories.scoring.findings import likely_faults
from tdvae_stories.scoring.reasons import Reasons

STORY = tiny.sentences(0, 14)


def test_findings_come_likeliest_first_and_the_threshold_cuts_them(criticised):
    everything = criticised.score(STORY[:7], threshold=0).findings
    chances = [finding.probability for finding in everything]
    assert len(everything) == 7 and chances == sorted(chances, reverse=True)
    assert {finding.kind for finding in everything} <= set(KINDS) and all(finding.reason for finding in everything)
    assert criticised.score(STORY[:7], threshold=chances[2]).findings == everything[:3]


@pytest.mark.parametrize("threshold", [-0.1, 2, math.nan, "0.5"])
def test_a_bad_threshold_is_named(threshold, model):
    with pytest.raises(ValueError, match="threshold"):
        model.score(STORY, threshold=threshold)


def test_without_the_critic_the_score_is_the_planners_and_findings_have_one_kind(criticised):
    own = criticised.score(STORY[:7], critic=False, threshold=0)
    assert own != criticised.score(STORY[:7]) and {finding.kind for finding in own.findings} == {"misfit"}
    criticised.critic = None
    assert criticised.score(STORY[:7], threshold=0) == own


def test_a_heading_is_no_fault_nor_a_new_scene_for_being_new(criticised):
    with torch.no_grad():
        criticised.critic.head[-1].bias += 8 * torch.eye(1 + len(KINDS))[1 + KINDS.index("intruder")]
    criticised.critic.fitted[3] = 99  # no text is unusual as a whole
    text = "Ada found a key. It was old.\n\n# Chapter 2\n\nRain fell. Nobody knew!\n\n* * *\n\nBen ran. He hid."
    assert sorted(finding.index for finding in criticised.score(text, threshold=0.99).findings) == [0, 1, 4, 6]
    assert not {2, 3, 5} & {finding.index for finding in criticised.score(text, critic=False, threshold=0).findings}


def test_in_a_text_that_is_odd_throughout_only_what_stands_out_is_found():
    calibration, misfit = Calibration(1, -2, 0.5, 0), torch.tensor([0.0, -1, 0, 5, -1, 0, 0, -1, 0])
    assert likely_faults(misfit, calibration, None) == {3: pytest.approx(1 / (1 + math.exp(-3)))}
    assert list(likely_faults(misfit + 10, calibration, None)) == [3] and not likely_faults(
        misfit[3:4], calibration, None
    )


def test_a_reason_quotes_the_word_or_the_earlier_sentence(model):
    story, tokenizer = (
        ["Ada found the old lamp.", "It rained.", "Then Zebedee's cat ran.", "Ada found the lamp."],
        model.backbone.tokenizer,
    )
    reasons, (tokens,) = Reasons(story, tokenizer), tokenise(tokenizer, story[2:3])
    suspicion = [tokenizer.decode([token]) == "Z" for token in tokens]
    assert (
        reasons.about_word("name", reasons.suspect("name", tokens, suspicion))
        == '"Zebedee" may be the wrong name here. It appears nowhere else.'
    )
    assert reasons.about_sentence("repeat", 3).endswith('"Ada found the old lamp."')
    assert '"' not in reasons.about_sentence("repeat", 2)


def test_echoes_tell_what_was_seen_and_how_lately():
    near_1, near_2, _, _, twice, ever = echoes([1, 2, 3, 1, 2, *range(10, 900), 1, 1]).T
    assert near_1[:3].tolist() == [0, 0, 0] and near_1[-1] > near_1[3] > 0 == near_1[-2]
    assert (
        near_2.nonzero().tolist() == [[4]] and not twice.any() and ever.nonzero().flatten().tolist() == [3, 4, 895, 896]
    )


def test_a_name_of_several_tokens_is_counted_as_one():
    el, ara, ora, tom, the, ran = range(6)
    kinds = {el: "capital", the: "capital", ara: "word goes on", ora: "word goes on", tom: "name", ran: "past"}
    tokens = [el, ara, ran, the, tom, el, ara, el, ora]
    classes = torch.eye(len(WORD_CLASSES))[[WORD_CLASSES.index(kinds[token]) for token in tokens]]
    before, after = mentions(tokens, classes)
    assert before[:, 0].tolist() == [1, 1, 0, 0, 1, 1, 1, 1, 1]
    assert before[:, 1].expm1().round().tolist() == [0, 0, 0, 0, 0, 1, 1, 0, 0]
    assert after[:, 1].expm1().round().tolist() == [1, 1, 0, 0, 0, 0, 0, 0, 0]
    assert before[:, 3].expm1().round().tolist() == [0, 0, 0, 0, 0, 0, 0, 2, 2]


def test_usage_counts_the_sentences_around_and_not_a_tokens_own():
    before, after = ((2 * side).expm1().round().flatten() for side in usage(torch.ones(6, 1), torch.tensor([1, 2, 3])))
    assert (before.tolist(), after.tolist()) == ([0, 1, 1, 3, 3, 3], [5, 3, 3, 0, 0, 0])


def test_a_heading_is_no_finding_at_any_threshold(criticised):
    findings = criticised.score("# Chapter 2\n\nRain fell. Nobody knew!", threshold=0).findings
    assert sorted(finding.index for finding in findings) == [1, 2]


def test_reports_with_other_findings_differ(criticised):
    assert criticised.score(STORY, threshold=0) != criticised.score(STORY, threshold=1)
