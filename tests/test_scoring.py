import math

import pytest
import torch
from own_planner import LastSentence

from tdvae_stories import scoring
from tdvae_stories.models.planner import PlannerConfig
from tdvae_stories.models.tdvae import TDVAE


def by_loops(planner, vectors, reach):
    """The score as docs/how-it-works.md defines it."""
    count = len(vectors)
    logits = planner.match(planner.predict(planner.observe(vectors[None])[0][0]), vectors).tolist()
    near = [[j for j in range(count) if 0 < abs(i - j) <= reach] for i in range(count)]

    def log_mean(values):
        return math.log((1 + sum(map(math.exp, values))) / (1 + len(values)))

    evidence = {}
    for d in range(planner.max_jump):
        plain = {
            (t, j): logits[t][d][j] - log_mean([logits[t][d][k] for k in near[t]])
            for t in range(count)
            for j in near[t]
        }
        for (t, j), value in plain.items():
            evidence[d + 1, t, j] = value - scoring._BLANDNESS_WEIGHT * log_mean([plain[u, j] for u in near[j]])

    def fit(i, j):
        links = [
            evidence.get((d, i - d, j), 0) + evidence.get((d, j, i + d), 0) for d in range(1, planner.max_jump + 1)
        ]
        return sum(link * scoring._JUMP_DECAY**index for index, link in enumerate(links))

    regrets = [
        math.log(1 + sum(math.exp(fit(i, j) + fit(j, i) - fit(i, i) - fit(j, j)) for j in near[i]))
        for i in range(count)
    ]
    own = [fit(i, i) for i in range(count)]
    return [scoring._REGRET_WEIGHT * regret - value for regret, value in zip(regrets, own, strict=True)], sum(
        own
    ) / count


@pytest.mark.parametrize("count", [1, 2, 5, 23])
@torch.no_grad()
def test_the_banded_score_against_loops(count, monkeypatch):
    monkeypatch.setattr(scoring, "_REACH", 6)
    monkeypatch.setattr(scoring, "_CHUNK", 8)
    planner, vectors = TDVAE(PlannerConfig(width=8, latent_width=4, shortcuts=True), 6), 3 * torch.randn(count, 6)
    report, (misfit, coherence) = scoring.fit_report(planner, [""] * count, vectors), by_loops(planner, vectors, 6)
    assert [*report.misfit, report.coherence] == pytest.approx([*misfit, coherence], abs=1e-4)


@pytest.mark.parametrize("report", [scoring.fit_report, scoring.cosine_report])
@torch.no_grad()
def test_a_planner_that_knows_the_story_finds_what_was_moved(report):
    planner, story = LastSentence(PlannerConfig(), 12), 4 * torch.eye(12)
    planner.map.weight.copy_(torch.eye(12).roll(1, 0))
    planner.map.bias.zero_()
    swapped = report(planner, [""] * 12, story[[0, 1, 2, 8, 4, 5, 6, 7, 3, 9, 10, 11]])
    assert swapped.coherence < report(planner, [""] * 12, story).coherence
    assert swapped.misfit[3] == pytest.approx(swapped.misfit[8], abs=0.1) and swapped.misfit[3] > swapped.misfit[6]
    assert max(swapped.misfit) == max(swapped.misfit[3], swapped.misfit[8])
