"""`StoryModel`, which takes strings and gives strings."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, Self, get_args

import torch
from torch import Tensor

from tdvae_stories.generation.candidates import checked_seed, draw_candidates, next_seed
from tdvae_stories.generation.continuation import Choice, Continuation
from tdvae_stories.generation.ranking import Ranker
from tdvae_stories.generation.search import Beam, Gap, advance_together
from tdvae_stories.generation.settings import WritingSettings, checked_count
from tdvae_stories.generation.writers.base import FunctionWriter, Writer, WriterFunction, WriterRequest
from tdvae_stories.generation.writers.local import LocalWriter
from tdvae_stories.lm.outside_models import ModelSource, OutsideModels
from tdvae_stories.lm.precision import Precision, checked_finite, inference
from tdvae_stories.lm.samplers import FastSampler
from tdvae_stories.models.stack import Stack
from tdvae_stories.scoring import Report
from tdvae_stories.scoring.analysis import Analysis
from tdvae_stories.scoring.cache import CachedModel
from tdvae_stories.scoring.checks import report_on
from tdvae_stories.storage.hub import Hub
from tdvae_stories.text import Story, as_story
from tdvae_stories.text.sentences import as_sentences

Text = str | Sequence[str] | Story | Path
"""Running text, sentences that are already split, a story from `read_stories`, or a file or folder of chapters."""
WriterSource = Writer | ModelSource | WriterFunction | None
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
            return self.embed(_sentences(sentences))

    def plan(self, text: Text, steps: int = 5, samples: int | None = None, seed: int | None = None) -> Tensor:
        """Return the vectors [steps, E] that are expected next, or so many sampled futures [samples, steps, E]."""
        steps = checked_count("steps", steps)
        count = 1 if samples is None else checked_count("samples", samples, most=_MOST_SAMPLED_VECTORS // steps)
        with inference(self):
            beliefs, state = self.planner.observe(self.embed(as_story(text).sentences)[None])
            if samples is None:
                return checked_finite(self.planner.plan(beliefs[:, -1], state, steps)[0])
            generator = torch.Generator().manual_seed(checked_seed(seed))
            return checked_finite(self.planner.rollout(beliefs[:, -1].expand(count, -1), steps, generator))

    def score(self, text: Text, *, critic: bool = True, threshold: float | None = None) -> Report:
        """Find the sentences that do not fit, and say how coherent the whole is.

        Args:
            text: A string, a list of sentences, a `Story`, or the `Path` of a file or a folder of chapters.
            critic: If false, or if the model has none, the score is the planner's own.
            threshold: The least probability of a finding. By default, that which 2% of clean sentences reach.
        """
        return report_on(Analysis(CachedModel(self), as_story(text)), critic, threshold)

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
        gap = _gap(text, 1, after)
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
        flashback: bool = False,
        preset: str = "default",
        writer: WriterSource = None,
        **settings: Any,
    ) -> Continuation:
        """Write sentences that follow `text`. The same seed gives the same sentences.

        Args:
            text: It may be empty if there is a premise or an `after`.
            sentences: How many to add. Fewer come, with a warning, if the writer gives no whole sentence.
            beam: Paths kept at each step.
            candidates: Sentences sampled at each step, over all paths.
            seed: Any whole number.
            after: The text that follows, which the new sentences should lead into. Only its start is read.
            premise: What the story is about.
            flashback: Begin by going back to an earlier time.
            preset: default, planner or paper. It gives each setting that is not passed.
            writer: Where candidates come from, if not from this model: a `Writer`, a causal model's name or folder, a
                (model, tokenizer) pair, or a function from the sentences so far and a count to that many sentences.
            settings: The fields of `Sampling`, `Ranking` and `Search`, such as temperature, likelihood and mode.
        """
        gap = _gap(text, sentences, after, premise, flashback)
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
        flashback: bool = False,
        preset: str = "default",
        writer: WriterSource = None,
        **settings: Any,
    ) -> Iterator[Choice]:
        """Do as `generate` does, and yield each sentence as soon as it is final."""
        gap = _gap(text, sentences, after, premise, flashback)
        chosen = WritingSettings.of(preset, beam=beam, candidates=candidates, **settings)
        (paths,), source = self._start([gap], [seed], chosen, writer)

        def choices() -> Iterator[Choice]:
            given = 0
            for step in range(1, gap.length + 1):
                with inference(self):  # entered for each step, so that it does not leak into the caller's loop
                    advance_together([paths], source)
                final = paths.best if step == gap.length else paths.agreed
                yield from final[given:]
                given = len(final)

        return choices()

    def rewrite(
        self,
        text: Text | Analysis,
        index: int,
        n: int = 3,
        seed: int | None = None,
        *,
        preset: str = "default",
        writer: WriterSource = None,
        **settings: Any,
    ) -> list[str]:
        """Offer up to `n` other sentences for the place of the one at `index`, the best first."""
        analysis = text if isinstance(text, Analysis) else Analysis(CachedModel(self), as_story(text))
        story = analysis.story.sentences
        n = checked_count("n", n, most=1000)
        if not isinstance(index, Integral) or not -len(story) <= index < len(story):
            raise ValueError(f"index should be from 0 to {len(story) - 1}, one for each sentence, not {index!r}")
        if len(story) == 1:
            raise ValueError("the text has one sentence, so there is nothing for a new one to fit")
        search = WritingSettings.of(preset, **settings).search
        if not search.reranks:
            raise ValueError(f"rewriting ranks its candidates, so mode should be rerank or both, not {search.mode}")
        chosen = WritingSettings.of(preset, **settings | {"candidates": max(search.candidates, 3 * n)})
        place = int(index) % len(story)
        (result,) = self.fill(
            [Gap(story[:place], 1, story[place + 1 :])], [seed], chosen, writer, analysis.cached.embed
        )
        ranked = [candidate.text for choice in result.choices for candidate in (choice, *choice.alternatives)]
        return [sentence for sentence in ranked if sentence != story[place]][:n]

    def fill(
        self,
        gaps: Sequence[Gap],
        seeds: Sequence[int | None],
        settings: WritingSettings,
        writer: WriterSource = None,
        embed: Callable[[Sequence[str]], Tensor] | None = None,
    ) -> list[Continuation]:
        """Run the search that all the writing methods share, on gaps of one length. It is internal."""
        beams, source = self._start(gaps, seeds, settings, writer, embed)
        with inference(self):
            for _ in range(gaps[0].length if gaps else 0):
                advance_together(beams, source)
        return [Continuation(gap.before, beam.best, gap.after) for gap, beam in zip(gaps, beams, strict=True)]

    def _start(
        self,
        gaps: Sequence[Gap],
        seeds: Sequence[int | None],
        settings: WritingSettings,
        writer: WriterSource,
        embed: Callable[[Sequence[str]], Tensor] | None = None,
    ) -> tuple[list[Beam], Writer]:
        mode = settings.search.mode
        if settings.search.conditions and self.memory is None:
            raise ValueError(f"mode={mode} needs a model that was trained with memory.enabled=true")
        if settings.search.conditions and writer is not None:
            raise ValueError(f"mode={mode} conditions this model's own language model, so it takes no other writer")
        jobs = list(zip(gaps, map(checked_seed, seeds), strict=True))
        with inference(self):
            source = self._writer(writer)  # first, so that it is packed before the backbone's weights are read
            return [
                Beam(gap, settings, Ranker(self, settings.ranking, gap.after, embed), seed) for gap, seed in jobs
            ], source

    def _writer(self, source: WriterSource) -> Writer:
        """Make a writer of what the user named. An outside model runs on this one's device, in its precision."""
        backbone = self.backbone
        if source is None:
            return LocalWriter(FastSampler(backbone.packed_lm), backbone.tokenizer, backbone.config.hints, self.memory)
        if isinstance(source, Writer):
            return source
        if isinstance(source, str | Path | tuple):
            return LocalWriter(
                *self._outside_models.sampler(source, self.device, backbone.config.precision, backbone.hub)
            )
        if isinstance(source, torch.nn.Module | type) or not callable(source):
            raise TypeError("writer should be a Writer object, a model's name, a (model, tokenizer) pair or a function")
        return FunctionWriter(source)

    @cached_property
    def _outside_models(self) -> OutsideModels:
        return OutsideModels()


def _gap(
    text: Text, length: int, after: Text | None = None, premise: str | None = None, flashback: bool = False
) -> Gap:
    if not isinstance(premise, str | None):
        raise TypeError(f"the premise should be a string, not {type(premise).__name__}")
    following = _sentences([] if after is None else after)
    idea = _sentences(premise or "")
    before = _sentences(text) if following or idea else as_story(text).sentences
    return Gap(before, checked_count("sentences", length), following, idea, bool(flashback))


def _sentences(text: Text) -> list[str]:
    """Split a text that may be empty."""
    return as_story(text).sentences if isinstance(text, Story | Path) else as_sentences(text)
