"""`StoryModel`: strings in and out."""

import warnings
from collections.abc import Iterator, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from tdvae_stories.generation.continuation import Continuation
from tdvae_stories.generation.gap import Gap
from tdvae_stories.generation.search import Beam, Choice, advance_together
from tdvae_stories.generation.settings import SearchSettings, checked_count, search_settings
from tdvae_stories.generation.writers.base import CandidateRequest, Writer, seeded
from tdvae_stories.generation.writers.pool import WriterPool, WriterSource
from tdvae_stories.models import stack_folder
from tdvae_stories.models.backbone import Backbone
from tdvae_stories.models.config import ModelConfig
from tdvae_stories.models.precision import check_precision, checked_finite, inference
from tdvae_stories.models.stack import Stack
from tdvae_stories.scoring import Report
from tdvae_stories.scoring.ranking import Ranker, RankingSettings
from tdvae_stories.scoring.scorer import StoryScorer
from tdvae_stories.text import Story, as_story
from tdvae_stories.text.sentences import as_sentences

Text = str | Sequence[str] | Story | Path
"""Running text, sentences that are already split, a story from `read_stories`, or a file or folder of chapters."""

_MOST_SAMPLED_VECTORS = 1_000_000


class StoryModel(Stack):
    """Scores stories, and writes in them."""

    def __init__(self, config: ModelConfig, backbone: Backbone | None = None) -> None:
        super().__init__(config, backbone)
        self._writers = WriterPool()

    @classmethod
    def from_pretrained(
        cls,
        source: str | Path = "tdvae",
        *,
        precision: str | None = None,
        revision: str | None = None,
        trust_planner_code: bool = False,
    ) -> Self:
        """Load a model.

        Args:
            source: A folder, a Hub id, or a bundled model: tdvae, tdvae-small, lstm or transformer.
            precision: Of the language models' linear layers on a CPU: float32, bfloat16 or int8. By default, the one
                that the model was saved with. Where the processor has no kernel for it, it is float32.
            revision: A Hub model's branch, tag or commit.
            trust_planner_code: Let the model import a planner or an encoder class of its author's.
        """
        if precision is not None:
            check_precision(precision)
        model = stack_folder.load(cls, source, trust_planner_code, revision)
        model.config.backbone.precision = precision or model.config.backbone.precision
        return model

    def save_pretrained(self, folder: str | Path, *, half: bool = False) -> None:
        """Save to `folder`, in place of any model there. `half` rounds the weights to 16 bits, for half the size."""
        stack_folder.save(self, Path(folder).expanduser(), half)

    def encode(self, sentences: Text) -> Tensor:
        """Sentence vectors [S, E]."""
        with inference(self):
            return self.embed(_sentences(sentences))

    def plan(self, text: Text, steps: int = 5, samples: int | None = None, seed: int | None = None) -> Tensor:
        """The vectors [steps, E] that the planner expects next, or so many sampled futures [samples, steps, E]."""
        steps = checked_count("steps", steps)
        count = 1 if samples is None else checked_count("samples", samples, most=_MOST_SAMPLED_VECTORS // steps)
        with inference(self):
            beliefs, state = self.planner.observe(self.embed(as_story(text).sentences)[None])
            if samples is None:
                return checked_finite(self.planner.plan(beliefs[:, -1], state, steps)[0])
            return checked_finite(self.planner.rollout(beliefs[:, -1].expand(count, -1), steps, seeded(seed)))

    def score(self, text: Text, *, critic: bool = True, threshold: float | None = None) -> Report:
        """Find the sentences that do not fit, and say how coherent the whole is.

        Args:
            text: A string, a list of sentences, a `Story`, or the `Path` of a file or a folder of chapters.
            critic: If false, or if the model has none, the score is the planner's own.
            threshold: The least probability of a finding. By default, that which 2% of clean sentences reach.
        """
        return StoryScorer(self).score(as_story(text), critic, threshold)

    def rank(self, text: Text, candidates: Sequence[str], *, after: Text | None = None) -> list[float]:
        """A score for each candidate, whatever the others are: higher fits better between `text` and `after`."""
        if isinstance(candidates, str):
            raise TypeError("candidates should be a list of sentences, not one string")
        gap, sentences = _gap(text, 1, after), as_sentences(candidates)
        with inference(self):
            ranker = Ranker(self, RankingSettings(), gap.after)
            return ranker.scores(ranker.read(gap.before), sentences, self.embed(sentences))

    def sample(
        self,
        text: Text,
        n: int = 50,
        max_tokens: int = 40,
        seed: int | None = None,
        *,
        top_p: float = SearchSettings.top_p,
        temperature: float = SearchSettings.temperature,
        no_repeat: int = SearchSettings.no_repeat,
        guidance: float = SearchSettings.guidance,
        presence_penalty: float = SearchSettings.presence_penalty,
        writer: WriterSource = None,
    ) -> list[str]:
        """`n` whole next sentences, not reranked. Fewer, with a warning, if too few end within `max_tokens`."""
        request = CandidateRequest(as_story(text).sentences, checked_count("n", n), seeded(seed))
        rules: dict[str, Any] = {
            "top_p": top_p,
            "temperature": temperature,
            "no_repeat": no_repeat,
            "guidance": guidance,
            "presence_penalty": presence_penalty,
        }
        with inference(self):
            source = self._writers.writer(writer, self.backbone, SearchSettings(max_tokens=max_tokens, **rules))
            (sentences,) = source.write([request], request.count)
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
            after: The text that follows, which the new sentences should lead into. Only its start is read.
            premise: What the story is about.
            flashback: Begin by going back to an earlier time.
            preset: default, or paper. It gives each setting that is not passed.
            writer: Where candidates come from, if not from this model's GPT-2: a causal model's name or folder, a
                (model, tokenizer) pair, or a function from the sentences so far and a count to that many sentences.
            settings: mode, score, temperature and the others of docs/generation.md.
        """
        gap = _gap(text, sentences, after, premise, flashback)
        chosen = search_settings(preset, {"beam": beam, "candidates": candidates, **settings})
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
        if isinstance(texts, str) or (seeds is not None and len(seeds) != len(texts)):
            raise ValueError("give a list of texts, and as many seeds or none")
        gaps = [_gap(text, sentences) for text in texts]
        return self.fill(
            gaps, [None] * len(gaps) if seeds is None else seeds, search_settings(preset, settings), writer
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
        """`generate`, a sentence at a time, each as soon as it is final."""
        gap = _gap(text, sentences, after, premise, flashback)
        chosen = search_settings(preset, {"beam": beam, "candidates": candidates, **settings})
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
        text: Text,
        index: int,
        n: int = 3,
        seed: int | None = None,
        *,
        preset: str = "default",
        writer: WriterSource = None,
        **settings: Any,
    ) -> list[str]:
        """Up to `n` other sentences for the place of the one at `index`, the best first. See `generate`."""
        story, n = as_story(text).sentences, checked_count("n", n, most=1000)
        if not isinstance(index, Integral) or not -len(story) <= index < len(story):
            raise ValueError(f"index should be from 0 to {len(story) - 1}, one for each sentence, not {index!r}")
        if len(story) == 1:
            raise ValueError("the text has one sentence, so there is nothing for a new one to fit")
        place, chosen = int(index) % len(story), search_settings(preset, settings)
        chosen = search_settings(preset, settings | {"candidates": max(chosen.candidates, 3 * n)})
        if not chosen.reranks:
            raise ValueError(f"rewriting ranks its candidates, so mode should be rerank or both, not {chosen.mode}")
        (result,) = self.fill([Gap(story[:place], 1, story[place + 1 :])], [seed], chosen, writer)
        ranked = [candidate.text for choice in result.choices for candidate in (choice, *choice.alternatives)]
        return [sentence for sentence in ranked if sentence != story[place]][:n]

    def fill(
        self, gaps: Sequence[Gap], seeds: Sequence[int | None], settings: SearchSettings, writer: WriterSource = None
    ) -> list[Continuation]:
        """The search that all the writing methods share, for gaps of one length. It is internal."""
        beams, source = self._start(gaps, seeds, settings, writer)
        with inference(self):
            for _ in range(gaps[0].length if gaps else 0):
                advance_together(beams, source)
        return [Continuation(gap.before, beam.best, gap.after) for gap, beam in zip(gaps, beams, strict=True)]

    def _start(
        self, gaps: Sequence[Gap], seeds: Sequence[int | None], settings: SearchSettings, writer: WriterSource
    ) -> tuple[list[Beam], Writer]:
        if settings.conditions and self.memory is None:
            raise ValueError(f"mode={settings.mode} needs a model that was trained with memory.enabled=true")
        if settings.conditions and writer is not None:
            raise ValueError(f"mode={settings.mode} conditions this model's own GPT-2, so it takes no other writer")
        generators = [seeded(seed) for seed in seeds]
        with inference(self):
            # First, so that it is packed before the beams bring GPT-2's weights into memory.
            source = self._writers.writer(writer, self.backbone, settings)
            return [Beam(self, gap, settings, drawn) for gap, drawn in zip(gaps, generators, strict=True)], source


def _gap(
    text: Text, length: int, after: Text | None = None, premise: str | None = None, flashback: bool = False
) -> Gap:
    if not isinstance(premise, str | None):
        raise TypeError(f"the premise should be a string, not {type(premise).__name__}")
    following, idea = _sentences([] if after is None else after), _sentences(premise or "")
    before = _sentences(text) if following or idea else as_story(text).sentences
    return Gap(before, checked_count("sentences", length), following, idea, bool(flashback))


def _sentences(text: Text) -> list[str]:
    """Of a text that may be empty."""
    return as_story(text).sentences if isinstance(text, Story | Path) else as_sentences(text)
