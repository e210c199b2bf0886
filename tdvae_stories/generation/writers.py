"""Sources of candidate sentences: a causal model on the fast path, one on transformers' own, or a user's function."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from itertools import chain

import torch

from tdvae_stories.generation.decoder import Context, Decoder
from tdvae_stories.generation.sampler import sample_tokens
from tdvae_stories.generation.settings import SearchSettings
from tdvae_stories.generation.whole_sentence import first_sentence, is_settled
from tdvae_stories.models.attention import KeysValues
from tdvae_stories.models.causal_lm import CausalModel, Tokenizer, start_token, tokenise, window_size
from tdvae_stories.models.ragged import Tokens
from tdvae_stories.text import split_sentences

WriterFunction = Callable[[list[str], int], Sequence[str]]
"""(the story's sentences so far, how many) -> candidates for the next sentence."""

_ROUNDS = 8
_WINDOW_STRIDE = 8  # sentences leave the window this many at a time, so the cache outlives most steps
_TOKENS_PAST_THE_END = 4  # read to be sure that a sentence has ended


class Writer(ABC):
    @abstractmethod
    def attempt(self, story: list[str], count: int, memory: KeysValues | None) -> list[str]:
        """The usable sentences among `count` tries."""

    def write(self, story: list[str], count: int, memory: KeysValues | None = None, at_least: int = 1) -> list[str]:
        """Up to `count` sentences. Tries again a few times while there are fewer than `at_least`."""
        sentences = self.attempt(story, count, memory)
        for _ in range(_ROUNDS):
            if len(sentences) >= at_least:
                break
            sentences += self.attempt(story, max(4, 2 * (count - len(sentences))), memory)
        return sentences[:count]


class FunctionWriter(Writer):
    def __init__(self, function: WriterFunction) -> None:
        self._function = function

    def attempt(self, story: list[str], count: int, memory: KeysValues | None) -> list[str]:
        texts = self._function(list(story), count)
        if isinstance(texts, str):
            raise TypeError("the writer should return a list of sentences, not one string")
        return [sentences[0] for sentences in map(split_sentences, texts) if sentences]


class ModelWriter(Writer):
    """Samples with transformers' `generate`, which serves any causal model."""

    def __init__(self, model: CausalModel, tokenizer: Tokenizer, settings: SearchSettings, generator: torch.Generator):
        self._model, self._tokenizer, self._settings, self._generator = model, tokenizer, settings, generator
        self._steps = settings.max_tokens + _TOKENS_PAST_THE_END
        self._room = window_size(model) - self._steps - 1
        self._special = set(tokenizer.all_special_ids)
        if self._room < 1:
            raise ValueError(
                f"max_tokens={settings.max_tokens} fills the writer's window of {window_size(model)} tokens"
            )

    def attempt(self, story: list[str], count: int, memory: KeysValues | None) -> list[str]:
        prompt = [start_token(self._tokenizer), *recent_tokens(self._tokenizer, story, self._room)]
        texts = [self._text(prompt, sample) for sample in self._sample(prompt, count, memory)]
        # Without white space first, a sample goes on with the last word or closes its quote.
        found = [first_sentence(text) for text in texts if text[:1].isspace() and is_settled(text)]
        sentences = [sentence for sentence in found if sentence and _is_new_sentence(story[-1], sentence)]
        lengths = map(len, tokenise(self._tokenizer, sentences))
        return [text for text, length in zip(sentences, lengths, strict=True) if length <= self._settings.max_tokens]

    def _sample(self, prompt: Tokens, count: int, memory: KeysValues | None) -> list[Tokens]:
        inputs = torch.tensor([prompt], device=self._model.device)
        with torch.random.fork_rng():
            torch.manual_seed(int(torch.randint(2**62, (), generator=self._generator)))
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
                num_return_sequences=count,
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
    """Samples over one stored context, and keeps the latest contexts so that a longer story is not read again."""

    def __init__(
        self, decoder: Decoder, tokenizer: Tokenizer, settings: SearchSettings, generator: torch.Generator
    ) -> None:
        super().__init__(decoder.model, tokenizer, settings, generator)
        self._decoder = decoder
        # Room for all of the last step's paths, and this step's so far.
        self._contexts: deque[Context] = deque(maxlen=2 * settings.beam - 1)

    def _sample(self, prompt: Tokens, count: int, memory: KeysValues | None) -> list[Tokens]:
        if not self._contexts or self._contexts[-1].tokens != prompt:
            self._contexts.append(self._decoder.read(prompt, self._contexts))
        context = self._contexts[-1] if memory is None else self._decoder.remember(self._contexts[-1], memory)

        def is_done(sample: Tokens) -> bool:
            text = self._text(prompt, sample)
            return sample[-1] in self._special or not text[:1].isspace() or is_settled(text)

        return sample_tokens(self._decoder, context, count, self._steps, self._settings.top_p, self._generator, is_done)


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
