"""How well each sentence of a story fits its place."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from tdvae_stories.models.planner import Planner
from tdvae_stories.report.page import score_fragment, whole_page

RULES_VERSION = 2
"""Raise it when a score's definition changes, so that benchmarks do not reuse stored answers."""

_REACH = 37  # sentences on each side, for a window of 75
_CHUNK = 256
# Chosen on Reddit stories whose prompts were held out of training.
_INCOMING_WEIGHT = 0.5
_DEAD_END_WEIGHT = 0.5
_BRIDGE_WEIGHT = 0.8
_REGRET_WEIGHT = 0.5


@dataclass(frozen=True)
class Report:
    sentences: list[str]
    misfit: list[float]
    """One a sentence; higher fits worse."""
    coherence: float
    """Higher is more coherent. It is a mean over the sentences, so length alone does not move it."""
    paragraph_starts: list[int] = field(default_factory=list, compare=False, repr=False)

    def to_html(self) -> str:
        """One self-contained page."""
        return whole_page("How the sentences fit", self._repr_html_())

    def _repr_html_(self) -> str:
        return score_fragment(self.sentences, self.misfit, self.paragraph_starts)


def fit_report(planner: Planner, sentences: list[str], vectors: Tensor) -> Report:
    """Our score: see docs/how-it-works.md. It is linear, because a sentence meets only those in its window."""
    place, other = _window(len(vectors), vectors.device)
    in_story = (other >= 0) & (other < len(vectors))
    logits, is_pair = _window_logits(planner, vectors), in_story & (other != place)
    # The mean takes in one average sentence, at 0, without which all stories of two would score alike.
    total = logits.masked_fill(~is_pair, -torch.inf).logsumexp(-1, keepdim=True).logaddexp(logits.new_zeros(1))
    baseline = total - (is_pair.sum(-1, keepdim=True) + 1).log()
    evidence = (logits - baseline) * is_pair

    def incoming(slot: Tensor, sentence: Tensor) -> Tensor:
        return torch.stack([_at(table, slot - d, sentence) / d**2 for d, table in enumerate(evidence, 1)]).sum(0)

    def outgoing(slot: Tensor, sentence: Tensor) -> Tensor:
        return torch.stack([_at(table, sentence, slot + d) / d**2 for d, table in enumerate(evidence, 1)]).sum(0)

    def fit(slot: Tensor, sentence: Tensor) -> Tensor:
        return incoming(slot, sentence) + outgoing(slot, sentence)

    gain = fit(place, other) + fit(other, place) - fit(place, place) - fit(other, other)
    regret = gain.masked_fill(~in_story, -torch.inf).logsumexp(1, keepdim=True)
    # The story runs on across an intruder, and not across a change of scene. A planner without jumps skips it.
    bridge = _at(evidence[:2][-1], place - 1, place + 1)
    misfit = (
        _REGRET_WEIGHT * regret
        + _BRIDGE_WEIGHT * bridge
        - _DEAD_END_WEIGHT * baseline[0]
        - _INCOMING_WEIGHT * incoming(place, place)
        - outgoing(place, place)
    )
    return Report(sentences, misfit[:, 0].tolist(), outgoing(place, place).mean().item())


def _window_logits(planner: Planner, vectors: Tensor) -> Tensor:
    """[J, S, window]: the logit that each sentence in a belief's window comes J after it."""
    _, other = _window(len(vectors), vectors.device)
    beliefs, chunks = planner.observe(vectors[None])[0][0], []
    for start in range(0, len(vectors), _CHUNK):
        first, rows = max(0, start - _REACH), slice(start, start + _CHUNK)
        logits = planner.match(planner.predict(beliefs[rows]).transpose(0, 1), vectors[first : rows.stop + _REACH])
        columns = (other[rows] - first).clamp(0, logits.shape[-1] - 1)
        chunks.append(logits.float().gather(2, columns.expand(len(logits), -1, -1)))
    return torch.cat(chunks, 1)


def _window(count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each place [S, 1], and the places [S, window] around it. Some lie outside the story."""
    place = torch.arange(count, device=device)[:, None]
    return place, place + torch.arange(-_REACH, _REACH + 1, device=device)


def _at(table: Tensor, belief: Tensor, sentence: Tensor) -> Tensor:
    """Look up pairs of places in [..., S, window]. Outside the story or the window there is no evidence."""
    count, column = table.shape[-2], sentence - belief + _REACH
    inside = (belief >= 0) & (belief < count) & (column >= 0) & (column <= 2 * _REACH)
    return table[..., belief.clamp(0, count - 1), column.clamp(0, 2 * _REACH)] * inside


def cosine_report(planner: Planner, sentences: list[str], vectors: Tensor) -> Report:
    """The paper's score: each sentence's cosine distance from what was predicted just before it."""
    expected = planner.predict(planner.observe(vectors[None])[0][0])[:-1, 0]
    distances = 1 - torch.cosine_similarity(expected, vectors[1:], dim=-1)
    mean = distances.mean().item() if len(distances) else 0.0
    return Report(sentences, [mean, *distances.tolist()], -mean)  # nothing predicts the first
