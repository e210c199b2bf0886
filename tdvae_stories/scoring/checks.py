"""The checks that turn a story's analysis into findings, and the report that holds them."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from tdvae_stories.lm.precision import inference
from tdvae_stories.models.critic.head import KINDS, WORD_KINDS, fault_odds
from tdvae_stories.scoring import reasons
from tdvae_stories.scoring.analysis import Analysis
from tdvae_stories.scoring.findings import Finding, check_threshold, finding_id, likely_faults
from tdvae_stories.scoring.names import find_drifts
from tdvae_stories.scoring.repeats import find_repeats
from tdvae_stories.scoring.report import Report
from tdvae_stories.text import Story

_EXACT_PROBABILITY = 0.9  # a convention, since these checks have no score to calibrate
_LAYOUT = ("paragraph_starts", "scene_starts", "headings", "text", "spans", "chapters")


def report_on(
    analysis: Analysis, critic: bool = True, threshold: float | None = None, dismissed: Collection[str] = ()
) -> Report:
    """Run the checks. Without `critic` the score is the planner's own, and so it is if the model has none."""
    check_threshold(threshold)
    story = analysis.story
    checks_exactly = critic and analysis.model.config.scoring.exact_checks
    exact = [it for it in _exact_findings(story) if it.probability >= (threshold or 0)] if checks_exactly else []
    with inference(analysis.model):
        if critic and analysis.model.critic:
            guessed = list(_critic_findings(analysis, threshold))
            misfit = analysis.critic_misfit
            coherence = -(analysis.story_features * analysis.critic.coherence_weights.cpu()).sum().item()
        else:
            guessed = list(_planner_findings(analysis, threshold))
            misfit = analysis.planner_misfit
            coherence = analysis.evidence.coherence()
    covered = {at for it in exact for at in range(it.index, it.index + it.length)}
    findings = sorted(exact + [it for it in guessed if it.index not in covered], key=lambda it: -it.probability)
    findings = [
        replace(it, id=name) for it in findings if (name := finding_id(story.sentences[it.index])) not in dismissed
    ]
    layout = {name: getattr(story, name) for name in _LAYOUT}
    analysis.meter.finish()
    return Report(story.sentences, misfit.tolist(), coherence, findings=findings, **layout)


def _exact_findings(story: Story) -> Iterator[Finding]:
    """Run the checks that need no model, over the whole text."""
    spans = story.spans
    repeated: set[int] = set()
    for again, first in find_repeats(story):
        related = spans[first[0]][0], spans[first[-1]][1]
        reason = reasons.about_repeat(story.sentences[first[0]], len(again))
        repeated.update(again)
        yield Finding(again[0], spans[again[0]], "repeat", _EXACT_PROBABILITY, reason, related, len(again))
    for drift in find_drifts(story):
        if drift.index not in repeated:
            start, end = spans[drift.usual_index]
            at = story.text.find(drift.usual, start, end)
            related = (at, at + len(drift.usual)) if at >= 0 else (start, end)
            reason = reasons.about_drift(drift.spelling, drift.usual, drift.usual_count)
            yield Finding(drift.index, spans[drift.index], "name", _EXACT_PROBABILITY, reason, related)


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
    headings = set(story.headings)
    odds = fault_odds(analysis.fault_logits)
    for index, chance in likely_faults(odds, analysis.critic.calibration, threshold).items():
        if index not in headings:
            kind, _, reason = diagnose(analysis, index)
            yield Finding(index, story.spans[index], kind, chance, reason)


def diagnose(analysis: Analysis, index: int) -> tuple[str, str, str]:
    """Return a sentence's likeliest kind of fault, the word that shows it if one does, and the reason in words."""
    if analysis.model.critic is None:
        return "misfit", "", ""
    kind = KINDS[int(analysis.fault_logits[index, 1:].argmax())]
    if kind not in WORD_KINDS:
        return kind, "", analysis.reasons.about_sentence(kind, index)
    start = int(analysis.lengths[:index].sum())
    suspicion = analysis.verdict.words[start : start + len(analysis.tokens[index])].log_softmax(1)
    word = analysis.reasons.suspect(kind, analysis.tokens[index], suspicion[:, 1 + KINDS.index(kind)].tolist())
    return kind, word, analysis.reasons.about_word(kind, word)
