"""Swap, mutation, block shuffle, next, ahead and gap of 10, copy rate and Story Cloze, for any scorer."""

import random
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol

from tdvae_stories.evaluation.cached_scorer import CachedScorer
from tdvae_stories.evaluation.corruptions import Corrupted, corrupt
from tdvae_stories.evaluation.journal import Journal
from tdvae_stories.evaluation.metrics import choice_hit, top_k_hit
from tdvae_stories.evaluation.model_scorers import ModelRow
from tdvae_stories.evaluation.results import Results, seed_name
from tdvae_stories.generation.forger import Forger, ModelForger
from tdvae_stories.report.progress import track
from tdvae_stories.scoring import Report
from tdvae_stories.story_model import StoryModel
from tdvae_stories.text import Story
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.rocstories import ClozeItem, read_cloze

TASKS = ("swap", "mutation", "shuffle", "next", "ahead", "gap")
_JUMPS = (3, 5)
_SENTENCES_AFTER = 3
_CHOICES = 10
_LEAST_CONTEXT = 5


class Scorer(Protocol):
    """What a `StoryModel` has. A scorer with only one of the two methods sits out the other's tasks.

    Gap of 10 is for a `rank` that takes `after=`, and ahead of 10 for a `rank_ahead(sentences, candidates, jump)`.
    Give it a `fingerprint` string, which changes when its answers would, and a run's folder will keep them.
    """

    def score(self, sentences: list[str], /) -> Report:
        """Anything with `misfit`, a number for each sentence, and `coherence`."""

    def rank(self, sentences: list[str], candidates: list[str], /) -> list[float]:
        """A number for each candidate: higher is the better next sentence."""


def run_coherence(
    stories: Iterable[Story],
    scorers: Mapping[str, Scorer | Sequence[Scorer]],
    *,
    tasks: Sequence[str] = TASKS,
    cloze: str | Path | None = None,
    cloze_items: int | None = None,
    forger: Forger | str | Path | None = None,
    seed: int = 0,
    folder: str | Path | None = None,
    progress: bool = True,
) -> Results:
    """Put the same questions to every scorer. Differences are against the first.

    Args:
        stories: Usually from `draw_stories`.
        scorers: By the names that their rows get. A list is seeds of one model, to pool. Chance gets a row too.
        tasks: Of swap, mutation, shuffle, next (which also gives the copy rate), ahead and gap.
        cloze: Story Cloze's CSV, with answers. `cloze_items` takes only its start.
        forger: Writes the mutation task's sentences: a causal model's name, GPT-2 by default, or a function.
        folder: Keeps the corrupted stories and the answers, to resume from and to reuse.
    """
    if unknown := set(tasks) - set(TASKS):
        raise ValueError(f"unknown task {min(unknown)!r}; choose from {', '.join(TASKS)}")
    if not scorers:
        raise ValueError("give at least one scorer")
    items = list(islice(read_cloze(TextFile(Path(cloze).expanduser())), cloze_items)) if cloze else []
    corruptions = Journal(folder, "corruptions")
    answers = Journal(folder, "answers")
    forger = forger if callable(forger) else ModelForger(str(forger)) if forger else ModelForger()
    kinds = [task for task in ("swap", "mutation") if task in tasks]
    kinds += [f"shuffle-{size}" for size in range(1, 6) if "shuffle" in tasks]
    rows = {
        seed_name(name, number): ModelRow(scorer) if isinstance(scorer, StoryModel) else scorer
        for name, seeds in {**scorers, "Chance": _Constant()}.items()
        for number, scorer in enumerate(seeds if isinstance(seeds, Sequence) else [seeds], 1)
    }
    cached = {name: CachedScorer(name, scorer, answers) for name, scorer in rows.items()}

    results = Results(reference=next(iter(scorers)))
    for index, story in enumerate(track(list(stories) if tasks else [], "Scoring stories", progress)):
        copies = {kind: corrupt(story.sentences, kind, seed, forger, corruptions) for kind in kinds}
        for name, scorer in cached.items():
            if scorer.can("score"):
                for kind, copy in copies.items():
                    results.add(name, index, _corruption_values(scorer, story.sentences, kind, copy) if copy else {})
            if scorer.can("rank") and "next" in tasks:
                results.add(name, index, _next_values(scorer, story.sentences, seed))
            if scorer.can("rank_ahead") and "ahead" in tasks:
                results.add(name, index, _ahead_values(scorer, story.sentences, seed))
            if scorer.can("rank", "after") and "gap" in tasks:
                results.add(name, index, _gap_values(scorer, story.sentences, seed))
    for index, item in enumerate(track(items, "Story Cloze", progress)):
        for name, scorer in cached.items():
            if scorer.can("rank"):
                results.add(name, index, _cloze_values(scorer, item, seed))
    if absent := [name for name in rows if not results.values.get(name)]:
        warnings.warn(
            f"{absent[0]} has no row: the stories are too short, or it lacks the tasks' methods", stacklevel=2
        )
    results.settings = {"seed": seed, "tasks": list(tasks)}
    if "mutation" in tasks:
        results.settings["forger"] = getattr(forger, "fingerprint", repr(forger))
    return results


def _corruption_values(scorer: CachedScorer, sentences: list[str], kind: str, copy: Corrupted) -> dict[str, float]:
    (_, original) = scorer.score(sentences)
    (misfit, corrupted) = scorer.score(copy.sentences)
    easy = choice_hit([original, corrupted], 0)
    if kind.startswith("shuffle"):
        return {kind.replace("-", "/k="): easy}
    return {f"{kind}/Easy": easy} | {f"{kind}/K-{k}": top_k_hit(misfit, copy.positions, k) for k in (1, 5, 10)}


def _next_values(scorer: CachedScorer, sentences: list[str], seed: int) -> dict[str, float]:
    """Means over the story, since its places are not independent."""
    places = range(_LEAST_CONTEXT, len(sentences) - _CHOICES + 1)
    if not places:
        return {}
    # The candidates are a copy of the last sentence, the true next one, and the nine after that.
    answers = scorer.rank([(sentences[:place], sentences[place - 1 : place + _CHOICES]) for place in places], seed)
    return {
        "next/Next of 10": fmean(choice_hit(scores[1:], 0) for scores in answers),
        "next/Copy rate": fmean(choice_hit(scores[:2], 0) for scores in answers),
    }


def _ahead_values(scorer: CachedScorer, sentences: list[str], seed: int) -> dict[str, float]:
    """The wrong candidates are the nine that follow the longest jump."""
    places = range(_LEAST_CONTEXT, len(sentences) - _JUMPS[-1] - _CHOICES + 2)
    values = {}
    for jump in _JUMPS if places else ():
        questions = [
            (sentences[:at], [sentences[at + jump - 1], *sentences[at + _JUMPS[-1] :][: _CHOICES - 1]]) for at in places
        ]
        answers = scorer.rank(questions, seed, "rank_ahead", jump=jump)
        values[f"ahead/{jump} ahead"] = fmean(choice_hit(scores, 0) for scores in answers)
    return values | {"ahead/Mean": fmean(values.values())} if values else {}


def _gap_values(scorer: CachedScorer, sentences: list[str], seed: int) -> dict[str, float]:
    """One place in each story. The wrong candidates are the nine that follow the sentences after the gap."""
    if not (places := range(_LEAST_CONTEXT, len(sentences) - _SENTENCES_AFTER - _CHOICES + 1)):
        return {}
    at = random.Random(f"gap {seed} {sentences}").choice(places)
    after = sentences[at + 1 :][:_SENTENCES_AFTER]
    later = sentences[at + 1 + _SENTENCES_AFTER :]
    question = [(sentences[:at], [sentences[at], *later[: _CHOICES - 1]])]
    seeing = choice_hit(scorer.rank(question, seed, after=after)[0], 0)
    blind = choice_hit(scorer.rank(question, seed)[0], 0)
    return {"gap/Gap of 10": seeing, "gap/Without what follows": blind, "gap/Gain": seeing - blind}


def _cloze_values(scorer: CachedScorer, item: ClozeItem, seed: int) -> dict[str, float]:
    (scores,) = scorer.rank([(item.context, [item.right, item.wrong])], seed)
    return {"cloze/Story Cloze": choice_hit(scores, 0)}


class _Constant:
    """All ties, so its row is chance, worked out story by story."""

    def score(self, sentences: list[str]) -> Report:
        return Report(sentences, [0.0] * len(sentences), 0.0)

    def rank(self, sentences: list[str], candidates: list[str], after: Any = None, jump: int = 1) -> list[float]:
        return [0.0] * len(candidates)

    rank_ahead = rank
