"""Beam search over the sentences of a gap."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from more_itertools import collapse
from torch import Tensor

from tdvae_stories.generation.candidates import draw_candidates, next_seed
from tdvae_stories.generation.continuation import Candidate, Choice, Continuation
from tdvae_stories.generation.flashbacks import RETURNING_WORDS, draw_first_words
from tdvae_stories.generation.gap import Gap
from tdvae_stories.generation.outline import TOLD, Progress, telling
from tdvae_stories.generation.ranking import Ranker
from tdvae_stories.generation.settings import WritingSettings
from tdvae_stories.generation.terms import Goal, StorySoFar, copied_shares, first_step, usual_words
from tdvae_stories.generation.voice import in_voice, voice_of
from tdvae_stories.generation.writers.base import Writer, WriterError, WriterRequest
from tdvae_stories.text.speech import Speech
from tdvae_stories.text.words import words

_FLASHBACK_OPENINGS = 4
_PASTED = 0.5  # a sentence with more of its 4-grams from a beat is that beat pasted in, and not told
_BEAT_STRENGTH = 0.4  # of a due beat's vector in the memory
_CATCH_UP = 0.6  # the share of the words that a path is behind which its next sentence should make up


@dataclass(frozen=True)
class _Path:
    story: StorySoFar
    progress: Progress
    speech: Speech
    choices: tuple[Choice, ...] = ()
    total: float = 0.0


class Beam:
    """Keeps the best paths through one gap, by summed score. With `has_memory`, the writer can be given a vector."""

    def __init__(self, gap: Gap, settings: WritingSettings, ranker: Ranker, seed: int, has_memory: bool) -> None:
        self._gap = gap
        self._sampling = settings.sampling
        self._search = settings.search
        self._ranker = ranker
        self._seed = seed
        self._has_memory = has_memory
        self._plans = settings.search.mode != "sample" or bool(gap.outline)
        self._usual_words = usual_words(gap.before or gap.after)
        # A vector holds a tense and a person too, and would draw the text towards those of the outline.
        voice = voice_of(gap.before or gap.after)
        voice = voice._replace(tense="past") if voice and gap.flashback else voice
        self._voiced = [in_voice(beat, voice) for beat in gap.outline]
        self._beat_vectors = ranker.embed([gap.revision.sentence] if gap.revision else self._voiced)
        self._paths = [self._start()]
        self._scene = self._paths[0].story
        self.is_done = False

    def result(self, is_final: bool = True) -> Continuation:
        """Return the best path, or if it is not final, the start that all paths share and that can no longer change."""
        places = zip(*(path.choices for path in self._paths[: 1 if is_final else None]), strict=True)
        choices = [first for first, *others in places if all(other is first for other in others)]
        sentences = [choice.text for choice in choices]
        gap = self._gap
        pieces = gap.cursor.pieces(sentences)
        if is_final and pieces:
            pieces[-1] += gap.cursor.ending(sentences)
        choices = [replace(choice, insertion=piece) for choice, piece in zip(choices, pieces, strict=True)]
        return Continuation(gap.before, choices, gap.after, gap.outline, gap.plan)

    def requests(self) -> list[list[WriterRequest]]:
        """List what each path asks of the writer."""
        return [] if self.is_done else [self._requests(number, path) for number, path in enumerate(self._paths)]

    def advance(self, written: list[list[str]], rejected: Sequence[str] = ()) -> None:
        """Take one step, given the candidates for each path."""
        if self.is_done:
            return
        options = [option for pair in zip(self._paths, written, strict=True) for option in self._options(*pair)]
        if options:
            options.sort(key=lambda option: -option[0])
            self._paths = [self._extended(*option) for option in options[: self._search.beam]]
            self.is_done = not self._paths[0].progress.left
        elif self._gap.unfinished and not self._paths[0].choices:
            self._gap = self._gap.without_unfinished()
            self._paths = [self._start()]
        else:
            self.stop("the writer gave no whole sentence" + (f" (but {rejected[-1]!r:.80})" if rejected else ""))

    def stop(self, reason: str) -> None:
        if not self.is_done:
            self.is_done = True
            warnings.warn(f"{reason}, so the story stops after {len(self._paths[0].choices)}", stacklevel=2)

    def _start(self) -> _Path:
        gap = self._gap
        story = self._ranker.read(gap.before or gap.premise if self._plans else [])
        speech = gap.cursor.speech if gap.unfinished else gap.cursor.speech.after([gap.cursor.unfinished])
        return _Path(story, Progress(len(gap.outline), gap.length, reserved=gap.resumes_scene), speech)

    def _options(self, path: _Path, written: list[str]) -> Iterator[tuple[float, _Path, list[Candidate], int, Tensor]]:
        texts = self._fitting(path, written + (self._gap.revision.edits if self._gap.revision else []))
        vectors = self._ranker.embed(texts if self._plans else [])
        scores: Sequence[float | None] = [None] * len(texts)
        if self._search.reranks:
            story = self._scene if self._is_resuming(path) else path.story
            scores = self._ranker.scores(story, texts, vectors, path.progress.left - 1, **self._wishes(path))
        candidates = list(map(Candidate, texts, scores))
        return ((path.total + (score or 0), path, candidates, index, vectors) for index, score in enumerate(scores))

    def _fitting(self, path: _Path, texts: list[str]) -> list[str]:
        """Mend the quotes, and drop pasted beats. If that leaves nothing, a flawed sentence is better than none."""
        gap = self._gap
        if gap.revision:
            texts = [text for text in texts if text != gap.revision.sentence]
        ends_open = gap.cursor.resumes_in_speech if path.progress.left == 1 else None
        start = "" if path.choices else gap.unfinished
        mended = [
            fit for text in texts if (fit := path.speech.mended(text, ends_open)) and fit.startswith(start)
        ] or texts
        shares = copied_shares([*gap.outline, *self._voiced], mended)
        told = [text for text, share in zip(mended, shares, strict=True) if share <= _PASTED]
        return list(dict.fromkeys(told or mended))

    def _wishes(self, path: _Path) -> dict[str, Any]:
        gap = self._gap
        if gap.revision:
            return {
                "due": Goal(gap.revision.sentence, self._beat_vectors[0], 0),
                "words": len(words(gap.revision.sentence)),
            }
        progress = path.progress
        behind = sum(self._usual_words - len(words(choice.text)) for choice in path.choices)
        return {
            "due": self._goal(progress, 0) if progress.is_due else None,
            "ahead": self._goal(progress, progress.wait) if progress.is_pending and not progress.is_due else None,
            "planned": None if gap.plan is None else gap.plan[len(path.choices)],
            "words": min(max(self._usual_words + _CATCH_UP * behind, self._usual_words / 2), 1.7 * self._usual_words),
        }

    def _goal(self, progress: Progress, wait: int) -> Goal:
        return Goal(self._gap.outline[progress.beat], self._beat_vectors[progress.beat], wait)

    def _extended(self, total: float, path: _Path, candidates: list[Candidate], index: int, vectors: Tensor) -> _Path:
        kept = candidates[index]
        beaten = sorted(candidates[:index] + candidates[index + 1 :], key=lambda other: -(other.score or 0))
        story = self._ranker.extend(path.story, [kept.text], vectors[index, None]) if self._plans else path.story
        progress = path.progress
        has_happened = False
        if progress.is_pending:
            beat = self._goal(progress, 0)
            has_happened = telling(beat.text, beat.vector, [kept.text], vectors[index, None]).item() >= TOLD
        choice = Choice(kept.text, kept.score, beaten, progress.beat if has_happened else None)
        return _Path(
            story, progress.advanced(has_happened), path.speech.after([kept.text]), (*path.choices, choice), total
        )

    def _requests(self, number: int, path: _Path) -> list[WriterRequest]:
        gap = self._gap
        search = self._search
        progress = path.progress
        count = math.ceil(search.candidates / len(self._paths)) if search.reranks else 1
        seed = next_seed(self._seed, len(path.choices), number)
        request = WriterRequest(
            gap.before + [choice.text for choice in path.choices],
            count,
            seed,
            self._sampling,
            gap.premise,
            gap.after,
            written=len(path.choices),
            first_words="" if path.choices else gap.unfinished,
            to_go=progress.left - 1,
            outline=gap.outline[progress.beat :],
            is_due=progress.is_due,
            flashback=gap.flashback,
            revision=gap.revision,
            plan=search.plan_strength * self._expected(path) if search.conditions else None,
        )
        if self._is_resuming(path):
            # The flashback is hidden from the writer, or it would go on with that.
            request = replace(request, story=gap.before, written=0, flashback=False, resumes=True)
            openings = list(RETURNING_WORDS[:count])
        elif gap.flashback and not path.choices:
            openings = draw_first_words(min(count, _FLASHBACK_OPENINGS), seed)
        elif progress.is_due and not search.conditions and count > 1:
            # Pressed for the beat, a writer tells it more often, and otherwise it writes better. The ranking chooses.
            plan = _BEAT_STRENGTH * self._beat_vectors[progress.beat] if self._has_memory else None
            pressed = replace(request, count=count // 2, seed=next_seed(seed), plan=plan, is_direct=True)
            return [replace(request, count=count - pressed.count), pressed]
        else:
            return [request]
        share = math.ceil(count / len(openings))
        return [
            replace(request, count=share, seed=next_seed(seed, at), first_words=words)
            for at, words in enumerate(openings)
        ]

    def _is_resuming(self, path: _Path) -> bool:
        return self._gap.resumes_scene and path.progress.left == 1

    def _expected(self, path: _Path) -> Tensor:
        """Return the vector [E] that the next sentence should have."""
        wishes = self._wishes(path)
        if wishes.get("planned") is not None:
            return wishes["planned"]
        if wishes["due"]:
            return wishes["due"].vector
        goal = wishes["ahead"] or self._ranker.goal_after(path.progress.left - 1)
        model = self._ranker.model
        return first_step(model, path.story, goal)[0] if goal and model.planner.can_aim else path.story.expected[0]


def advance_together(beams: Sequence[Beam], writer: Writer) -> None:
    """Take one step of each beam, with all their candidates sampled side by side."""
    wanted = [beam.requests() for beam in beams]
    rejected: list[str] = []
    try:
        written = iter(draw_candidates(writer, list(collapse(wanted)), relaxes=True, rejected=rejected))
    except WriterError as error:
        if not any(beam.result().choices for beam in beams):
            raise
        for beam in beams:
            beam.stop(str(error))
        return
    for beam, paths in zip(beams, wanted, strict=True):
        beam.advance([list(chain.from_iterable(islice(written, len(requests)))) for requests in paths], rejected)
