"""A wrapper around BART for teacher-forced losses and constrained decoding."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from more_itertools import flatten
from pydantic import PositiveInt
from torch import Tensor, nn
from transformers import GenerationConfig, LogitsProcessorList

from tdvae_stories.lm.inference_copy import InferenceCopy, SharedLayers
from tdvae_stories.lm.lora import add_lora
from tdvae_stories.lm.ragged import Tokens, encoder_inputs, pad_tokens
from tdvae_stories.storage.hub import BaseModel, Hub
from tdvae_stories.storage.settings import Dropout, Settings
from tdvae_stories.storylines.grammar import Form, Grammar

_FORBIDDEN = -1e4


@dataclass
class PlanAndWriteConfig(Settings):
    name: str = "facebook/bart-base"
    """The BART that the storyline model and the story model both start from: a Hub id or a folder."""
    tuning: Literal["lora", "full"] = "lora"
    """Whether to train LoRA adapters or all the weights of each BART."""
    lora_rank: PositiveInt = 8
    """The rank of the LoRA adapters."""
    dropout: Dropout = 0.1
    """The dropout rate during training."""
    markers: bool = True
    """Whether the model sees the time order as markers. Without them it is the paper's vanilla model."""
    revision: str | None = None
    """The base model's commit, or a hash of its folder. It is filled in at the first load, and checked from then on."""


def load_barts(config: PlanAndWriteConfig, grammar: Grammar, hub: Hub) -> tuple["Bart", "Bart"]:
    """Load the storyline model and the story model. With LoRA they share the base weights and their quantised copy."""
    dropouts = dict.fromkeys(("dropout", "attention_dropout", "activation_dropout"), config.dropout)
    first = hub.load_model(config.name, "AutoModelForSeq2SeqLM", config.revision, **dropouts)
    first.generation_config = GenerationConfig()  # BART's own forces a first token and bans repeated trigrams
    if config.tuning == "full":
        return Bart(first, grammar, InferenceCopy()), Bart(copy.deepcopy(first), grammar, InferenceCopy())
    second = copy.deepcopy(first, {id(weight): weight for weight in first.parameters()})
    add_lora(first, config.lora_rank, first.base_model)
    add_lora(second, config.lora_rank, second.base_model)
    shared: SharedLayers = {}
    return Bart(first, grammar, InferenceCopy(shared)), Bart(second, grammar, InferenceCopy(shared))


class Bart(nn.Module):
    def __init__(self, lm: BaseModel, grammar: Grammar, copied: InferenceCopy) -> None:
        super().__init__()
        self.lm = lm
        self._grammar = grammar
        self._copy = copied
        self.precision = "float32"
        """That of the frozen linear layers on a CPU. In another, training has no dropout."""
        self._start = [self.lm.config.decoder_start_token_id, self.lm.config.bos_token_id]
        self.room: int = self.lm.config.max_position_embeddings - len(self._start) - 1
        """The maximum number of tokens in a source or a target."""

    def token_losses(
        self, sources: Sequence[Tokens], targets: Sequence[Tokens], given: Sequence[int] | None = None
    ) -> list[Tensor]:
        """Return the loss on each target's tokens. The decoder reads the first `given` of each without scoring them."""
        scored = [target[count:] for target, count in zip(targets, given or [0] * len(targets), strict=True)]
        return _losses(self._logits(sources, targets, [len(tokens) for tokens in scored]), scored)

    def sample_log_probs(self, sources: Sequence[Tokens], forms: Sequence[Form], samples: Sequence[Tokens]) -> Tensor:
        """Return [B]: the log-probability that `write` draws each sample at temperature 1."""
        log_probs = self._logits(sources, samples, [len(sample) for sample in samples]).log_softmax(-1)
        steps = [(form, row[:place]) for form, row in zip(forms, samples, strict=True) for place in range(len(row))]
        constrained = self._grammar.constrain(log_probs, *zip(*steps, strict=True))
        return -torch.stack([losses.sum() for losses in _losses(constrained, samples)])

    def write(
        self,
        sources: Sequence[Tokens],
        forms: Sequence[Form],
        beam: int = 1,
        temperature: float = 0.0,
        generators: Sequence[torch.Generator | None] | None = None,
    ) -> list[Tokens]:
        """Decode under the forms' constraints, by beam search or, at a temperature above 0, by sampling.

        Each row samples with its own generator.
        """
        beam = 1 if temperature else beam
        config = self.lm.config

        def constrain(tokens: Tensor, scores: Tensor) -> Tensor:
            rows = [form for form in forms for _ in range(beam)]
            written = tokens[:, len(self._start) :].tolist()
            scores = self._grammar.constrain(scores.log_softmax(-1), rows, written)
            # Where few tokens are allowed, spare beams take forbidden ones. None may end, or the search would stop.
            may_end = scores[:, config.eos_token_id] > _FORBIDDEN
            scores = scores.clamp(min=_FORBIDDEN)
            scores[~may_end, config.eos_token_id] = -torch.inf
            if temperature:  # the Gumbel-max trick turns greedy decoding into sampling
                uniform = [
                    # A finished row draws nothing, or its generator would depend on the rows beside it.
                    torch.zeros(len(scores[0]))
                    if config.eos_token_id in row
                    else torch.rand(len(scores[0]), generator=rng)
                    for row, rng in zip(written, generators or [None] * len(forms), strict=True)
                ]
                scores = scores / temperature - (-torch.stack(uniform).clamp(min=1e-20).to(scores.device).log()).log()
            return scores

        options = GenerationConfig(
            do_sample=False,
            num_beams=beam,
            max_new_tokens=max(form.room for form in forms) + 1,
            decoder_start_token_id=self._start[0],
            eos_token_id=config.eos_token_id,
            pad_token_id=config.pad_token_id,
            **({"early_stopping": True} if beam > 1 else {}),
        )
        with torch.no_grad():
            outputs = self._copy.of(self.lm, self.precision).generate(
                **encoder_inputs(sources, self.lm.device),
                decoder_input_ids=torch.tensor([self._start] * len(sources), device=self.lm.device),
                generation_config=options,
                logits_processor=LogitsProcessorList([constrain]),
            )
        return [row[: row.index(config.eos_token_id)] for row in outputs[:, len(self._start) :].tolist()]

    def _logits(self, sources: Sequence[Tokens], targets: Sequence[Tokens], counts: Sequence[int]) -> Tensor:
        """Return the logits [sum(counts), V] of each target's last `count` tokens. Padding skips the LM head."""
        inputs = [[*self._start, *target[:-1]] for target in targets]
        lm = self.lm if self.precision == "float32" else self._copy.of(self.lm, self.precision)
        states = lm.model(
            **encoder_inputs(sources, self.lm.device),
            decoder_input_ids=pad_tokens(inputs, self.lm.device),
            use_cache=False,
        ).last_hidden_state
        rows = [row[len(read) - count : len(read)] for row, read, count in zip(states, inputs, counts, strict=True)]
        return (lm.lm_head(torch.cat(rows)) + self.lm.final_logits_bias).float()


def _losses(logits: Tensor, targets: Sequence[Tokens]) -> list[Tensor]:
    labels = torch.tensor(list(flatten(targets)), device=logits.device)
    return list(
        nn.functional.cross_entropy(logits, labels, reduction="none").split([len(target) for target in targets])
    )
