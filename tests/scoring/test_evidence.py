import math

import pytest
import torch
from own_planner import LastSentence

from tdvae_stories.models.config import ScoringConfig
from tdvae_stories.models.planners.base import PlannerConfig
from tdvae_stories.models.planners.tdvae import TDVAE
from tdvae_stories.scoring import evidence as scoring


def by_loops(planner, vectors, reach):
    """The score as docs/how-it-works.md defines it."""
    count = len(vectors)
    logits = planner.match(planner.predict(planner.observe(vectors[None])[0][0]), vectors).tolist()
    near = [[j for j in range(count) if 0 < abs(i - j) <= reach] for i in range(count)]

    jumps = range(1, planner.max_jump + 1)

    def baseline(d, t):
        return math.log((1 + sum(math.exp(logits[t][d - 1][j]) for j in near[t])) / (1 + len(near[t])))

    evidence = {(d, t, j): logits[t][d - 1][j] - baseline(d, t) for d in jumps for t in range(count) for j in near[t]}

    def incoming(i, j):
        return sum(evidence.get((d, i - d, j), 0) / d**2 for d in jumps)

    def outgoing(i, j):
        return sum(evidence.get((d, j, i + d), 0) / d**2 for d in jumps)

    def fit(i, j):
        return incoming(i, j) + outgoing(i, j)

    def misfit(i):
        regret = math.log(1 + sum(math.exp(fit(i, j) + fit(j, i) - fit(i, i) - fit(j, j)) for j in near[i]))
        bridge = evidence.get((2, i - 1, i + 1), 0)
        return 0.5 * regret + 0.8 * bridge - 0.5 * baseline(1, i) - 0.5 * incoming(i, i) - outgoing(i, i)

    return [misfit(i) for i in range(count)], sum(outgoing(i, i) for i in range(count)) / count


@pytest.mark.parametrize("count", [1, 2, 5, 23])
@torch.no_grad()
def test_the_banded_score_against_loops(count, monkeypatch):
    monkeypatch.setattr(scoring, "_REACH", 6)
    monkeypatch.setattr(scoring, "_CHUNK", 8)
    planner, vectors = TDVAE(PlannerConfig(width=8, latent_width=4, shortcuts=True), 6), 3 * torch.randn(count, 6)
    evidence, (misfit, coherence) = scoring.weigh_evidence(planner, vectors), by_loops(planner, vectors, 6)
    assert [*evidence.misfit(ScoringConfig()).tolist(), evidence.coherence()] == pytest.approx(
        [*misfit, coherence], abs=1e-4
    )


@torch.no_grad()
def test_a_planner_that_knows_the_story_finds_what_was_moved():
    planner, story = LastSentence(PlannerConfig(), 12), 4 * torch.eye(12)
    planner.map.weight.copy_(torch.eye(12).roll(1, 0))
    planner.map.bias.zero_()
    swapped = story[[0, 1, 2, 8, 4, 5, 6, 7, 3, 9, 10, 11]]
    evidence = scoring.weigh_evidence(planner, swapped)
    assert evidence.coherence() < scoring.weigh_evidence(planner, story).coherence()
    assert set(evidence.misfit(ScoringConfig()).topk(2).indices.tolist()) == {3, 8}
    assert scoring.cosine_distances(planner, swapped).nonzero().flatten().tolist() == [2, 3, 7, 8]
