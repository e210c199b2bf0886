"""What the critic is given: a story's tokens, and the planner's evidence and vectors as features."""

from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from tdvae_stories.lm.backbone import Backbone
from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.lm.reading import Window, anchored_windows, fixed_windows
from tdvae_stories.lm.tokens import clip, tokenise
from tdvae_stories.models.critic.head import Critic
from tdvae_stories.scoring.evidence import Evidence

_LONGEST_SENTENCE = 160  # tokens
_NEIGHBOURS = 24  # sentences, on each side


def sentence_tokens(backbone: Backbone, sentences: Sequence[str]) -> list[Tokens]:
    return [clip(tokens, _LONGEST_SENTENCE) for tokens in tokenise(backbone.tokenizer, sentences)]


def windows_for(critic: Critic, backbone: Backbone, sentences: Sequence[str], tokens: Sequence[Tokens]) -> list[Window]:
    """Cut a story into windows by the rule that the critic was trained with."""
    if critic.config.windows == "anchored":
        return anchored_windows(backbone, sentences, tokens)
    return fixed_windows(backbone, list(chain.from_iterable(tokens)))


def planner_features(evidence: Evidence, vectors: Tensor, is_hidden: bool = False) -> tuple[Tensor, Tensor]:
    """Return the critic's `earlier` and `later`: the terms of the planner's misfit, unweighted, and a few cosines.

    Hidden, they are zeros, as they are for some of the critic's training stories.
    """
    single = torch.stack([evidence.regret, evidence.bridge, evidence.baseline], 1)
    vectors = normalize(vectors.float(), dim=-1)
    earlier = torch.cat([evidence.logits / 4, _similarities(vectors)], 1)
    later = torch.cat(
        [evidence.incoming / 2, evidence.outgoing / 2, single / 4, _similarities(vectors.flip(0)).flip(0)], 1
    )
    return (earlier.zero_(), later.zero_()) if is_hidden else (earlier, later)


def _similarities(vectors: Tensor) -> Tensor:
    """Return each sentence's cosines [S, 4] with those before it.

    They are the cosine with the last one, the mean over the last four, and the mean and maximum over `_NEIGHBOURS`.
    """
    shifted = pad(vectors, (0, 0, _NEIGHBOURS, 0))
    cosines = torch.stack(
        [(vectors * shifted[-back - len(vectors) : -back]).sum(1) for back in range(1, _NEIGHBOURS + 1)], 1
    )
    counts = torch.arange(len(vectors), device=vectors.device)
    near, far = (cosines[:, :reach].sum(1) / counts.clamp(1, reach) for reach in (4, _NEIGHBOURS))
    return 3 * torch.stack([cosines[:, 0], near, far, cosines.amax(1)], 1)
