"""The linear controls that a planner has to beat."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from more_itertools import chunked
from torch import Tensor

from tdvae_stories.lm.precision import inference
from tdvae_stories.models.planners.base import Planner
from tdvae_stories.models.planners.recurrent import running_means

STEPS = 5
GAP = 3
_DECAYS = [0.6, 0.95]
_PENALTIES = [10**power for power in (1, 2, 3, 3.5, 4, 4.5, 5)]
_STORIES_AT_ONCE = 100
_FOLDS = 5
Control = TypeVar("Control")


def cross_fitted(
    fit: Callable[[Sequence[Tensor]], Control], stories: Sequence[Tensor], training_stories: Sequence[Tensor]
) -> list[Control]:
    """Return a control for each story, which was not fitted on it."""
    if training_stories:
        return [fit([story for story in training_stories if len(story) > STEPS])] * len(stories)
    folds = [fit([story for at, story in enumerate(stories) if at % _FOLDS != fold]) for fold in range(_FOLDS)]
    return [folds[at % _FOLDS] for at in range(len(stories))]


class Ridge:
    """Ridge regressions from the last vector and two running means: to the next vectors, and to those of a gap."""

    def __init__(self, stories: Sequence[Tensor]) -> None:
        self._ahead, self._residuals = _fitted(stories, lambda story: (_features(story)[:-STEPS], _next(story, STEPS)))
        self._between, _ = _fitted(
            stories,
            lambda story: (torch.cat([_features(story)[: -GAP - 1], story[GAP + 1 :]], 1), _next(story, GAP)[:-1]),
        )

    def forecast(self, so_far: Tensor, samples: int, generator: torch.Generator) -> Tensor:
        """Sample futures [samples, STEPS, E], by adding residuals that it made on held-out stories."""
        drawn = self._residuals[torch.randint(len(self._residuals), (samples,), generator=generator)]
        return (_features(so_far)[-1] @ self._ahead + drawn).unflatten(-1, (STEPS, -1))

    def between(self, so_far: Tensor, target: Tensor) -> Tensor:
        return (torch.cat([_features(so_far)[-1], target]) @ self._between).view(GAP, -1)


class Scaled:
    """Forecasts with a planner that cannot sample: its plan, times a fitted scale for each step, plus residuals."""

    def __init__(self, planner: Planner, stories: Sequence[Tensor]) -> None:
        self._planner = planner
        cuts = [(story, at) for story in stories[: 3 * _STORIES_AT_ONCE] for at in range(1, len(story) - STEPS + 1, 10)]
        plans = torch.stack([self._plan(story[:at]) for story, at in cuts])
        truths = torch.stack([story[at : at + STEPS] for story, at in cuts])
        self._scales = ((plans * truths).sum((0, 2)) / plans.square().sum((0, 2)))[:, None]
        self._residuals = truths - self._scales * plans

    def forecast(self, so_far: Tensor, samples: int, generator: torch.Generator) -> Tensor:
        drawn = self._residuals[torch.randint(len(self._residuals), (samples,), generator=generator)]
        return self._scales * self._plan(so_far) + drawn

    def _plan(self, so_far: Tensor) -> Tensor:
        with inference(self._planner):
            beliefs, state = self._planner.observe(so_far[None])
            return self._planner.plan(beliefs[:, -1], state, STEPS)[0].float()


def _features(story: Tensor) -> Tensor:
    return torch.cat([story, running_means(story[None], _DECAYS)[0][0], story.new_ones(len(story), 1)], 1)


def _next(story: Tensor, count: int) -> Tensor:
    """Return the `count` vectors after each place, side by side."""
    return torch.cat([story[step : len(story) - count + step] for step in range(1, count + 1)], 1)


def _fitted(stories: Sequence[Tensor], rows_of: Callable[[Tensor], tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """Return the weights, and their residuals on some held-out stories, which also choose the penalty."""

    def rows(some: Sequence[Tensor]) -> list[Tensor]:
        return list(map(torch.cat, zip(*map(rows_of, some), strict=True)))

    count = max(1, min(_STORIES_AT_ONCE, len(stories) // 8))
    inputs, outputs = rows(stories[:count])
    squares = inputs.new_zeros(inputs.shape[1], inputs.shape[1])
    products = inputs.new_zeros(inputs.shape[1], outputs.shape[1])
    for some in chunked(stories[count:], _STORIES_AT_ONCE):
        more_inputs, more_outputs = rows(some)
        squares += more_inputs.T @ more_inputs
        products += more_inputs.T @ more_outputs
    identity = torch.eye(len(squares), device=squares.device)
    fits = (torch.linalg.solve(squares + penalty * identity, products) for penalty in _PENALTIES)
    weights = min(fits, key=lambda weights: (outputs - inputs @ weights).square().mean().item())
    return weights, outputs - inputs @ weights
