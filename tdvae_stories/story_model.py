"""`StoryModel`, which takes strings and gives strings."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, Self, get_args

import torch
from torch import Tensor

from tdvae_stories.generation.candidates import checked_seed, draw_candidates, next_seed
from tdvae_stories.generation.continuation import Choice, Continuation, Futures
from tdvae_stories.generation.decoding import checked_vectors, decode
from tdvae_stories.generation.gap import Gap
from tdvae_stories.generation.outline import as_beats
from tdvae_stories.generation.ranking import Ranker
from tdvae_stories.generation.revision import revision_of
from tdvae_stories.generation.search import Beam, advance_together
from tdvae_stories.generation.settings import FUTURES, REWRITING, WritingSettings, checked_count
from tdvae_stories.generation.writers.base import Writer, WriterRequest
from tdvae_stories.generation.writers.choose import WriterSource, as_writer
from tdvae_stories.lm.outside_models import OutsideModels
from tdvae_stories.lm.precision import Precision, checked_finite, inference
from tdvae_stories.models.stack import Stack
from tdvae_stories.report.progress import Meter, ProgressCallback
from tdvae_stories.scoring import Report
from tdvae_stories.scoring.analysis import READING_COST, Analysis
from tdvae_stories.scoring.cache import CachedModel, PassageCache, VectorCache
from tdvae_stories.scoring.checks import report_on
from tdvae_stories.storage.disk_cache import DiskCache
from tdvae_stories.storage.hub import Hub
from tdvae_stories.text import Story, as_story
from tdvae_stories.text.cursor import Cursor
from tdvae_stories.text.sentences import as_sentences, story_from

Text = str | Sequence[str] | Story | Path
"""Running text, sentences that are already split, a story from `read_stories`, or a file or folder of chapters."""
_MOST_FUTURES = 100
_MOST_SAMPLED_VECTORS = 1_000_000


class StoryModel(Stack):
    """Scores stories, and writes in them. docs/generation.md lists the `settings` that the writing methods take."""

    @classmethod
    def from_pretrained(
        cls,
        source: str | Path = "tdvae",
        *,
        precision: Precision | None = None,
        revision: str | None = None,
        base_model: str | Path | None = None,
        trust_planner_code: bool = False,
        token: str | bool | None = None,
        cache_dir: str | Path | None = None,
        local_files_only: bool = False,
    ) -> Self:
        """Load a model.

        Args:
            source: A folder, a Hub id, or a bundled model: tdvae, tdvae-small, lstm or transformer.
            precision: Of the language models' linear layers on a CPU: float32, bfloat16 or int8. By default, the one
                that the model was saved with. Where the processor has no kernel for it, it is float32.
            revision: A Hub model's branch, tag or commit.
            base_model: The folder or Hub id of its language model, if that is not where it was in training.
            trust_planner_code: Let the model import a planner or an encoder class of its author's.
            token: For private models on the Hub. This and the next two also hold for base models and named writers.
            cache_dir: Where downloads are kept.
            local_files_only: Never ask the Hub.
        """
        if precision not in (None, *get_args(Precision)):
            raise ValueError(f"precision should be one of {', '.join(get_args(Precision))}, not {precision!r}")
        model = cls.load(source, trust_planner_code, revision, Hub(token, cache_dir, local_files_only), base_model)
        model.config.backbone.precision = precision or model.config.backbone.precision
        return model

    def encode(self, sentences: Text) -> Tensor:
        """Return the sentence vectors [S, E]."""
        with inference(self):
            return self.embed(_story(sentences).sentences)

    def plan(
        self,
        text: Text,
        steps: int = 5,
        samples: int | None = None,
        seed: int | None = None,
        *,
        toward: Text | None = None,
    ) -> Tensor:
        """Return the vectors [steps, E] that are expected next, or so many sampled futures [samples, steps, E].

        With `toward`, they are the vectors between the text and that sentence, which comes after them.
        """
        steps = checked_count("steps", steps)
        count = None if samples is None else checked_count("samples", samples, most=_MOST_SAMPLED_VECTORS // steps)
        if toward is not None and not (target := _story(toward).sentences[:1]):
            raise ValueError("toward is empty: give the sentence to aim at, or leave it out")
        generator = None if samples is None else torch.Generator().manual_seed(checked_seed(seed))
        with inference(self):
            beliefs, state = self.planner.observe(self._cached.embed(as_story(text).sentences)[None])
            if toward is not None:
                paths = self.planner.aim(beliefs[:, -1], state, self._cached.embed(target)[0], steps, count, generator)
            elif generator is None:
                paths = self.planner.plan(beliefs[:, -1], state, steps)
            else:
                paths = self.planner.forecast(beliefs[:, -1], state, steps, count or 1, generator)
        return checked_finite(paths[0] if samples is None else paths)

    def decode(self, vectors: Any, context: Text | None = None, seed: int | None = 0) -> list[str]:
        """Write `vectors` [N, E], or one vector, as sentences. With a `context`, they follow it and one another."""
        if self.memory is None:
            raise ValueError("decoding needs a model that was trained with memory.enabled=true")
        rows = checked_vectors(vectors, self.encoder.vector_width).to(self.backbone.placement)
        with inference(self):
            story = None if context is None else _story(context).sentences
            return decode(self, self._writer(None), rows, story, checked_seed(seed))

    def futures(
        self,
        text: Text,
        n: int = 3,
        sentences: int = 3,
        seed: int | None = 0,
        *,
        toward: Text | None = None,
        writer: WriterSource = None,
        **settings: Any,
    ) -> Futures:
        """Sample `n` plans, and write each out. A plan ranks any writer's text, and conditions this model's own."""
        gap = _gap(text, sentences, toward)
        seed = checked_seed(seed)
        plans = self.plan(gap.before or text, sentences, checked_count("n", n, most=_MOST_FUTURES), seed, toward=toward)
        usual = FUTURES | ({"mode": "both"} if self.memory and writer is None else {})
        chosen = WritingSettings.of(**usual | {name: value for name, value in settings.items() if value is not None})
        seeds = [next_seed(seed, number) for number in range(len(plans))]
        return Futures(self.fill([replace(gap, plan=plan) for plan in plans], seeds, chosen, writer))

    def score(
        self,
        text: Text,
        *,
        critic: bool = True,
        threshold: float | None = None,
        dismissed: Collection[str] = (),
        progress: ProgressCallback | None = None,
    ) -> Report:
        """Find the sentences that do not fit, and say how coherent the whole is. Unchanged passages are not read again.

        Args:
            text: A string, a list of sentences, a `Story`, or the `Path` of a file or a folder of chapters.
            critic: If false, the score is the planner's own, and the exact checks are left out too.
            threshold: The least probability of a finding. By default, the model's own.
            dismissed: The `id` of each finding to leave out.
            progress: It is called with the work done and its total. An exception from it cancels.
        """
        story = as_story(text)
        work = len(story.sentences) * (1 + READING_COST if critic and self.critic else 1)
        return report_on(Analysis(self._cached, story, meter=Meter(progress, work)), critic, threshold, dismissed)

    def cache_in(self, folder: str | Path) -> None:
        """Also keep what `score` computes in this folder, for other runs. It holds at most 512 MB."""
        self._passages.disk = DiskCache(Path(folder).expanduser())

    def rank(
        self,
        text: Text,
        candidates: Sequence[str],
        *,
        after: Text | None = None,
        preset: str = "default",
        **settings: Any,
    ) -> list[float]:
        """Score each candidate as `generate` would, whatever the others are. Higher fits better.

        With `preset="planner"` the planner ranks alone, but for penalties on repeats and the link to `after`.
        """
        if isinstance(candidates, str):
            raise TypeError("candidates should be a list of sentences, not one string")
        gap = _gap(text, 1, after).without_unfinished()
        sentences = as_sentences(candidates)
        with inference(self):
            ranker = Ranker(self, WritingSettings.of(preset, **settings).ranking, gap.after)
            return ranker.scores(ranker.read(gap.before), sentences, self.embed(sentences))

    def sample(
        self,
        text: Text,
        n: int = 50,
        max_tokens: int | None = None,
        seed: int | None = None,
        *,
        preset: str = "default",
        writer: WriterSource = None,
        **settings: Any,
    ) -> list[str]:
        """Draw `n` whole next sentences as `generate` would. Fewer come, with a warning, if too few end in time."""
        sampling = WritingSettings.of(preset, max_tokens=max_tokens, **settings).sampling
        first_step = next_seed(checked_seed(seed), 0, 0)
        request = WriterRequest(as_story(text).sentences, checked_count("n", n), first_step, sampling)
        with inference(self):
            (sentences,) = draw_candidates(self._writer(writer), [request], request.count)
        if len(sentences) < n:
            warnings.warn(f"only {len(sentences)} of {n} samples were whole sentences; raise max_tokens", stacklevel=2)
        return sentences

    def generate(
        self,
        text: Text,
        sentences: int = 5,
        beam: int | None = None,
        candidates: int | None = None,
        seed: int | None = None,
        *,
        after: Text | None = None,
        premise: str | None = None,
        outline: str | Sequence[str] | None = None,
        flashback: bool = False,
        preset: str = "default",
        writer: WriterSource = None,
        **settings: Any,
    ) -> Continuation:
        """Write sentences that follow `text`. The same seed gives the same sentences.

        Args:
            text: It may be empty if there is a premise, an outline or an `after`. It may end in mid-sentence.
            sentences: How many to add. Fewer come, with a warning, if the writer gives no whole sentence.
            beam: Paths kept at each step.
            candidates: Sentences sampled at each step, over all paths.
            seed: Any whole number.
            after: The text that follows, which the new sentences should lead into. Only its start is read.
            premise: What the story is about.
            outline: What must happen, in order: a list of beats, or a text with one a line.
            flashback: Go back to an earlier time, which the outline is then about. Given a sentence to spare, the last
                one resumes the scene.
            preset: default, planner or paper. It gives each setting that is not passed.
            writer: Where candidates come from, if not from this model: a `Writer`, a server's address, a causal model's
                name or folder, a (model, tokenizer) pair, or a function from the story and a count to sentences.
            settings: The fields of `Sampling`, `Ranking` and `Search`, such as temperature, likelihood and mode.
        """
        gap = _gap(text, sentences, after, premise, outline, flashback)
        chosen = WritingSettings.of(preset, beam=beam, candidates=candidates, **settings)
        return self.fill([gap], [seed], chosen, writer)[0]

    def generate_many(
        self,
        texts: Sequence[Text],
        sentences: int = 5,
        seeds: Sequence[int | None] | None = None,
        *,
        preset: str = "default",
        writer: WriterSource = None,
        **settings: Any,
    ) -> list[Continuation]:
        """Continue several stories at once, which is quicker than one by one but holds all their contexts."""
        seeds = [None] * len(texts) if seeds is None else seeds
        if isinstance(texts, str) or len(seeds) != len(texts):
            raise ValueError("give a list of texts, and as many seeds or none")
        return self.fill(
            [_gap(text, sentences) for text in texts], seeds, WritingSettings.of(preset, **settings), writer
        )

    def stream(
        self,
        text: Text,
        sentences: int = 5,
        beam: int | None = None,
        candidates: int | None = None,
        seed: int | None = None,
        *,
        after: Text | None = None,
        premise: str | None = None,
        outline: str | Sequence[str] | None = None,
        flashback: bool = False,
        preset: str = "default",
        writer: WriterSource = None,
        **settings: Any,
    ) -> Iterator[Choice]:
        """Do as `generate` does, and yield each sentence as soon as it is final. To cancel, stop asking for more."""
        gap = _gap(text, sentences, after, premise, outline, flashback)
        chosen = WritingSettings.of(preset, beam=beam, candidates=candidates, **settings)
        (paths,), source = self._start([gap], [seed], chosen, writer)

        def choices() -> Iterator[Choice]:
            given = 0
            while not paths.is_done:
                with inference(self):  # entered for each step, so that it does not leak into the caller's loop
                    advance_together([paths], source)
                final = paths.result(paths.is_done).choices
                yield from final[given:]
                given = len(final)

        return choices()

    def rewrite(
        self,
        text: Text,
        index: int,
        n: int = 3,
        seed: int | None = None,
        *,
        keep_meaning: bool = True,
        preset: str = "default",
        writer: WriterSource = None,
        **settings: Any,
    ) -> list[str]:
        """Offer up to `n` other sentences for the place of the one at `index`, the best first.

        They say what it says, without its likeliest fault. Without `keep_meaning`, they are any that fit the place.
        """
        story = as_story(text)
        count = len(story.sentences)
        n = checked_count("n", n, most=1000)
        if not isinstance(index, Integral) or not -count <= index < count:
            raise ValueError(f"index should be from 0 to {count - 1}, one for each sentence, not {index!r}")
        if count == 1:
            raise ValueError("the text has one sentence, so there is nothing for a new one to fit")
        search = WritingSettings.of(preset, **settings).search
        if not search.reranks:
            raise ValueError(f"rewriting ranks its candidates, so mode should be rerank or both, not {search.mode}")
        usual = REWRITING if keep_meaning and preset == "default" else {}
        chosen = WritingSettings.of(preset, **usual | settings | {"candidates": max(search.candidates, 3 * n)})
        place = int(index) % count
        with inference(self):
            analysis = Analysis(self._cached, story)
            revision = revision_of(analysis, place) if keep_meaning else None
            embed = VectorCache(self.embed, dict(zip(story.sentences, analysis.vectors, strict=True)))
        gap = Gap(story.sentences[:place], 1, story.sentences[place + 1 :], revision=revision)
        (result,) = self.fill([gap], [seed], chosen, writer, embed)
        ranked = [candidate.text for choice in result.choices for candidate in (choice, *choice.alternatives)]
        return [sentence for sentence in ranked if sentence != story.sentences[place]][:n]

    def fill(
        self,
        gaps: Sequence[Gap],
        seeds: Sequence[int | None],
        settings: WritingSettings,
        writer: WriterSource = None,
        embed: VectorCache | None = None,
    ) -> list[Continuation]:
        """Run the search that all the writing methods share. It is internal."""
        beams, source = self._start(gaps, seeds, settings, writer, embed)
        with inference(self):
            while not all(beam.is_done for beam in beams):
                advance_together(beams, source)
        return [beam.result() for beam in beams]

    def _start(
        self,
        gaps: Sequence[Gap],
        seeds: Sequence[int | None],
        settings: WritingSettings,
        writer: WriterSource,
        vectors: VectorCache | None = None,
    ) -> tuple[list[Beam], Writer]:
        mode = settings.search.mode
        if settings.search.conditions and self.memory is None:
            raise ValueError(f"mode={mode} needs a model that was trained with memory.enabled=true")
        if settings.search.conditions and writer is not None:
            raise ValueError(f"mode={mode} conditions this model's own language model, so it takes no other writer")
        jobs = list(zip(gaps, map(checked_seed, seeds), strict=True))
        with inference(self):
            source = self._writer(writer)  # first, so that it is packed before the backbone's weights are read
            embed = vectors or self._cached.embed
            has_memory = writer is None and self.memory is not None
            return [
                Beam(gap, settings, Ranker(self, settings.ranking, gap.after, embed), seed, has_memory)
                for gap, seed in jobs
            ], source

    def _writer(self, source: WriterSource) -> Writer:
        return as_writer(source, self, self._outside_models)

    @cached_property
    def _outside_models(self) -> OutsideModels:
        return OutsideModels()

    @cached_property
    def _passages(self) -> PassageCache:
        return PassageCache()

    @property
    def _cached(self) -> CachedModel:
        return CachedModel(self, self._passages)


def _gap(
    text: Text,
    length: int,
    after: Text | None = None,
    premise: str | None = None,
    outline: str | Sequence[str] | None = None,
    flashback: bool = False,
) -> Gap:
    if not isinstance(premise, str | None):
        raise TypeError(f"the premise should be a string, not {type(premise).__name__}")
    following = _story([] if after is None else after)
    idea = as_sentences(premise or "")
    beats = as_beats(outline)
    before = _story(text) if following.sentences or idea or beats else as_story(text)
    is_running_text = isinstance(text, str | Path) or (isinstance(text, Story) and bool(text.paragraph_starts))
    cursor = Cursor(before, following, is_running_text)
    return Gap.at(cursor, checked_count("sentences", length), premise=idea, outline=beats, flashback=bool(flashback))


def _story(text: Text) -> Story:
    """Split a text that may be empty."""
    if isinstance(text, str):
        return story_from(text)
    is_empty = not (isinstance(text, Path) or (text.sentences if isinstance(text, Story) else len(text)))
    return Story([]) if is_empty else as_story(text)
