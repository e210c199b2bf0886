"""What the planner makes of each sentence's place in a story. docs/how-it-works.md defines the terms."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tdvae_stories.models.config import ScoringConfig
from tdvae_stories.models.planners.base import Planner

_REACH = 37  # sentences on each side, for a window of 75
_CHUNK = 256


@dataclass(frozen=True)
class Evidence:
    """The planner's log-odds over chance, with one row a sentence."""

    incoming: Tensor
    """The evidence [S, J] that a sentence follows the one 1, 2... before it."""
    outgoing: Tensor
    """The evidence [S, J] that the sentence 1, 2... after it follows it."""
    regret: Tensor
    """The gain [S] from exchanging a sentence with another."""
    bridge: Tensor
    """The evidence [S] that the story runs on across a sentence."""
    baseline: Tensor
    """The chance level [S], which is low where nothing nearby follows a sentence: a dead end."""
    logits: Tensor
    """The logits [S, J] of `incoming` before chance is subtracted, which do not depend on later sentences."""

    def misfit(self, weights: ScoringConfig) -> Tensor:
        return (
            weights.regret_weight * self.regret
            + weights.bridge_weight * self.bridge
            - weights.dead_end_weight * self.baseline
            - weights.incoming_weight * _over_jumps(self.incoming)
            - _over_jumps(self.outgoing)
        )

    def coherence(self) -> float:
        return _over_jumps(self.outgoing).mean().item()


def weigh_evidence(planner: Planner, vectors: Tensor) -> Evidence:
    """Compute the evidence for a story's `vectors` [S, E]. Each meets only those in its window, so time is linear."""
    place, other = _window(len(vectors), vectors.device)
    in_story = (other >= 0) & (other < len(vectors))
    logits = _window_logits(planner, vectors)
    is_pair = in_story & (other != place)
    # The mean takes in one average sentence, at 0, without which all stories of two would score alike.
    total = logits.masked_fill(~is_pair, -torch.inf).logsumexp(-1, keepdim=True).logaddexp(logits.new_zeros(1))
    baseline = total - (is_pair.sum(-1, keepdim=True) + 1).log()  # [J, S, 1]
    tables = (logits - baseline) * is_pair  # [J, S, window]

    def incoming(slot: Tensor, sentence: Tensor) -> Tensor:
        return torch.stack([_at(table, slot - jump, sentence) for jump, table in enumerate(tables, 1)], -1)

    def outgoing(slot: Tensor, sentence: Tensor) -> Tensor:
        return torch.stack([_at(table, sentence, slot + jump) for jump, table in enumerate(tables, 1)], -1)

    def fit(slot: Tensor, sentence: Tensor) -> Tensor:
        return _over_jumps(incoming(slot, sentence) + outgoing(slot, sentence))

    gain = fit(place, other) + fit(other, place) - fit(place, place) - fit(other, other)  # [S, window]
    return Evidence(
        incoming=incoming(place, place)[:, 0],
        outgoing=outgoing(place, place)[:, 0],
        regret=gain.masked_fill(~in_story, -torch.inf).logsumexp(1),
        bridge=_at(tables[:2][-1], place - 1, place + 1)[:, 0],  # a planner without jumps skips the sentence
        baseline=baseline[0, :, 0],
        logits=torch.cat([_at(table, place - jump, place) for jump, table in enumerate(logits, 1)], -1),
    )


def cosine_distances(planner: Planner, vectors: Tensor) -> Tensor:
    """Return the paper's score [S - 1]: each sentence's distance from what was predicted just before it."""
    expected = planner.predict(planner.observe(vectors[None])[0][0])[:-1, 0]
    return 1 - torch.cosine_similarity(expected.float(), vectors[1:].float(), dim=-1)


def _over_jumps(evidence: Tensor) -> Tensor:
    """Sum `evidence` [..., J] over the jumps, by 1 / jump², since a near neighbour says more than a far one."""
    return (evidence / torch.arange(1, evidence.shape[-1] + 1, device=evidence.device) ** 2).sum(-1)


def _window_logits(planner: Planner, vectors: Tensor) -> Tensor:
    """Return the logits [J, S, window] that each sentence in a belief's window comes 1, 2... sentences after it."""
    _, other = _window(len(vectors), vectors.device)
    beliefs = planner.observe(vectors[None])[0][0]
    chunks = []
    for start in range(0, len(vectors), _CHUNK):
        first = max(0, start - _REACH)
        rows = slice(start, start + _CHUNK)
        logits = planner.match(planner.predict(beliefs[rows]).transpose(0, 1), vectors[first : rows.stop + _REACH])
        columns = (other[rows] - first).clamp(0, logits.shape[-1] - 1)
        chunks.append(logits.float().gather(2, columns.expand(len(logits), -1, -1)))
    return torch.cat(chunks, 1)


def _window(count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return each position [S, 1], and the positions [S, window] around it. Some lie outside the story."""
    place = torch.arange(count, device=device)[:, None]
    return place, place + torch.arange(-_REACH, _REACH + 1, device=device)


def _at(table: Tensor, belief: Tensor, sentence: Tensor) -> Tensor:
    """Look up pairs of places in [..., S, window]. Outside the story or the window there is no evidence."""
    count = table.shape[-2]
    column = sentence - belief + _REACH
    inside = (belief >= 0) & (belief < count) & (column >= 0) & (column <= 2 * _REACH)
    return table[..., belief.clamp(0, count - 1), column.clamp(0, 2 * _REACH)] * inside
