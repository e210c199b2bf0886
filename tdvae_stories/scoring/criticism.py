"""Put a story before the critic: gather its inputs, and sum its verdict up as coherence."""

from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad, softplus

from tdvae_stories.models.backbone import Backbone, clip
from tdvae_stories.models.causal_lm import tokenise
from tdvae_stories.models.critic.head import Critic, fault_odds
from tdvae_stories.models.ragged import Tokens
from tdvae_stories.models.reading import Reading, read_in_windows
from tdvae_stories.report.progress import track
from tdvae_stories.scoring.evidence import Evidence
from tdvae_stories.text.words import ngrams

_LONGEST_SENTENCE = 160  # tokens
_NEIGHBOURS = 24  # sentences, on each side
_HIGH_LOSS = 3.5  # nats a token; people's stories are about this hard to predict


def sentence_tokens(backbone: Backbone, sentences: Sequence[str]) -> list[Tokens]:
    return [clip(tokens, _LONGEST_SENTENCE) for tokens in tokenise(backbone.tokenizer, sentences)]


def read_story(backbone: Backbone, critic: Critic, sentences: list[Tokens], progress: bool = False) -> Reading:
    windows = read_in_windows(backbone, list(chain.from_iterable(sentences)), critic)
    return Reading.joined([critic.narrow(window) for window in track(windows, "Reading passages", progress)])


def planner_inputs(evidence: Evidence, vectors: Tensor) -> tuple[Tensor, Tensor]:
    """The critic's `earlier` and `later`: the terms of the planner's misfit, unweighted, and a few cosines."""
    single = torch.stack([evidence.regret, evidence.bridge, evidence.baseline], 1)
    vectors = normalize(vectors.float(), dim=-1)
    earlier = torch.cat([evidence.logits / 4, _similarities(vectors)], 1)
    later = torch.cat(
        [evidence.incoming / 2, evidence.outgoing / 2, single / 4, _similarities(vectors.flip(0)).flip(0)], 1
    )
    return earlier, later


def story_features(logits: Tensor, reading: Reading, evidence: Evidence) -> Tensor:
    """One number for each of `STORY_FEATURES`."""
    faults, loss = softplus(fault_odds(logits)), -reading.log_probs.mean().item()
    runs = ngrams(reading.tokens.tolist(), 4)
    features = {
        "faults": faults.mean().item(),
        "worst faults": faults.square().mean().sqrt().item(),
        "planner": -evidence.coherence(),
        "loss": loss,
        "high loss": max(0.0, loss - _HIGH_LOSS),
        "repeats": 1 - len(set(runs)) / len(runs) if runs else 0.0,
    }
    return logits.new_tensor(list(features.values()))


def _similarities(vectors: Tensor) -> Tensor:
    """[S, SIMILARITIES]: the cosine with the sentence before, the nearest four, all near ones, and the likest."""
    shifted = pad(vectors, (0, 0, _NEIGHBOURS, 0))
    cosines = torch.stack(
        [(vectors * shifted[-back - len(vectors) : -back]).sum(1) for back in range(1, _NEIGHBOURS + 1)], 1
    )
    counts = torch.arange(len(vectors), device=vectors.device)
    near, far = (cosines[:, :reach].sum(1) / counts.clamp(1, reach) for reach in (4, _NEIGHBOURS))
    return 3 * torch.stack([cosines[:, 0], near, far, cosines.amax(1)], 1)
