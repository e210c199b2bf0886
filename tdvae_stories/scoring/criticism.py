"""Put a story before the critic: gather its inputs, and sum its verdict up as coherence."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad, softplus

from tdvae_stories.models.backbone import Backbone, clip
from tdvae_stories.models.causal_lm import tokenise
from tdvae_stories.models.critic.cues import echoes
from tdvae_stories.models.critic.head import KINDS, Critic, Verdict, fault_odds
from tdvae_stories.models.ragged import Tokens
from tdvae_stories.models.reading import Reading, read_in_windows
from tdvae_stories.scoring.evidence import Evidence

_LONGEST_SENTENCE = 160  # tokens
_NEIGHBOURS = 24  # sentences, on each side
_BLAND = 8.0  # people's stories stay under this; a cautious sampler's are twice as far below GPT-2's entropy
_BLANDNESS_TOKENS = 512  # more evidence than this counts no more, or a long book would seem bland


@dataclass(frozen=True)
class Criticism:
    """The critic's verdict on a story, with what it was given."""

    tokens: list[Tokens]
    verdict: Verdict
    reading: Reading
    evidence: Evidence

    def misfit(self, logits: Tensor, planners: Tensor) -> Tensor:
        """[S], from the sentences' `logits` and the planner's misfit. People also mind what is merely surprising."""
        losses = (-self.reading.log_probs).split(list(map(len, self.tokens)))
        surprise = torch.stack([loss.mean() * (1.5 + 0.4 * len(loss) ** 0.5) for loss in losses])
        incoherence, disorder = (logits[:, 1 + KINDS.index(kind)] - logits[:, 0] for kind in ("incoherent", "order"))
        misplaced = 4 * softplus(disorder) + 2 * (planners - 2).relu()  # weak signs of that mean little
        # The weights were chosen on held-out swaps and mutations, and on the development set's flags.
        return (fault_odds(logits) + incoherence + 1.5 * planners + misplaced + surprise) / 4

    def story_features(self) -> Tensor:
        """One number for each of `STORY_FEATURES`."""
        tokens, (loss, entropy) = self.reading.tokens.tolist(), (4 * self.reading.predictions[:, :2].mean(0)).tolist()
        features = {
            "faults": softplus(fault_odds(self.verdict.sentences)).mean().item(),
            "doubts": fault_odds(self.verdict.so_far).mean().item(),
            "planner": -self.evidence.coherence(),
            "loss": loss,
            "blandness": max(0.0, (entropy - loss) * min(len(tokens), _BLANDNESS_TOKENS) ** 0.5 / _BLAND - 1),
            "repeats": echoes(tokens)[:, 1].mean().item(),
        }
        return torch.tensor(list(features.values()))


def sentence_tokens(backbone: Backbone, sentences: Sequence[str]) -> list[Tokens]:
    return [clip(tokens, _LONGEST_SENTENCE) for tokens in tokenise(backbone.tokenizer, sentences)]


def read_story(backbone: Backbone, critic: Critic, sentences: list[Tokens], progress: bool = False) -> Reading:
    windows = read_in_windows(backbone, list(chain.from_iterable(sentences)), critic, progress)
    return Reading.joined([critic.narrow(window) for window in windows])


def planner_inputs(evidence: Evidence, vectors: Tensor) -> tuple[Tensor, Tensor]:
    """The critic's `earlier` and `later`: the terms of the planner's misfit, unweighted, and a few cosines."""
    single = torch.stack([evidence.regret, evidence.bridge, evidence.baseline], 1)
    vectors = normalize(vectors.float(), dim=-1)
    earlier = torch.cat([evidence.logits / 4, _similarities(vectors)], 1)
    later = torch.cat(
        [evidence.incoming / 2, evidence.outgoing / 2, single / 4, _similarities(vectors.flip(0)).flip(0)], 1
    )
    return earlier, later


def _similarities(vectors: Tensor) -> Tensor:
    """[S, SIMILARITIES]: the cosine with the sentence before, the nearest four, all near ones, and the likest."""
    shifted = pad(vectors, (0, 0, _NEIGHBOURS, 0))
    cosines = torch.stack(
        [(vectors * shifted[-back - len(vectors) : -back]).sum(1) for back in range(1, _NEIGHBOURS + 1)], 1
    )
    counts = torch.arange(len(vectors), device=vectors.device)
    near, far = (cosines[:, :reach].sum(1) / counts.clamp(1, reach) for reach in (4, _NEIGHBOURS))
    return 3 * torch.stack([cosines[:, 0], near, far, cosines.amax(1)], 1)
