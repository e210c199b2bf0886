"""Causal language models as writers: through transformers' `generate`, which serves any, or on the fast sampler."""

from functools import cache, partial

import torch
from torch import Tensor

from tdvae_stories.generation.settings import SearchSettings
from tdvae_stories.generation.writers.base import CandidateRequest, Writer
from tdvae_stories.generation.writers.kv_cache import Decoder, KVCache
from tdvae_stories.generation.writers.nucleus import draw_nucleus
from tdvae_stories.generation.writers.prompts import build_prompt
from tdvae_stories.generation.writers.sampler import SampleRequest, sample_tokens
from tdvae_stories.generation.writers.token_rules import TokenRules
from tdvae_stories.generation.writers.whole_sentence import first_sentence, is_settled
from tdvae_stories.models.causal_lm import tokenise, window_size
from tdvae_stories.models.ragged import Tokens
from tdvae_stories.storage.base_models import BaseModel, Tokenizer

_TOKENS_PAST_THE_END = 4  # read to be sure that a sentence has ended


class CausalWriter(Writer):
    """Samples with transformers' `generate`. `reads_hints` says that the model knows those of `models/hints.py`."""

    def __init__(
        self, model: BaseModel, tokenizer: Tokenizer, settings: SearchSettings, reads_hints: bool = False
    ) -> None:
        self._model, self._tokenizer, self._settings, self._reads_hints = model, tokenizer, settings, reads_hints
        self._steps = settings.max_tokens + _TOKENS_PAST_THE_END
        window = window_size(model, is_hooked=isinstance(self, FastWriter))
        self._room = window - self._steps - 1
        if self._room < 1:
            raise ValueError(f"max_tokens={settings.max_tokens} fills the writer's window of {window}")
        ends = model.generation_config.eos_token_id
        self._end_tokens = {*tokenizer.all_special_ids, *(ends if isinstance(ends, list) else [ends])}

    def attempt(self, requests: list[CandidateRequest]) -> list[list[str]]:
        prompts = [build_prompt(self._tokenizer, request, self._room, self._reads_hints) for request in requests]
        return [
            self._usable(request, [self._text(request, prompt, sample) for sample in samples])
            for request, prompt, samples in zip(requests, prompts, self._sample(requests, prompts), strict=True)
        ]

    def _usable(self, request: CandidateRequest, texts: list[str]) -> list[str]:
        # Without white space first, a sample goes on with the last word or closes its quote.
        found = [first_sentence(text) for text in texts if text[:1].isspace() and is_settled(text)]
        # So does one that starts in lower case, unless the story is written that way.
        is_lower_case = bool(request.story) and request.story[-1].islower()
        sentences = [sentence for sentence in found if sentence and (is_lower_case or not sentence[0].islower())]
        lengths = map(len, tokenise(self._tokenizer, sentences))
        return [text for text, length in zip(sentences, lengths, strict=True) if length <= self._settings.max_tokens]

    def _sample(self, requests: list[CandidateRequest], prompts: list[Tokens]) -> list[list[Tokens]]:
        return [self._generate(request, prompt) for request, prompt in zip(requests, prompts, strict=True)]

    def _generate(self, request: CandidateRequest, prompt: Tokens) -> list[Tokens]:
        model, rules, start = self._model, self._rules(prompt), self._unguided(request, prompt)

        def apply_rules(tokens: Tensor, logits: Tensor) -> Tensor:
            samples, unguided = tokens[:, len(prompt) :].tolist(), None
            if start:
                rows = tokens.new_tensor([start + sample for sample in samples])
                unguided = model(input_ids=rows, use_cache=False, logits_to_keep=1).logits[:, -1].float()
            # Drawn here, because transformers would draw from the global generator.
            drawn = draw_nucleus(rules.apply(logits, samples, unguided), self._settings.top_p, request.generator)
            return torch.full_like(logits, -torch.inf).scatter(1, drawn[:, None], 0)

        inputs = torch.tensor([prompt] * request.count, device=model.device)
        output = model.generate(
            inputs,
            attention_mask=torch.ones_like(inputs),
            do_sample=False,
            num_beams=1,
            num_return_sequences=1,
            repetition_penalty=1.0,
            return_dict_in_generate=False,
            logits_processor=[apply_rules],
            max_new_tokens=self._steps,
            pad_token_id=self._tokenizer.eos_token_id,
        )
        return output[:, len(prompt) :].tolist()

    def _rules(self, prompt: Tokens) -> TokenRules:
        @cache
        def word_start(token: int) -> str:
            piece = self._tokenizer.convert_ids_to_tokens(token) or ""
            is_start = piece[:1] in "Ġ▁" and piece[1:2].isalnum()  # how byte-level BPE and SentencePiece spell a space
            return piece[1:] if is_start else ""

        return TokenRules(self._settings, prompt, word_start)

    def _unguided(self, request: CandidateRequest, prompt: Tokens) -> Tokens:
        """What guidance compares the prompt with: its last token and the first words. Empty if it is off."""
        (given,) = tokenise(self._tokenizer, [request.first_words]) if request.first_words else [[]]
        return prompt[:1] + prompt[1:][-1 - len(given) :] if self._settings.guidance else []

    def _text(self, request: CandidateRequest, prompt: Tokens, sample: Tokens) -> str:
        """The candidate so far, with a line end in place of an end token."""
        end = next((index for index, token in enumerate(sample) if token in self._end_tokens), len(sample))
        # Some tokenisers drop the space before a first word, so decoding starts a token early.
        before = self._tokenizer.decode(prompt[-1:], clean_up_tokenization_spaces=False)
        text = self._tokenizer.decode(prompt[-1:] + sample[:end], clean_up_tokenization_spaces=False)
        given = f" {request.first_words}" if request.first_words else ""
        return given + text[len(before) :] + "\n" * (end < len(sample))


class FastWriter(CausalWriter):
    """Samples over stored contexts, and keeps the latest so that a longer story is not read again.

    The model's attention must be hooked, and must pass `fits_fast_sampler`.
    """

    def __init__(
        self, model: BaseModel, tokenizer: Tokenizer, settings: SearchSettings, reads_hints: bool = False
    ) -> None:
        super().__init__(model, tokenizer, settings, reads_hints)
        self._decoder = Decoder(model)
        self._earlier: list[KVCache] = []
        self._current: dict[tuple[int, ...], KVCache] = {}

    def write(self, requests: list[CandidateRequest], at_least: int = 1) -> list[list[str]]:
        written = super().write(requests, at_least)
        self._earlier, self._current = list(self._current.values()), {}
        return written

    def _sample(self, requests: list[CandidateRequest], prompts: list[Tokens]) -> list[list[Tokens]]:
        wanted = []
        for request, prompt in zip(requests, prompts, strict=True):
            context, start = self._prefilled(prompt), self._unguided(request, prompt)
            context = self._decoder.with_memory(context, request.memory) if request.memory else context
            unguided, is_done = self._prefilled(start) if start else None, partial(self._is_done, request, prompt)
            wanted.append(
                SampleRequest(context, request.count, request.generator, is_done, self._rules(prompt), unguided)
            )
        return sample_tokens(self._decoder, wanted, self._steps, self._settings.top_p)

    def _prefilled(self, tokens: Tokens) -> KVCache:
        if tuple(tokens) not in self._current:
            self._current[tuple(tokens)] = self._decoder.prefill(tokens, [*self._earlier, *self._current.values()])
        return self._current[tuple(tokens)]

    def _is_done(self, request: CandidateRequest, prompt: Tokens, sample: Tokens) -> bool:
        text = self._text(request, prompt, sample)
        return sample[-1] in self._end_tokens or not text[:1].isspace() or is_settled(text)
