"""Ask for flashbacks in held-out stories, and measure what was written."""

import hashlib
import json
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from more_itertools import chunked, flatten

from tdvae_stories.evaluation.flashback import metrics
from tdvae_stories.evaluation.journal import Journal
from tdvae_stories.evaluation.language_model import LanguageModel
from tdvae_stories.lm.precision import inference
from tdvae_stories.report.progress import track
from tdvae_stories.scoring import RULES_VERSION
from tdvae_stories.storage.model_folder import weights_file
from tdvae_stories.storylines.model import Decoding, FlashbackModel
from tdvae_stories.storylines.storyline_file import PlannedStory, plan_stories
from tdvae_stories.storylines.temporal.events import has_past_perfect
from tdvae_stories.storylines.temporal.labeller import Labeller, find_storylines
from tdvae_stories.text import Story
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.parser import parse
from tdvae_stories.text.time_order import after_accuracy, check_labels, temporal_diversity

Figures = dict[str, dict[str, float | None]]
_ORDERS = {"one": "One flashback", "none": "All before", "reference": "The reference's order"}
_STORIES_AT_ONCE = 16
_RELEASED = {"vanilla": "vanilla", "rl": "rl", "megatron": "baseline"}  # in the stories' file names, and the ratings


def run_flashback(
    stories: Iterable[Story],
    model: FlashbackModel,
    labeller: Labeller,
    judge: LanguageModel,
    *,
    orders: Sequence[str] = ("one", "none"),
    sentences: int | None = None,
    decoding: Mapping[str, Any] | None = None,
    seed: int = 0,
    folder: Path | None = None,
) -> Figures:
    """Generate each story in each of the named time orders, and measure the results.

    Every row is measured at the same random position of each story, which is where the order "one" asks for its
    flashback.
    """
    if unknown := set(orders) - _ORDERS.keys():
        raise ValueError(f"unknown order {min(unknown)!r}; choose from {', '.join(_ORDERS)}")
    references = [story for story in plan_stories(stories, labeller, sentences) if len(story.sentences) > 1]
    if not references:
        raise ValueError("no story has two sentences or more, so none has a place for a flashback")
    places = [random.Random(f"{seed} {story.sentences}").randrange(len(story.sentences) - 1) for story in references]
    generator = _CachedGenerator(model, Decoding(**decoding or {}), seed, folder)
    figures = {}
    for name in orders:
        asked = [_order(name, story, place) for story, place in zip(references, places, strict=True)]
        written = generator.write(references, asked, _ORDERS[name])
        found = [storyline.order for storyline in find_storylines([story.sentences for story in written], labeller)]
        figures[_ORDERS[name]] = {
            **_order_figures(written, found, places, asked),
            **_text_figures(written, references, judge),
            "Reference perplexity": _reference_perplexity(model, written, references),
            "Event coverage": metrics.event_coverage([s.storyline for s in written], [_text(s, 0) for s in written]),
        }
    found = [story.storyline.order for story in references]
    others = references[1:] + references[:1]
    figures["References"] = _order_figures(references, found, places) | _text_figures(references, others, judge)
    return figures


def _order(name: str, story: PlannedStory, place: int) -> list[str]:
    if name == "reference":
        return story.storyline.order
    return ["after" if name == "one" and at == place else "before" for at in range(len(story.sentences) - 1)]


class _CachedGenerator:
    def __init__(self, model: FlashbackModel, decoding: Decoding, seed: int, folder: Path | None) -> None:
        self._model = model
        self._decoding = decoding
        self._seed = seed
        weights = hashlib.sha256(*weights_file(model.stored_weights(), half=False).values()).hexdigest()
        self._journal = Journal(folder, "flashbacks")
        self._key = [weights, asdict(model.config), asdict(decoding), RULES_VERSION]

    def write(self, references: list[PlannedStory], orders: list[list[str]], title: str) -> list[PlannedStory]:
        batches = list(chunked(zip(references, orders, strict=True), _STORIES_AT_ONCE))
        return [PlannedStory.from_record(record) for batch in track(batches, title) for record in self._batch(batch)]

    def _batch(self, jobs: list[tuple[PlannedStory, list[str]]]) -> list[dict[str, Any]]:
        requests = [replace(story.request, order=order) for story, order in jobs]
        seeds = [random.Random(f"{self._seed} {request.text}").getrandbits(62) for request in requests]

        def compute(indices: list[int]) -> list[dict[str, Any]]:
            chosen = [requests[at] for at in indices]
            stories = self._model.fulfil(chosen, [seeds[at] for at in indices], self._decoding)
            return [
                PlannedStory(story.sentences, story.storyline, jobs[at][0].prompt, "test").to_record()
                for at, story in zip(indices, stories, strict=True)
            ]

        keys = [[*self._key, asdict(request), seed] for request, seed in zip(requests, seeds, strict=True)]
        return self._journal.get_many(keys, compute)


def _order_figures(
    stories: list[PlannedStory], found: list[list[str]], places: list[int], asked: list[list[str]] | None = None
) -> dict[str, float | None]:
    perfects = [[has_past_perfect(doc) for doc in parse(story.sentences[1:])] for story in stories]
    labels = list(flatten(found))
    strict, relaxed = after_accuracy(flatten(asked), labels) if asked else (None, None)
    return {
        "After at the place": 100 * fmean(order[at] == "after" for order, at in zip(found, places, strict=True)),
        "Past perfect at the place": 100 * fmean(story[at] for story, at in zip(perfects, places, strict=True)),
        "Past perfect anywhere": 100 * fmean(flatten(perfects)),
        "Strict accuracy": None if strict is None else 100 * strict,
        "Relaxed accuracy": None if relaxed is None else 100 * relaxed,
        "Pearson's r": metrics.effectiveness(asked, found) if asked else None,
        "Temporal diversity": temporal_diversity(labels),
    }


def _text_figures(
    stories: list[PlannedStory], references: list[PlannedStory], judge: LanguageModel
) -> dict[str, float | None]:
    texts, golds = ([_text(story, 0 if story.prompt else 1) for story in side] for side in (stories, references))
    return {
        "Generation perplexity": metrics.generation_perplexity(texts, judge),
        "Generation perplexity, lower case": metrics.generation_perplexity([text.lower() for text in texts], judge),
        "Distinct ratio": metrics.distinct_ratio(texts),
        "BLEU-3": metrics.bleu_3(texts, golds),
        "ROUGE-L": metrics.rouge_l(texts, golds),
    }


def _text(story: PlannedStory, start: int) -> str:
    return " ".join(story.sentences[start:])


def _reference_perplexity(model: FlashbackModel, written: list[PlannedStory], references: list[PlannedStory]) -> float:
    """Return the perplexity of the references' words, given the generated storylines.

    The decoder reads each opening sentence, which is not scored.
    """
    losses = []
    tokenizer = model.tokenizer
    for story, reference in zip(written, references, strict=True):
        request = replace(reference.request, order=story.storyline.order)
        target = tokenizer.story(reference.sentences, request.order)[: model.story.room]
        with inference(model):
            (by_token,) = model.story_losses([request], [tokenizer.storyline(story.storyline)], [target])
        losses.append(by_token[[token not in tokenizer.separators for token in target[-len(by_token) :]]])
    return metrics.pooled_perplexity(losses)


def measure_release(folder: Path, judge: LanguageModel, judged: int) -> Figures:
    """Measure the stories and ratings that Han et al. released.

    The folder holds roc_vanilla.json, roc_rl.json, roc_megatron.json and roc_human_evaluation.json, which may be
    gzipped.
    """
    ratings = _released_json(folder, "human_evaluation")
    figures: Figures = {}
    for name, system in _RELEASED.items():
        texts = [". ".join(metrics.pieces(story)[1:]) for story in _released_json(folder, name)]
        rated = [index for index, model in enumerate(ratings["model"]) if model == system]
        labels = check_labels(label for index in rated for label in ratings["pred_relations"][index])
        figures[name] = {
            "Distinct ratio": metrics.distinct_ratio(texts),
            "Generation perplexity": metrics.generation_perplexity(list(filter(None, texts))[:judged], judge),
            "Temporal diversity": temporal_diversity(labels),
            "Mean coherence": fmean(ratings["temporality"][index] for index in rated),
            "Mean interest": fmean(ratings["interestingness"][index] for index in rated),
        }
    return figures


def _released_json(folder: Path, name: str) -> Any:
    path = next(folder.glob(f"roc_{name}.json*"), folder / f"roc_{name}.json")
    return json.loads("".join(TextFile(path).lines()))
