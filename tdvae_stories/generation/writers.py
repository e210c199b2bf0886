"""Sources of candidate sentences: a causal model on the fast path, one on transformers' own, or a user's function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import torch

from tdvae_stories.generation.decoder import Context, Decoder
from tdvae_stories.generation.sampler import Draw, sample_tokens
from tdvae_stories.generation.settings import SearchSettings
from tdvae_stories.generation.whole_sentence import closed, first_sentence, is_settled
from tdvae_stories.models.attention import KeysValues
from tdvae_stories.models.causal_lm import CausalModel, Tokenizer, start_token, tokenise, window_size
from tdvae_stories.models.ragged import Tokens
from tdvae_stories.text import split_sentences

WriterFunction = Callable[[list[str], int], Sequence[str]]
"""(the story's sentences so far, how many) -> candidates for the next sentence."""

_ROUNDS = 8
_WINDOW_STRIDE = 8  # sentences leave the window this many at a time, so the cache outlives most steps
_TOKENS_PAST_THE_END = 4  # read to be sure that a sentence has ended


@dataclass(frozen=True)
class Job:
    """Up to `count` candidates for a story's next sentence."""

    story: list[str]
    count: int
    generator: torch.Generator
    memory: KeysValues | None = None


def seeded(seed: int | None) -> torch.Generator:
    """Without a seed, torch's own generator gives one."""
    return torch.Generator().manual_seed(int(torch.randint(2**62, ())) if seed is None else seed % 2**64)


class Writer(ABC):
    @abstractmethod
    def attempt(self, jobs: list[Job]) -> list[list[str]]:
        """For each job, the usable sentences among `count` tries."""

    def write(self, jobs: list[Job], at_least: int = 1) -> list[list[str]]:
        """Tries again a few times for a job that has fewer than `at_least` sentences."""
        written = self.attempt(jobs)
        for _ in range(_ROUNDS):
            short = [(job, own) for job, own in zip(jobs, written, strict=True) if len(own) < at_least]
            if not short:
                break
            again = [replace(job, count=max(4, 2 * (job.count - len(own)))) for job, own in short]
            for (_, own), more in zip(short, self.attempt(again), strict=True):
                own += more
        return [own[: job.count] for job, own in zip(jobs, written, strict=True)]


class FunctionWriter(Writer):
    def __init__(self, function: WriterFunction) -> None:
        self._function = function

    def attempt(self, jobs: list[Job]) -> list[list[str]]:
        answers = [self._function(list(job.story), job.count) for job in jobs]
        if any(isinstance(texts, str) for texts in answers):
            raise TypeError("the writer should return a list of sentences, not one string")
        return [[sentences[0] for sentences in map(split_sentences, texts) if sentences] for texts in answers]


class ModelWriter(Writer):
    """Samples with transformers' `generate`, which serves any causal model."""

    def __init__(self, model: CausalModel, tokenizer: Tokenizer, settings: SearchSettings) -> None:
        self._model, self._tokenizer, self._settings = model, tokenizer, settings
        self._steps = settings.max_tokens + _TOKENS_PAST_THE_END
        self._room = window_size(model) - self._steps - 1
        self._special = set(tokenizer.all_special_ids)
        if self._room < 1:
            raise ValueError(f"max_tokens={settings.max_tokens} fills the writer's window of {window_size(model)}")

    def attempt(self, jobs: list[Job]) -> list[list[str]]:
        tokenizer = self._tokenizer
        stories = ([*job.story[:-1], closed(job.story[-1])] for job in jobs)
        prompts = [[start_token(tokenizer), *recent_tokens(tokenizer, story, self._room)] for story in stories]
        return [
            self._usable(job.story, [self._text(prompt, sample) for sample in samples])
            for job, prompt, samples in zip(jobs, prompts, self._sample(jobs, prompts), strict=True)
        ]

    def _usable(self, story: list[str], texts: list[str]) -> list[str]:
        # Without white space first, a sample goes on with the last word or closes its quote.
        found = [first_sentence(text) for text in texts if text[:1].isspace() and is_settled(text)]
        sentences = [sentence for sentence in found if sentence and _is_new_sentence(story[-1], sentence)]
        lengths = map(len, tokenise(self._tokenizer, sentences))
        return [text for text, length in zip(sentences, lengths, strict=True) if length <= self._settings.max_tokens]

    def _sample(self, jobs: list[Job], prompts: list[Tokens]) -> list[list[Tokens]]:
        return [self._generate(job, prompt) for job, prompt in zip(jobs, prompts, strict=True)]

    def _generate(self, job: Job, prompt: Tokens) -> list[Tokens]:
        inputs = torch.tensor([prompt], device=self._model.device)
        with torch.random.fork_rng():
            torch.manual_seed(int(torch.randint(2**62, (), generator=job.generator)))
            output = self._model.generate(
                inputs,
                attention_mask=torch.ones_like(inputs),
                do_sample=True,
                num_beams=1,
                temperature=1.0,
                top_k=0,
                top_p=self._settings.top_p,
                repetition_penalty=1.0,
                max_new_tokens=self._steps,
                num_return_sequences=job.count,
                pad_token_id=self._tokenizer.eos_token_id,
            )
        return output[:, len(prompt) :].tolist()

    def _text(self, prompt: Tokens, sample: Tokens) -> str:
        """What `sample` adds to the prompt, with a line end in place of an end token."""
        end = next((index for index, token in enumerate(sample) if token in self._special), len(sample))
        # Some tokenisers drop the space before a first word, so decoding starts a token early.
        before = self._tokenizer.decode(prompt[-1:], clean_up_tokenization_spaces=False)
        text = self._tokenizer.decode(prompt[-1:] + sample[:end], clean_up_tokenization_spaces=False)
        return text[len(before) :] + "\n" * (end < len(sample))


class FastWriter(ModelWriter):
    """Samples over stored contexts, and keeps the latest so that a longer story is not read again."""

    def __init__(self, decoder: Decoder, tokenizer: Tokenizer, settings: SearchSettings) -> None:
        super().__init__(decoder.model, tokenizer, settings)
        self._decoder = decoder
        self._earlier: list[Context] = []
        self._current: dict[tuple[int, ...], Context] = {}

    def write(self, jobs: list[Job], at_least: int = 1) -> list[list[str]]:
        written = super().write(jobs, at_least)
        self._earlier, self._current = list(self._current.values()), {}
        return written

    def _sample(self, jobs: list[Job], prompts: list[Tokens]) -> list[list[Tokens]]:
        draws = []
        for job, prompt in zip(jobs, prompts, strict=True):
            if tuple(prompt) not in self._current:
                self._current[tuple(prompt)] = self._decoder.read(prompt, self._earlier)
            context = self._current[tuple(prompt)]
            context = self._decoder.remember(context, job.memory) if job.memory else context
            draws.append(Draw(context, job.count, job.generator, partial(self._is_done, prompt)))
        return sample_tokens(self._decoder, draws, self._steps, self._settings.top_p)

    def _is_done(self, prompt: Tokens, sample: Tokens) -> bool:
        text = self._text(prompt, sample)
        return sample[-1] in self._special or not text[:1].isspace() or is_settled(text)


def recent_tokens(tokenizer: Tokenizer, story: Sequence[str], room: int) -> Tokens:
    """The end of the story, in at most `room` tokens. Whole sentences leave, the oldest first."""
    first = max(0, len(story) - room) // _WINDOW_STRIDE * _WINDOW_STRIDE
    sentences = tokenise(tokenizer, story[first:])
    start, total = 0, sum(map(len, sentences))
    while start < len(sentences) - 1 and (total > room or (start % _WINDOW_STRIDE and total > room * 3 // 4)):
        total -= len(sentences[start])
        start += 1
    return list(chain.from_iterable(sentences[start:]))[-room:]


def _is_new_sentence(last: str, sentence: str) -> bool:
    """A lower-case start goes on with the last sentence, unless the story is written that way."""
    return not sentence[0].islower() or last.islower()
