"""The checks that turn a story's analysis into findings, and the report that holds them."""

from collections.abc import Iterator

from tdvae_stories.lm.precision import inference
from tdvae_stories.models.critic.head import KINDS, WORD_KINDS, fault_odds
from tdvae_stories.scoring import reasons
from tdvae_stories.scoring.analysis import Analysis
from tdvae_stories.scoring.findings import Finding, check_threshold, likely_faults
from tdvae_stories.scoring.report import Report


def report_on(analysis: Analysis, critic: bool = True, threshold: float | None = None) -> Report:
    """Run the checks. Without `critic`, or if the model has none, the score is the planner's own."""
    check_threshold(threshold)
    story = analysis.story
    with inference(analysis.model):
        if critic and analysis.model.critic:
            findings = list(_critic_findings(analysis, threshold))
            misfit = analysis.critic_misfit
            coherence = -(analysis.story_features * analysis.critic.coherence_weights.cpu()).sum().item()
        else:
            findings = list(_planner_findings(analysis, threshold))
            misfit = analysis.planner_misfit
            coherence = analysis.evidence.coherence()
    layout = {name: getattr(story, name) for name in ("paragraph_starts", "text", "spans", "chapters")}
    return Report(story.sentences, misfit.tolist(), coherence, findings=findings, **layout)


def _planner_findings(analysis: Analysis, threshold: float | None) -> Iterator[Finding]:
    story = analysis.story
    config = analysis.model.config.scoring
    is_new = {*story.headings, *story.scene_starts}
    for index, chance in likely_faults(analysis.planner_misfit, config.calibration, threshold).items():
        if is_new.isdisjoint([index, index + 1]):  # the planner sees a scene's last sentence as a dead end
            reason = reasons.about_misfit(analysis.planner_misfit[index].item(), config.percentiles)
            yield Finding(index, story.spans[index], "misfit", chance, reason)


def _critic_findings(analysis: Analysis, threshold: float | None) -> Iterator[Finding]:
    story = analysis.story
    explain = reasons.Reasons(story.sentences, analysis.model.backbone.tokenizer)
    by_word = analysis.verdict.words.log_softmax(1).split(analysis.lengths.tolist())
    headings = set(story.headings)
    odds = fault_odds(analysis.fault_logits)
    for index, chance in likely_faults(odds, analysis.critic.calibration, threshold).items():
        if index in headings:
            continue
        kind = KINDS[int(analysis.fault_logits[index, 1:].argmax())]
        if kind in WORD_KINDS:
            reason = explain.about_word(kind, analysis.tokens[index], by_word[index][:, 1 + KINDS.index(kind)].tolist())
        else:
            reason = explain.about_sentence(kind, index)
        yield Finding(index, story.spans[index], kind, chance, reason)
