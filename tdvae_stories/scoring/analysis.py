"""One analysis of a story, which the checks, the report and the suggestions all read."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import softplus

from tdvae_stories.lm.ragged import Tokens, pool_rows
from tdvae_stories.lm.reading import Reading
from tdvae_stories.models.critic.cues import echoes
from tdvae_stories.models.critic.head import KINDS, Critic, Predictions, Verdict, fault_odds
from tdvae_stories.models.stack import Stack
from tdvae_stories.report.progress import Meter
from tdvae_stories.scoring.cache import CachedModel
from tdvae_stories.scoring.critic_inputs import planner_features, sentence_tokens, windows_for
from tdvae_stories.scoring.evidence import Evidence, weigh_evidence
from tdvae_stories.scoring.reasons import Reasons
from tdvae_stories.text import Story

READING_COST = 3
"""How many times as long reading a sentence in context takes as encoding it."""
_BEING_NEW = ("tense", "viewpoint", "intruder", "order", "incoherent")  # what a new scene may rightly look like
_EXCUSED = 12.0  # off a kind's logit
_BLAND = 8.0  # people's stories stay under this; a cautious sampler's are twice as far below the model's entropy
_BLANDNESS_TOKENS = 512  # more evidence than this counts no more, or a long book would seem bland


@dataclass
class Analysis:
    """What a model makes of a story. Each part is computed when it is first read, which must be under `inference`."""

    cached: CachedModel
    story: Story
    hides_planner: bool = False
    """Whether to keep the planner's evidence from the critic, to measure its worth."""
    meter: Meter = field(default_factory=lambda: Meter(None, 0))

    @property
    def model(self) -> Stack:
        return self.cached.model

    @cached_property
    def vectors(self) -> Tensor:
        return self.cached.embed(self.story.sentences, self.meter.add)

    @cached_property
    def evidence(self) -> Evidence:
        return weigh_evidence(self.model.planner, self.vectors)

    @cached_property
    def planner_misfit(self) -> Tensor:
        return self.evidence.misfit(self.model.config.scoring)

    @property
    def critic(self) -> Critic:
        if self.model.critic is None:
            raise ValueError("this model has no critic")
        return self.model.critic

    @cached_property
    def tokens(self) -> list[Tokens]:
        return sentence_tokens(self.model.backbone, self.story.sentences)

    @cached_property
    def reasons(self) -> Reasons:
        return Reasons(self.story.sentences, self.model.backbone.tokenizer)

    @cached_property
    def lengths(self) -> Tensor:
        return torch.tensor(list(map(len, self.tokens)), device=self.model.device)

    @cached_property
    def reading(self) -> Reading:
        parts = []
        share = READING_COST * len(self.tokens) / sum(map(len, self.tokens))
        for window in windows_for(self.critic, self.model.backbone, self.story.sentences, self.tokens):
            parts.append(self.cached.read(self.critic, window))
            self.meter.add(share * len(parts[-1].tokens))
        return Reading.joined(parts)

    @cached_property
    def losses(self) -> Tensor:
        """The language model's mean loss on each sentence."""
        return -pool_rows(self.reading.log_probs[:, None], self.lengths, "mean")[:, 0]

    @cached_property
    def verdict(self) -> Verdict:
        return self.critic(
            self.reading, self.lengths, *planner_features(self.evidence, self.vectors, self.hides_planner)
        )

    @cached_property
    def fault_logits(self) -> Tensor:
        """The critic's logits [S, 1 + kinds], lowered for headings, and for faults that a new scene would mimic."""
        logits = self.verdict.sentences.clone()
        logits[self.story.headings, 1:] -= _EXCUSED
        for kind in _BEING_NEW:
            logits[self.story.scene_starts, 1 + KINDS.index(kind)] -= _EXCUSED
        return logits

    @cached_property
    def critic_misfit(self) -> Tensor:
        """Each sentence's misfit as people would rank it. They also mind what is merely surprising."""
        logits = self.fault_logits
        odds = dict(zip(KINDS, (logits[:, 1:] - logits[:, :1]).T, strict=True))
        planner = torch.zeros_like(self.losses) if self.hides_planner else self.planner_misfit
        features = {
            "faults": fault_odds(logits),
            "incoherence": odds["incoherent"],
            "planner": planner,
            "disorder": softplus(odds["order"]),
            "planner_excess": (planner - 2).relu(),
            "surprise": self.losses,
            "long_surprise": self.losses * self.lengths.sqrt(),
        }
        weights = vars(self.model.config.scoring.critic_misfit)
        return torch.stack([weights[name] * values for name, values in features.items()]).sum(0)

    @cached_property
    def story_features(self) -> Tensor:
        """One number for each of `STORY_FEATURES`, which `coherence` is a weighted sum of."""
        tokens = self.reading.tokens.tolist()
        loss, entropy = (4 * values.mean().item() for values in Predictions.of(self.reading)[:2])
        features = {
            "faults": softplus(fault_odds(self.verdict.sentences)).mean().item(),
            "doubts": fault_odds(self.verdict.so_far).mean().item(),
            "planner": -self.evidence.coherence(),
            "loss": loss,
            "blandness": max(0.0, (entropy - loss) * min(len(tokens), _BLANDNESS_TOKENS) ** 0.5 / _BLAND - 1),
            "repeats": echoes(tokens)[:, 1].mean().item(),
        }
        return torch.tensor(list(features.values()))
