"""A causal language model in this process, as a writer."""

from collections.abc import Callable, Sequence
from functools import partial

import torch

from tdvae_stories.generation.filters import is_settled
from tdvae_stories.generation.writers.base import Writer, WriterRequest
from tdvae_stories.generation.writers.prompts import Prompt, chat_prompt, plain_prompt
from tdvae_stories.lm.logits_processor import LogitsProcessor
from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.lm.samplers import Sampler, SampleRequest
from tdvae_stories.lm.tokens import decode_after, running_tokens
from tdvae_stories.models.memory import Memory
from tdvae_stories.storage.hub import Tokenizer
from tdvae_stories.text import split_sentences
from tdvae_stories.text.words import words

_TOKENS_PAST_THE_END = 4  # read to be sure that a sentence has ended


class LocalWriter(Writer):
    """Samples the next sentence from a causal model.

    Args:
        sampler: Draws from the model.
        tokenizer: The model's tokenizer.
        build_prompt: One of those in `prompts.py`, by what the model was trained on.
        memory: Turns a request's plan into keys and values for this model.
    """

    def __init__(
        self,
        sampler: Sampler,
        tokenizer: Tokenizer,
        build_prompt: Callable[[Tokenizer, WriterRequest, int], Prompt] = plain_prompt,
        memory: Memory | None = None,
    ) -> None:
        self._sampler = sampler
        self._tokenizer = tokenizer
        self._build_prompt = build_prompt
        self._memory = memory
        ends = sampler.model.generation_config.eos_token_id
        self._end_tokens = {*tokenizer.all_special_ids, *(ends if isinstance(ends, list) else [ends])}

    def write(self, request: WriterRequest) -> list[str]:
        return self.write_many([request])[0]

    @torch.no_grad()
    def write_many(self, requests: Sequence[WriterRequest]) -> list[list[str]]:
        longest = requests[0].sampling.max_tokens
        steps = longest + _TOKENS_PAST_THE_END
        if (room := self._sampler.window - steps - 1) < 1:
            raise ValueError(f"max_tokens={longest} fills the writer's window of {self._sampler.window}")
        wanted = [self._sample_request(request, room) for request in requests]
        answers = []
        for request, asked, samples in zip(requests, wanted, self._sampler.sample(wanted, steps), strict=True):
            texts = [self._text(request, asked.prompt, sample) for sample in samples]
            # Without white space first, a sample goes on with the last word or closes its quote.
            ended = [text for text in texts if text[:1].isspace() and is_settled(text)]
            most = longest + self._length(request.first_words)
            answers.append([text for text in ended if self._length(text) <= most])
        return answers

    def _length(self, text: str) -> int:
        """Return the number of tokens in the first sentence."""
        return len(running_tokens(self._tokenizer, split_sentences(text)[:1]))

    def _sample_request(self, request: WriterRequest, room: int) -> SampleRequest:
        prompt, said, unguided = self._build_prompt(self._tokenizer, request, room)
        wanted = request.revision.sentence if request.revision else request.outline[0] if request.is_due else ""
        slots = word_bias = None
        if self._memory and request.plan is not None:
            slots = self._memory(request.plan[None])
            word_bias = self._memory.word_bias(self._sampler.model, request.plan[None])
        return SampleRequest(
            prompt,
            request.count,
            torch.Generator().manual_seed(request.seed),
            LogitsProcessor(
                request.sampling, said, self._tokenizer.convert_ids_to_tokens, word_bias, set(words(wanted))
            ),
            partial(self._is_done, request, prompt),
            unguided=unguided if request.sampling.guidance else [],
            memory=slots,
        )

    def _is_done(self, request: WriterRequest, prompt: Tokens, sample: Tokens) -> bool:
        text = self._text(request, prompt, sample)
        return sample[-1] in self._end_tokens or not text[:1].isspace() or is_settled(text)

    def _text(self, request: WriterRequest, prompt: Tokens, sample: Tokens) -> str:
        """Decode the candidate so far, with a line end in place of an end token."""
        end = next((index for index, token in enumerate(sample) if token in self._end_tokens), None)
        text = decode_after(self._tokenizer, prompt[-1], sample[:end]) + ("" if end is None else "\n")
        if request.first_words:
            return f" {request.first_words}{text}"
        # An answer starts with no space. One that starts with a quote is not given one, and so is dropped.
        is_answer = request.is_direct and self._build_prompt is chat_prompt and text[:1].isalnum()
        return f" {text}" if is_answer or not request.story else text
