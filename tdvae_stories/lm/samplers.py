"""Draw many samples from prompts: over a shared KV cache where the model allows it, and else through `generate`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch
from more_itertools import chunked, constrained_batches
from torch import Tensor

from tdvae_stories.lm.architectures import window_size
from tdvae_stories.lm.attention import HOOKED_ATTENTION, KeysValues
from tdvae_stories.lm.inference_copy import inference_copy
from tdvae_stories.lm.kv_cache import DecodeBatch, KVCache, prefill, with_memory
from tdvae_stories.lm.logits_processor import LogitsProcessor
from tdvae_stories.lm.nucleus import draw_nucleus
from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.storage.hub import BaseModel

_CPU_SAMPLES = 128  # more at once are no faster on a CPU
_CACHE_BYTES = 2**31  # for the keys and values of the samples that are drawn at once


@dataclass(frozen=True)
class SampleRequest:
    """A request for `count` samples. It has its own generator, so they do not depend on the rest of the batch."""

    prompt: Tokens
    count: int
    generator: torch.Generator
    processor: LogitsProcessor
    is_done: Callable[[Tokens], bool] = lambda sample: False
    unguided: Tokens = field(default_factory=list)
    """The prompt without the story, for guidance. Either all requests of one call have it, or none has."""
    memory: KeysValues | None = None

    def draw(self, logits: Tensor, samples: Sequence[Tokens], unguided: Tensor | None) -> Tensor:
        """Draw each sample's next token."""
        return draw_nucleus(self.processor(logits, samples, unguided), self.processor.sampling.top_p, self.generator)


class Sampler(Protocol):
    model: BaseModel
    window: int
    """The most tokens in a prompt and a sample together."""

    def sample(self, requests: Sequence[SampleRequest], max_tokens: int) -> list[list[Tokens]]:
        """Return each request's samples."""


class FastSampler:
    """A sampler that prefills each prompt once for all its samples, and reuses that cache when the story grows.

    The model's attention must be hooked, and it must pass `fits_fast_sampler`.
    """

    def __init__(self, model: BaseModel) -> None:
        self.model = model
        self.window = window_size(model.config, is_hooked=True)
        self._contexts: dict[tuple[int, ...], KVCache] = {}

    def sample(self, requests: Sequence[SampleRequest], max_tokens: int) -> list[list[Tokens]]:
        self._prefill([prompt for request in requests for prompt in (request.prompt, request.unguided) if prompt])
        row_bytes = max_tokens * sum(2 * keys[:, :, 0].nbytes for keys, _ in self._context(requests[0].prompt).layers)
        at_once = max(1, _CACHE_BYTES // (2 * row_bytes if requests[0].unguided else row_bytes))
        if self.model.device.type == "cpu":
            at_once = min(at_once, _CPU_SAMPLES)
        results: list[list[Tokens]] = [[[] for _ in range(request.count)] for request in requests]
        pieces = [
            (request, piece)
            for request, samples in zip(requests, results, strict=True)
            for piece in chunked(samples, at_once)
        ]
        for batch in constrained_batches(pieces, at_once, get_len=lambda piece: len(piece[1])):
            self._grow(batch, max_tokens)
        return results

    def _prefill(self, prompts: list[Tokens]) -> None:
        """Read the prompts. The earlier ones are then dropped, unless this is only another try at some of them."""
        wanted = dict.fromkeys(map(tuple, prompts))
        if new := [prompt for prompt in wanted if prompt not in self._contexts]:
            for prompt in new:
                self._contexts[prompt] = prefill(self.model, list(prompt), self._contexts.values())
            self._contexts = {prompt: self._contexts[prompt] for prompt in wanted}

    def _context(self, prompt: Tokens, memory: KeysValues | None = None) -> KVCache:
        context = self._contexts[tuple(prompt)]
        return with_memory(self.model, context, memory) if memory else context

    @torch.inference_mode()
    def _grow(self, batch: Sequence[tuple[SampleRequest, list[Tokens]]], max_tokens: int) -> None:
        """Grow the samples in place. With guidance each has a second row, and those follow all the first ones."""
        contexts = [self._context(request.prompt, request.memory) for request, _ in batch]
        contexts += [self._context(request.unguided) for request, _ in batch if request.unguided]
        copies = len(contexts) // len(batch)
        rows = DecodeBatch(self.model, contexts, [len(samples) for _, samples in batch] * copies, max_tokens)
        logits = [context.logits.expand(count, -1) for context, count in zip(contexts, rows.counts, strict=True)]
        for length in range(1, max_tokens + 1):
            for index, (request, samples) in enumerate(batch):
                if samples:
                    unguided = logits[len(batch) + index] if request.unguided else None
                    tokens = request.draw(logits[index], samples, unguided).tolist()
                    for sample, token in zip(samples, tokens, strict=True):
                        sample.append(token)
            goes_on = [not request.is_done(sample) for request, samples in batch for sample in samples]
            if not any(goes_on) or length == max_tokens:
                return
            if not all(goes_on):  # a row costs nothing more once it is done
                rows.keep([row for row, stays in enumerate(goes_on * copies) if stays])
                stays = iter(goes_on)
                batch = [(request, [sample for sample in samples if next(stays)]) for request, samples in batch]
            latest = [sample[-1] for _, samples in batch for sample in samples]
            logits = list(rows.decode_one_token(latest * copies).split(rows.counts))


class GenerateSampler:
    """Samples through transformers' `generate`, which serves any architecture."""

    def __init__(self, model: BaseModel) -> None:
        self.model = model
        self.window = window_size(model.config)

    def sample(self, requests: Sequence[SampleRequest], max_tokens: int) -> list[list[Tokens]]:
        return [self._generate(request, max_tokens) for request in requests]

    def _generate(self, request: SampleRequest, max_tokens: int) -> list[Tokens]:
        def force_our_draw(tokens: Tensor, logits: Tensor) -> Tensor:
            """Force our own sample, since transformers would draw from the global generator."""
            samples = tokens[:, len(request.prompt) :].tolist()
            unguided = None
            if request.unguided:
                rows = tokens.new_tensor([request.unguided + sample for sample in samples])
                unguided = self.model(input_ids=rows, use_cache=False, logits_to_keep=1).logits[:, -1].float()
            return torch.full_like(logits, -torch.inf).scatter(1, request.draw(logits, samples, unguided)[:, None], 0)

        inputs = torch.tensor([request.prompt] * request.count, device=self.model.device)
        output = self.model.generate(
            inputs,
            attention_mask=torch.ones_like(inputs),
            do_sample=False,
            num_beams=1,
            num_return_sequences=1,
            repetition_penalty=1.0,
            return_dict_in_generate=False,
            logits_processor=[force_our_draw],
            max_new_tokens=max_tokens,
            pad_token_id=request.prompt[0],
        )
        return output[:, len(request.prompt) :].tolist()


@torch.no_grad()
def fits_fast_sampler(model: BaseModel) -> bool:
    """Test whether `FastSampler` gives the model's own logits. Not every architecture uses plain attention alone."""
    if not model.is_backend_compatible():
        return False
    tokens = list(range(1, 9))
    copied = inference_copy(model, None)
    expected = copied(input_ids=torch.tensor([tokens], device=model.device), use_cache=False).logits[:, -1].float()
    try:
        copied.set_attn_implementation(HOOKED_ATTENTION)
        fast = DecodeBatch(copied, [prefill(copied, tokens[:-1])], [1], 1).decode_one_token(tokens[-1:])
    except (RuntimeError, TypeError, ValueError, IndexError):
        return False
    return bool((fast - expected).norm() <= max(1e-3, 8 * torch.finfo(model.dtype).eps) * expected.norm())
