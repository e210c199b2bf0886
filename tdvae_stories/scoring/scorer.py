"""The one scorer, which the product and the benchmarks share."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from tdvae_stories.models.critic.head import KINDS, WORD_KINDS, Critic, fault_odds
from tdvae_stories.models.precision import inference
from tdvae_stories.models.ragged import Tokens
from tdvae_stories.models.reading import Reading
from tdvae_stories.models.stack import Stack
from tdvae_stories.report.progress import track
from tdvae_stories.scoring import reasons
from tdvae_stories.scoring.criticism import Criticism, planner_inputs, read_story, sentence_tokens
from tdvae_stories.scoring.evidence import Evidence, cosine_distances, weigh_evidence
from tdvae_stories.scoring.findings import Finding, check_threshold, excuse_structure, likely_faults
from tdvae_stories.scoring.report import Report
from tdvae_stories.text import Story

_SENTENCES_AT_ONCE = 256


class StoryScorer:
    """Scores whole stories. A benchmark overrides `embed` and `read`, to compute nothing twice."""

    def __init__(self, model: Stack, progress: bool = False) -> None:
        self.model, self._progress = model, progress

    def score(self, story: Story, critic: bool = True, threshold: float | None = None) -> Report:
        """`story` has spans, as `as_story` gives them."""
        check_threshold(threshold)
        with inference(self.model):
            if critic and self.model.critic:
                report = self._by_critic(self.model.critic, story, threshold)
            else:
                report = self._by_planner(story, threshold)
        layout = {name: getattr(story, name) for name in ("paragraph_starts", "text", "spans", "chapters")}
        return replace(report, **layout)

    def score_by_cosine(self, sentences: list[str]) -> Report:
        """The paper's score."""
        with inference(self.model):
            distances = cosine_distances(self.model.planner, self.embed(sentences)).tolist()
        mean = sum(distances) / max(1, len(distances))
        return Report(sentences, [mean, *distances], -mean)  # nothing predicts the first

    def criticise(self, critic: Critic, sentences: list[str]) -> Criticism:
        vectors, tokens = self.embed(sentences), sentence_tokens(self.model.backbone, sentences)
        evidence, reading = weigh_evidence(self.model.planner, vectors), self.read(critic, tokens)
        lengths = torch.tensor(list(map(len, tokens)), device=vectors.device)
        return Criticism(tokens, critic(reading, lengths, *self.planner_inputs(evidence, vectors)), reading, evidence)

    def embed(self, sentences: Sequence[str]) -> Tensor:
        starts = track(range(0, max(1, len(sentences)), _SENTENCES_AT_ONCE), "Encoding sentences", self._progress)
        return torch.cat([self.model.embed(sentences[start : start + _SENTENCES_AT_ONCE]) for start in starts])

    def read(self, critic: Critic, sentences: list[Tokens]) -> Reading:
        return read_story(self.model.backbone, critic, sentences, self._progress)

    def planner_inputs(self, evidence: Evidence, vectors: Tensor) -> tuple[Tensor, Tensor]:
        return planner_inputs(evidence, vectors)

    def planner_misfit(self, evidence: Evidence) -> Tensor:
        return evidence.misfit(self.model.config.scoring)

    def _by_planner(self, story: Story, threshold: float | None) -> Report:
        config, evidence = self.model.config.scoring, weigh_evidence(self.model.planner, self.embed(story.sentences))
        misfit, is_new = self.planner_misfit(evidence), {*story.headings, *story.scene_starts}
        is_new |= {index - 1 for index in is_new}  # the planner sees a scene's last sentence as a dead end
        findings = [
            Finding(
                index,
                story.spans[index],
                "misfit",
                chance,
                reasons.about_misfit(misfit[index].item(), config.percentiles),
            )
            for index, chance in likely_faults(misfit, config.calibration, threshold).items()
            if index not in is_new
        ]
        return Report(story.sentences, misfit.tolist(), evidence.coherence(), findings=findings)

    def _by_critic(self, critic: Critic, story: Story, threshold: float | None) -> Report:
        criticism, findings = self.criticise(critic, story.sentences), []
        explain, tokens = reasons.Reasons(story.sentences, self.model.backbone.tokenizer), criticism.tokens
        headings = set(story.headings)
        logits = excuse_structure(criticism.verdict.sentences, story)
        odds, by_word = fault_odds(logits), criticism.verdict.words.log_softmax(1).split(list(map(len, tokens)))
        for index, chance in likely_faults(odds, critic.calibration, threshold).items():
            if index in headings:
                continue
            kind = KINDS[int(logits[index, 1:].argmax())]
            if kind in WORD_KINDS:
                reason = explain.about_word(kind, tokens[index], by_word[index][:, 1 + KINDS.index(kind)].tolist())
            else:
                reason = explain.about_sentence(kind, index)
            findings.append(Finding(index, story.spans[index], kind, chance, reason))
        misfit = criticism.misfit(logits, self.planner_misfit(criticism.evidence))
        coherence = -(criticism.story_features() @ critic.coherence_weights.float().cpu()).item()
        return Report(story.sentences, misfit.tolist(), coherence, findings=findings)
