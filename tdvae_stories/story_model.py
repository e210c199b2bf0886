"""`StoryModel`: strings in and out."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from tdvae_stories import model_folder
from tdvae_stories.continuation import Continuation
from tdvae_stories.generation.reranking import Reranker
from tdvae_stories.generation.search import Beam, Choice, advance_together
from tdvae_stories.generation.settings import SearchSettings, check_count, search_settings
from tdvae_stories.generation.writer_pool import WriterPool, WriterSource
from tdvae_stories.generation.writers import Job, Writer, seeded
from tdvae_stories.models.backbone import Backbone
from tdvae_stories.models.inference import inference
from tdvae_stories.models.stack import ModelConfig, Stack
from tdvae_stories.scoring import Report, fit_report
from tdvae_stories.text.sentences import Text, as_sentences, story_from
from tdvae_stories.text.story import Story


class StoryModel(Stack):
    """Continues and scores stories. Wherever a `text` goes, a list of sentences is taken as already split."""

    def __init__(self, config: ModelConfig, backbone: Backbone | None = None) -> None:
        super().__init__(config, backbone)
        self._writers = WriterPool()

    @classmethod
    def from_pretrained(cls, source: str | Path = "tdvae", *, trust_planner_code: bool = False) -> Self:
        """Load a folder, a Hub id, or a bundled planner: tdvae, lstm or transformer.

        A model whose planner is its author's own class imports that class, so it needs `trust_planner_code`.
        """
        return model_folder.load(cls, source, trust_planner_code)

    def save_pretrained(self, folder: str | Path, *, half: bool = False) -> None:
        """Save to `folder`, in place of any model there. `half` rounds the weights to 16 bits, for half the size."""
        model_folder.save(self, Path(folder).expanduser(), half)

    def encode(self, sentences: Text) -> Tensor:
        """Sentence vectors [S, E]."""
        with inference(self):
            return self.embed(as_sentences(sentences))

    def plan(self, text: Text, steps: int = 5) -> Tensor:
        """The vectors [steps, E] that the planner expects of the next sentences."""
        check_count("steps", steps)
        with inference(self):
            beliefs, state = self.planner.observe(self.embed(_story(text).sentences)[None])
            return self.planner.plan(beliefs[:, -1], state, steps)[0]

    def score(self, text: Text) -> Report:
        """How badly each sentence fits, and how coherent the whole is."""
        story = _story(text)
        with inference(self):
            report = fit_report(self.planner, story.sentences, self.embed(story.sentences))
        return replace(report, paragraph_starts=story.paragraph_starts)

    def rank(self, text: Text, candidates: Sequence[str]) -> list[float]:
        """A score for each candidate, whatever the others are: higher is the better next sentence."""
        if isinstance(candidates, str):
            raise TypeError("candidates should be a list of sentences, not one string")
        sentences, candidates = _story(text).sentences, as_sentences(candidates)
        reranker = Reranker(self.planner, SearchSettings(cohesion=0))
        with inference(self):
            return reranker.scores(reranker.read(sentences, self.embed(sentences)), candidates, self.embed(candidates))

    def sample(
        self,
        text: Text,
        n: int = 50,
        max_tokens: int = 40,
        seed: int | None = None,
        *,
        top_p: float = SearchSettings.top_p,
        writer: WriterSource = None,
    ) -> list[str]:
        """`n` whole next sentences, not reranked. Fewer, with a warning, if too few end within `max_tokens`."""
        check_count("n", n)
        story, settings = _story(text).sentences, SearchSettings(max_tokens=max_tokens, top_p=top_p)
        with inference(self):
            (sentences,) = self._writers.writer(writer, self.backbone, settings).write([Job(story, n, seeded(seed))], n)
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
        preset: str = "default",
        writer: WriterSource = None,
        **settings: Any,
    ) -> Continuation:
        """Continue a story. The same seed gives the same sentences.

        Args:
            sentences: How many to add. Fewer come, with a warning, if the writer gives no whole sentence.
            beam: Paths kept at each step.
            candidates: Sentences sampled at each step, over all paths.
            preset: default, or paper. It gives each setting that is not passed.
            writer: Where candidates come from, if not from this model's GPT-2: a causal model's name or folder, a
                (model, tokenizer) pair, or a function from the sentences so far and a count to that many sentences.
            settings: mode (sample, rerank, condition or both), score (fit or cosine), cohesion, look_ahead,
                plan_strength, max_tokens and top_p.
        """
        settings |= {"beam": beam, "candidates": candidates}
        return self.generate_many([text], sentences, [seed], preset=preset, writer=writer, **settings)[0]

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
        """`generate` for several stories at once, which is quicker than one by one but holds all their contexts."""
        check_count("sentences", sentences)
        if isinstance(texts, str) or (seeds is not None and len(seeds) != len(texts)):
            raise ValueError("give a list of texts, and as many seeds or none")
        openings = [_story(text).sentences for text in texts]
        beams, source = self._start(openings, seeds or [None] * len(texts), search_settings(preset, settings), writer)
        with inference(self):
            for _ in range(sentences):
                advance_together(beams, source)
        return [Continuation(opening, beam.best) for opening, beam in zip(openings, beams, strict=True)]

    def stream(
        self,
        text: Text,
        sentences: int = 5,
        beam: int | None = None,
        candidates: int | None = None,
        seed: int | None = None,
        *,
        preset: str = "default",
        writer: WriterSource = None,
        **settings: Any,
    ) -> Iterator[Choice]:
        """`generate`, a sentence at a time, each as soon as it is final."""
        check_count("sentences", sentences)
        chosen = search_settings(preset, {"beam": beam, "candidates": candidates, **settings})
        (paths,), source = self._start([_story(text).sentences], [seed], chosen, writer)

        def choices() -> Iterator[Choice]:
            given = 0
            for step in range(1, sentences + 1):
                with inference(self):  # entered for each step, so that it does not leak into the caller's loop
                    advance_together([paths], source)
                final = paths.best if step == sentences else paths.agreed
                yield from final[given:]
                given = len(final)

        return choices()

    def _start(
        self, openings: list[list[str]], seeds: Sequence[int | None], settings: SearchSettings, writer: WriterSource
    ) -> tuple[list[Beam], Writer]:
        if settings.conditions and self.memory is None:
            raise ValueError(f"mode={settings.mode} needs a model that was trained with memory.enabled=true")
        if settings.conditions and writer is not None:
            raise ValueError(f"mode={settings.mode} conditions this model's own GPT-2, so it takes no other writer")
        with inference(self):
            beams = [Beam(self, opening, settings, seeded(seed)) for opening, seed in zip(openings, seeds, strict=True)]
            return beams, self._writers.writer(writer, self.backbone, settings)


def _story(text: Text) -> Story:
    story = story_from(text) if isinstance(text, str) else Story(as_sentences(text))
    if not story.sentences:
        raise ValueError("the text is empty: it holds no sentence")
    return story
