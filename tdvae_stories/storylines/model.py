"""The flashback model's public interface, which takes and returns text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from tdvae_stories.generation.candidates import checked_seed
from tdvae_stories.generation.filters import closed
from tdvae_stories.generation.settings import checked_count
from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.story_model import StoryModel
from tdvae_stories.storylines.plan_and_write import PlanAndWrite
from tdvae_stories.storylines.temporal.labeller import TemporalLabeller, find_storylines
from tdvae_stories.storylines.temporal.storyline import Storyline
from tdvae_stories.storylines.tokenizer import Request
from tdvae_stories.text.sentences import split_sentences
from tdvae_stories.text.time_order import check_labels

Order = Iterable[str] | str
_ROWS_AT_ONCE = 64
_LONGEST_TEXT = 5000  # characters
_MOST = 100  # beams, or stories to choose from
_LEAST_VARIETY = 0.7  # the temperature of the storylines that `best_of` adds


@dataclass(frozen=True)
class FlashbackStory:
    sentences: list[str]
    """One sentence for each event. The opening, if one was given, is the first."""
    storyline: Storyline

    @property
    def text(self) -> str:
        return " ".join(self.sentences)

    @property
    def flashbacks(self) -> list[int]:
        """The indices of the sentences that were asked to go back in time."""
        return self.storyline.flashbacks


@dataclass(frozen=True)
class Decoding:
    beam: int = 4
    """The number of beams in beam search."""
    storyline_temperature: float = 0.0
    """The temperature of the storyline model. 0 means beam search, and any other value means sampling."""
    story_temperature: float = 0.0
    """The temperature of the story model. 0 means beam search, and any other value means sampling."""
    full_stop_penalty: float = 1.3
    """The amount that the story's beam search takes off a full stop's log-probability, since it favours the short."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "beam", checked_count("beam", self.beam, most=_MOST))
        for name in ("storyline_temperature", "story_temperature"):
            if getattr(self, name) != 0 and not 0.01 <= getattr(self, name) <= 10:
                raise ValueError(f"{name} should be 0, or from 0.01 to 10, not {getattr(self, name)}")
        if not 0 <= self.full_stop_penalty <= 10:
            raise ValueError(f"full_stop_penalty should be from 0 to 10, not {self.full_stop_penalty}")


class FlashbackModel(PlanAndWrite):
    """A model that plans one event for each sentence, in the time order that you ask for, and writes the story."""

    def generate(
        self,
        text: str,
        order: Order = ("after", "before", "before", "before"),
        seed: int | None = None,
        *,
        prompt: bool = False,
        best_of: int = 1,
        labeller: TemporalLabeller | None = None,
        planner: StoryModel | None = None,
        **decoding: Any,
    ) -> FlashbackStory:
        """Write a story of one sentence more than `order` has entries. The same seed gives the same story.

        Args:
            text: The opening sentence.
            order: For each sentence but the last: it starts before the next, after it, or vague. So the sentence that
                follows an "after" is a flashback.
            prompt: Whether `text` is a writing prompt, and so no part of the story.
            best_of: Write this many, and keep the one whose order `labeller` finds nearest to the request and, of
                those, that `planner` finds most coherent. Both default to the bundled ones.
            decoding: The settings `beam`, `storyline_temperature`, `story_temperature` and `full_stop_penalty`.
        """
        best_of = checked_count("best_of", best_of, most=_MOST)
        request = checked_request(text, order, prompt)
        settings = Decoding(**decoding)
        stories = self.fulfil([request], [seed], settings)
        if best_of == 1:
            return stories[0]
        varied = replace(settings, storyline_temperature=max(settings.storyline_temperature, _LEAST_VARIETY))
        seeds = torch.randint(
            2**62, (best_of - 1,), generator=torch.Generator().manual_seed(checked_seed(seed))
        ).tolist()
        stories += self.fulfil([request] * len(seeds), seeds, varied)
        labeller = labeller or self._bundled(TemporalLabeller)
        return best_story(stories, labeller, planner or self._bundled(StoryModel))

    def generate_many(
        self,
        texts: Sequence[str],
        orders: Sequence[Order],
        seeds: Sequence[int | None] | None = None,
        *,
        prompt: bool = False,
        **decoding: Any,
    ) -> list[FlashbackStory]:
        """Generate several stories in batches, which is faster than calling `generate` for each."""
        seeds = [None] * len(texts) if seeds is None else seeds
        if isinstance(texts, str) or not len(texts) == len(orders) == len(seeds):
            raise ValueError("give a list of texts, as many orders, and as many seeds or none")
        requests = [checked_request(text, order, prompt) for text, order in zip(texts, orders, strict=True)]
        return self.fulfil(requests, seeds, Decoding(**decoding))

    def fulfil(self, requests: list[Request], seeds: Sequence[int | None], settings: Decoding) -> list[FlashbackStory]:
        for request in requests:
            if (events := len(request.order) + 1) > (most := self.most_events(request)):
                raise ValueError(f"after this text the model has room for {max(most, 0)} events, not {events}")
        stories: list[FlashbackStory] = []
        penalty = 0 if settings.story_temperature else settings.full_stop_penalty
        size = max(1, _ROWS_AT_ONCE // settings.beam)
        generators = [torch.Generator().manual_seed(checked_seed(seed)) for seed in seeds]
        for start in range(0, len(requests), size):
            batch = requests[start : start + size]
            options: dict[str, Any] = {"beam": settings.beam, "generators": generators[start : start + size]}
            plans = self.plan(batch, temperature=settings.storyline_temperature, **options)
            written = self.write(batch, plans, penalty, temperature=settings.story_temperature, **options)
            stories += map(self._story, batch, plans, written)
        return stories

    def _bundled(self, kind: Any) -> Any:
        if kind not in self._judges:
            self._judges[kind] = kind.from_pretrained(**vars(self.hub))
        return self._judges[kind].to(self.device)

    @cached_property
    def _judges(self) -> dict[type, Any]:
        """The bundled models that `best_of` has loaded. A dict keeps them from being registered as submodules."""
        return {}

    def _story(self, request: Request, plan: Tokens, written: Tokens) -> FlashbackStory:
        sentences = [closed((split_sentences(piece) or [piece])[0]) for piece in self.tokenizer.pieces(written)]
        if not request.is_prompt:
            sentences[0] = request.text
        return FlashbackStory(sentences, self.tokenizer.read_storyline(plan, request.order))


def checked_request(text: str, order: Order, is_prompt: bool) -> Request:
    what = "prompt" if is_prompt else "opening"
    labels = check_labels(order)
    if not isinstance(text, str):
        raise TypeError(f"the {what} should be a string, not {type(text).__name__}")
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"the {what} has {len(text):,} characters, and the limit is {_LONGEST_TEXT:,}")
    if not (sentences := split_sentences(text)):
        raise ValueError(f"the {what} is empty: it holds no sentence")
    if is_prompt:
        return Request(" ".join(sentences), labels, is_prompt=True)
    if len(sentences) > 1:
        raise ValueError(f"the opening should be one sentence, not {len(sentences)}; a longer text can be a prompt")
    if not labels:
        raise ValueError("the order is empty: give before, after or vague for each sentence to add")
    return Request(closed(sentences[0]), labels)


def best_story(stories: Sequence[FlashbackStory], labeller: TemporalLabeller, planner: StoryModel) -> FlashbackStory:
    """Return the story with the fewest misplaced flashbacks, breaking ties by the report's `coherence`."""

    def merit(story: FlashbackStory, found: Storyline) -> tuple[int, float]:
        pairs = zip(story.storyline.order, found.order, strict=True)
        misplaced = sum((asked == "after") != (label == "after") for asked, label in pairs)
        return -misplaced, planner.score(story.sentences).coherence

    merits = list(map(merit, stories, find_storylines([story.sentences for story in stories], labeller)))
    return stories[merits.index(max(merits))]
