"""How well each sentence of a story fits its place."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from tdvae_stories.models.planner import Planner
from tdvae_stories.report.page import score_fragment, whole_page

RULES_VERSION = 1
"""Raise it when a score's definition changes, so that benchmarks do not reuse stored answers."""

_REACH = 37  # sentences on each side, for a window of 75
_CHUNK = 256
# Chosen on Reddit stories whose prompts were held out of training.
_JUMP_DECAY = 0.5
_BLANDNESS_WEIGHT = 0.5
_REGRET_WEIGHT = 1.0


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
    """Our score. Time and memory are linear, because a sentence is compared only with those in its window.

    A sentence fits badly when its links are weak, to those before it and to those after it, and when changing places
    with another sentence would make them stronger.
    """
    evidence = _evidence(planner, vectors)
    place, other = _window(len(vectors), vectors.device)

    def fit(slot: Tensor, sentence: Tensor) -> Tensor:
        """The links that `sentence` would have in `slot`, with what comes before and with what comes after."""
        links = (
            _JUMP_DECAY ** (jump - 1) * (_at(table, slot - jump, sentence) + _at(table, sentence, slot + jump))
            for jump, table in enumerate(evidence, 1)
        )
        return torch.stack(list(links)).sum(0)

    own = fit(place, place)
    gain = fit(place, other) + fit(other, place) - own - fit(other, other)
    # Staying where it is counts as one of the moves, and gains nothing.
    regret = gain.masked_fill((other < 0) | (other >= len(vectors)), -torch.inf).logsumexp(1)
    return Report(sentences, (_REGRET_WEIGHT * regret - own[:, 0]).tolist(), own.mean().item())


def _evidence(planner: Planner, vectors: Tensor) -> Tensor:
    """[J, S, window]: the log-odds over chance that each sentence in a belief's window comes J after it."""
    count = len(vectors)
    place, other = _window(count, vectors.device)
    beliefs, chunks = planner.observe(vectors[None])[0][0], []
    for start in range(0, count, _CHUNK):
        first, rows = max(0, start - _REACH), slice(start, start + _CHUNK)
        logits = planner.match(planner.predict(beliefs[rows]).transpose(0, 1), vectors[first : rows.stop + _REACH])
        columns = (other[rows] - first).clamp(0, logits.shape[-1] - 1)
        chunks.append(logits.float().gather(2, columns.expand(len(logits), -1, -1)))
    logits, is_pair = torch.cat(chunks, 1), (other >= 0) & (other < count) & (other != place)

    def log_mean(values: Tensor) -> Tensor:
        """Over a window and one average sentence, at 0, without which all stories of two would score alike."""
        total = values.masked_fill(~is_pair, -torch.inf).logsumexp(-1, keepdim=True).logaddexp(values.new_zeros(1))
        return total - (is_pair.sum(-1, keepdim=True) + 1).log()

    evidence = (logits - log_mean(logits)) * is_pair
    # A bland sentence follows anything. Part of that is taken off; all of it would excuse one that follows nothing.
    blandness = log_mean(_at(evidence, other, place))[..., 0]
    return (evidence - _BLANDNESS_WEIGHT * blandness[:, other.clamp(0, count - 1)]) * is_pair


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
