"""Fit what turns scores into probabilities, findings and coherence, on stories that training has not seen."""

import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.stats import rankdata

from tdvae_stories.lm.precision import inference
from tdvae_stories.models.calibration import FALSE_ALARM_RATE, FAULT_RATE, Calibration
from tdvae_stories.models.config import PERCENTILES
from tdvae_stories.models.critic.head import STORY_FEATURES, fault_odds
from tdvae_stories.models.stack import Stack
from tdvae_stories.report.progress import track
from tdvae_stories.scoring.analysis import Analysis
from tdvae_stories.scoring.cache import CachedModel
from tdvae_stories.scoring.evidence import weigh_evidence
from tdvae_stories.scoring.findings import likely_faults
from tdvae_stories.text import Story
from tdvae_stories.text.formats.drafts import as_story
from tdvae_stories.text.formats.ratings import RatedStory

_COPIES = 4  # of each story, with a sentence replaced
_SWAPPED_STORIES = 60
_SWAP_MARGIN = 0.02  # in standard deviations of the ratings


def fit_calibration(clean: Sequence[float], faulty: Sequence[float]) -> Calibration:
    """Fit a logistic regression to the misfits of clean and of faulty sentences, weighted to `FAULT_RATE`."""
    negatives = np.array(clean)
    positives = np.array(faulty)

    def loss(line: np.ndarray) -> float:
        slope, intercept = line
        on_clean = np.logaddexp(0, slope * negatives + intercept).mean()
        on_faulty = np.logaddexp(0, -(slope * positives + intercept)).mean()
        return (1 - FAULT_RATE) * on_clean + FAULT_RATE * on_faulty

    slope, intercept = minimize(loss, [1.0, 0.0], bounds=[(0.01, 10), (None, None)]).x.tolist()
    quartile, edge = np.quantile(negatives, [0.75, 1 - FALSE_ALARM_RATE]).tolist()
    return Calibration(slope, intercept, float(1 / (1 + np.exp(-slope * edge - intercept))), quartile)


def calibrate_planner(model: Stack, stories: Sequence[list[str]]) -> None:
    """Fit `config.scoring`. The faults are sentences from another story, or from another place in the same one."""
    config = model.config.scoring
    rng = random.Random(0)
    clean = []
    faulty = []
    with inference(model):
        encoded = [model.embed(story) for story in track(stories, "Calibrating")]
        for vectors in encoded:
            clean += weigh_evidence(model.planner, vectors).misfit(config).tolist()
            for copy in range(_COPIES):
                at, elsewhere = rng.sample(range(len(vectors)), 2)
                changed = vectors.clone()
                changed[at] = vectors[elsewhere] if copy % 2 else rng.choice(rng.choice(encoded))
                changed[elsewhere] = vectors[at if copy % 2 else elsewhere]
                faulty.append(weigh_evidence(model.planner, changed).misfit(config)[at].item())
    config.percentiles = np.percentile(clean, PERCENTILES).round(2).tolist()
    config.calibration = Calibration(*(round(value, 3) for value in vars(fit_calibration(clean, faulty)).values()))


def calibrate_critic(model: Stack, stories: Sequence[Story]) -> None:
    """Move the critic's threshold, if there is a critic, to where `FALSE_ALARM_RATE` of these sentences are flagged."""
    if (critic := model.critic) is None:
        return
    with inference(model):
        analyses = (Analysis(CachedModel(model), as_story(story)) for story in track(stories, "Calibrating the critic"))
        misfits = [fault_odds(analysis.fault_logits) for analysis in analyses]
    fitted = replace(critic.calibration, upper_quartile=torch.cat(misfits).quantile(0.75).item())
    chances = [chance for misfit in misfits for chance in likely_faults(misfit, fitted, 0).values()]
    fitted.threshold = float(np.quantile(chances, 1 - FALSE_ALARM_RATE))
    critic.calibration = fitted


def fit_coherence(model: Stack, rated_sets: Sequence[Sequence[RatedStory]], stories: Sequence[list[str]]) -> None:
    """Weigh the critic's story features to follow people's ratings, and to put `stories` above their swapped copies.

    No weight is negative, so a loop cannot earn a good score by being easy to predict.
    """
    if (critic := model.critic) is None:
        raise ValueError("ratings fit the critic's coherence, and this model has no critic")
    cached = CachedModel(model)
    rng = random.Random(0)
    rows = []
    targets = []

    def features(sentences: list[str]) -> np.ndarray:
        with inference(model):
            return Analysis(cached, Story(sentences)).story_features.double().numpy()

    for rated in rated_sets:  # each has a scale of its own, and counts the same
        found = np.array([features(story.sentences) for story in track(rated, "Reading rated stories")])
        ranks = rankdata([-story.rating for story in rated])
        rows.append((found - found.mean(0)) / len(rated) ** 0.5)
        targets.append((ranks - ranks.mean()) / max(ranks.std(), 1e-9) / len(rated) ** 0.5)
    changes = []
    for story in track(stories[:_SWAPPED_STORIES], "Reading swapped stories"):
        first, second = rng.sample(range(len(story)), 2)
        swapped = [story[{first: second, second: first}.get(at, at)] for at in range(len(story))]
        changes.append(features(swapped) - features(story))
    inputs = np.concatenate(rows)
    wanted = np.concatenate(targets)
    swaps = np.array(changes) / _SWAP_MARGIN

    def loss(weights: np.ndarray) -> float:
        return np.square(inputs @ weights - wanted).sum() + np.logaddexp(0, -swaps @ weights).mean()

    count = len(STORY_FEATURES)
    critic.coherence_weights.copy_(torch.tensor(minimize(loss, np.zeros(count), bounds=[(0, None)] * count).x))
