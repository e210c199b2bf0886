"""Does a planner plan? Its forecasts and its aimed plans, beside linear controls."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean

import torch
from torch import Tensor
from torch.nn.functional import normalize

from tdvae_stories.evaluation.metrics import choice_hit
from tdvae_stories.evaluation.results import Results
from tdvae_stories.evaluation.ridge import GAP, STEPS, Ridge, Scaled, cross_fitted
from tdvae_stories.lm.precision import inference
from tdvae_stories.models.planners.base import Planner
from tdvae_stories.report.progress import track

GIVEN = 12
SAMPLES = 16
_CHOICES = 10
_LEAST_CONTEXT = 5
_CHANCE = "Sentences of other stories"


def run_planning(
    stories: Sequence[Tensor],
    planners: Mapping[str, Planner],
    training_stories: Sequence[Tensor] = (),
    seed: int = 0,
    results: Results | None = None,
) -> Results:
    """Measure planners on the vectors [S, E] of some stories. Differences are against the first.

    The controls are fitted on `training_stories`, or else for each fifth of `stories` on the other four.
    """
    if len(stories) < 2 or min(map(len, stories)) < GIVEN + STEPS:
        raise ValueError(f"give at least two stories of {GIVEN + STEPS} sentences or more")
    results = results or Results(next(iter(planners)))
    ridges = cross_fitted(Ridge, stories, training_stories)
    # A planner that cannot sample gets the ridge's help: a fitted scale, and resampled residuals.
    scaled = {
        name: cross_fitted(lambda some, planner=planner: Scaled(planner, some), stories, training_stories)  # type: ignore[misc]
        for name, planner in planners.items()
        if not planner.can_sample
    }
    energies: dict[str, list[Tensor]] = {}
    for index, story in enumerate(track(stories, "Planning")):
        generator = torch.Generator().manual_seed(seed + index)
        others = random.Random(seed + index).choices([*stories[:index], *stories[index + 1 :]], k=SAMPLES)
        forecasters: dict[str, Callable[[Tensor], Tensor]] = {
            name: _forecaster(planner, scaled[name][index] if name in scaled else None, generator)
            for name, planner in planners.items()
        }
        forecasters["Ridge regression"] = lambda so_far: ridges[index].forecast(so_far, SAMPLES, generator)  # noqa: B023
        forecasters[_CHANCE] = lambda _: _sentences_of(others, generator)  # noqa: B023
        starts = range(0, len(story) - GIVEN - STEPS + 1, GIVEN + STEPS)
        truths = torch.stack([story[start + GIVEN :][:STEPS] for start in starts])
        results.add("The real story", index, {"futures/Likeness of neighbours": _likeness(truths)})
        for name, forecast in forecasters.items():
            futures = torch.stack([forecast(story[start : start + GIVEN]) for start in starts]).float()
            energies.setdefault(name, []).append(energy_score(futures, truths).mean(0))
            shuffled = torch.stack([futures[:, :, step].roll(step, 1) for step in range(STEPS)], 2)
            likeness = {"Likeness of neighbours": _likeness(futures), "With steps shuffled": _likeness(shuffled)}
            results.add(name, index, {f"futures/{measure}": value for measure, value in likeness.items()})
        for name, value in _between(story, planners, ridges[index]):
            results.add(name, index, {"between/Between of 10": value})
    # Each story's gain is divided by the same mean, so that the mean of these values is the skill.
    chance = torch.stack(energies.pop(_CHANCE))
    for name, rows in energies.items():
        for index, skills in enumerate(((chance - torch.stack(rows)) / chance.mean(0)).tolist()):
            steps = {f"skill/{step} ahead": skill for step, skill in enumerate(skills, 1)}
            results.add(name, index, {"skill/Mean": fmean(skills), **steps})
    return results


def energy_score(futures: Tensor, truths: Tensor) -> Tensor:
    """Score sampled `futures` [..., N, S, E] against `truths` [..., S, E] as Gneiting and Raftery 2007 do."""
    samples = futures.transpose(-3, -2)
    count = samples.shape[-2]
    apart = torch.cdist(samples, samples, compute_mode="donot_use_mm_for_euclid_dist").sum((-2, -1)) / (
        count * (count - 1)
    )
    return (samples - truths[..., None, :]).norm(dim=-1).mean(-1) - apart / 2


def _forecaster(planner: Planner, scaled: Scaled | None, generator: torch.Generator) -> Callable[[Tensor], Tensor]:
    def forecast(so_far: Tensor) -> Tensor:
        if scaled:
            return scaled.forecast(so_far, SAMPLES, generator)
        with inference(planner):
            beliefs, state = planner.observe(so_far[None])
            return planner.forecast(beliefs[:, -1], state, STEPS, SAMPLES, generator)

    return forecast


def _sentences_of(stories: Sequence[Tensor], generator: torch.Generator) -> Tensor:
    """Draw futures [N, S, E] in which each step is from another story."""
    drawn = torch.stack([story[torch.randint(len(story), (STEPS,), generator=generator)] for story in stories])
    return torch.stack([drawn[:, step].roll(step, 0) for step in range(STEPS)], 1)


def _likeness(futures: Tensor) -> float:
    return torch.cosine_similarity(futures[..., 1:, :], futures[..., :-1, :], dim=-1).mean().item()


def _between(story: Tensor, planners: Mapping[str, Planner], ridge: Ridge) -> Iterable[tuple[str, float]]:
    """Hide three sentences and give the next. Each is then picked from the nine that follow the given one."""
    hits: dict[str, list[float]] = {}
    for at in range(_LEAST_CONTEXT, len(story) - GAP - _CHOICES + 1):
        so_far = story[:at]
        target = story[at + GAP]
        choices = story[at : at + GAP + _CHOICES]
        scores = {}
        for name, planner in planners.items():
            with inference(planner):
                beliefs, state = planner.observe(so_far[None])
                if planner.can_aim:
                    scores[name] = planner.match(planner.aim(beliefs[:, -1], state, target, GAP)[0], choices)
                scores[f"Forward plan: {name}"] = planner.match(planner.plan(beliefs[:, -1], state, GAP)[0], choices)
        line = torch.stack([so_far[-1].lerp(target, step / (GAP + 1)) for step in range(1, GAP + 1)])
        for name, path in (("Straight line", line), ("Ridge regression", ridge.between(so_far, target))):
            scores[name] = normalize(path, dim=-1) @ normalize(choices, dim=-1).T
        for name, table in scores.items():
            rows = enumerate(table.tolist())
            hits.setdefault(name, []).extend(choice_hit([row[place], *row[GAP + 1 :]], 0) for place, row in rows)
    return [(name, fmean(values)) for name, values in hits.items()] + [("Chance", 1 / _CHOICES)] * bool(hits)
