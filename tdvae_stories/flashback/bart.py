"""One BART: its loss on a target, and its output in a given form."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForSeq2SeqLM, GenerationConfig, LogitsProcessorList

from tdvae_stories.training.flashback.config import WriterConfig
from tdvae_stories.flashback.grammar import Form, Grammar
from tdvae_stories.models.inference_copy import inference_copy, weights_identity
from tdvae_stories.models.adapters import add_lora
from tdvae_stories.models.causal_lm import load_model
from tdvae_stories.models.ragged import Tokens, encoder_inputs, pad_tokens

_FORBIDDEN = -1e4


class Bart(nn.Module):
    def __init__(self, config: WriterConfig, grammar: Grammar) -> None:
        super().__init__()
        dropouts = dict.fromkeys(("dropout", "attention_dropout", "activation_dropout"), config.dropout)
        self.lm, self._grammar = load_model(config.name, AutoModelForSeq2SeqLM, **dropouts), grammar
        self.lm.generation_config = GenerationConfig()  # BART's own forces a first token and bans repeated trigrams
        if config.tuning == "lora":
            add_lora(self.lm, config.lora_rank)
        self._decoder = _LatestCopy()
        self._start = [self.lm.config.decoder_start_token_id, self.lm.config.bos_token_id]
        self.room: int = self.lm.config.max_position_embeddings - len(self._start) - 1
        """The most tokens in a source or a target."""

    def token_losses(
        self, sources: Sequence[Tokens], targets: Sequence[Tokens], given: Sequence[int] | None = None
    ) -> list[Tensor]:
        """For each target's tokens. The first `given` of each are read by the decoder, and not scored."""
        scored = [target[count:] for target, count in zip(targets, given or [0] * len(targets), strict=True)]
        return _losses(self._logits(sources, targets, [len(tokens) for tokens in scored]), scored)

    def sample_log_probs(self, sources: Sequence[Tokens], forms: Sequence[Form], samples: Sequence[Tokens]) -> Tensor:
        """[B]: how likely `write` is to sample each, at temperature 1."""
        log_probs = self._logits(sources, samples, [len(sample) for sample in samples]).log_softmax(-1)
        steps = [(form, own[:place]) for form, own in zip(forms, samples, strict=True) for place in range(len(own))]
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
        """By beam search, or, at a temperature above 0, by sampling with each row's own generator."""
        beam, config = 1 if temperature else beam, self.lm.config

        def constrain(tokens: Tensor, scores: Tensor) -> Tensor:
            rows, written = [form for form in forms for _ in range(beam)], tokens[:, len(self._start) :].tolist()
            scores = self._grammar.constrain(scores.log_softmax(-1), rows, written)
            # Where few tokens are allowed, spare beams take forbidden ones. None may end, or the search would stop.
            may_end = scores[:, config.eos_token_id] > _FORBIDDEN
            scores = scores.clamp(min=_FORBIDDEN)
            scores[~may_end, config.eos_token_id] = -torch.inf
            if temperature:  # the best after Gumbel noise is a sample
                uniform = [torch.rand(scores.shape[1], generator=own) for own in generators or [None] * len(forms)]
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
        with torch.no_grad(), torch.autocast("cpu", enabled=False):  # the packed weights are float32
            outputs = self._decoder.of(self.lm).generate(
                **encoder_inputs(sources, self.lm.device),
                decoder_input_ids=torch.tensor([self._start] * len(sources), device=self.lm.device),
                generation_config=options,
                logits_processor=LogitsProcessorList([constrain]),
            )
        return [row[: row.index(config.eos_token_id)] for row in outputs[:, len(self._start) :].tolist()]

    def _logits(self, sources: Sequence[Tokens], targets: Sequence[Tokens], counts: Sequence[int]) -> Tensor:
        """[sum of counts, V], for each target's last tokens. Padding never reaches the output layer."""
        inputs = [[*self._start, *target[:-1]] for target in targets]
        states = self.lm.model(
            **encoder_inputs(sources, self.lm.device),
            decoder_input_ids=pad_tokens(inputs, self.lm.device),
            use_cache=False,
        ).last_hidden_state
        rows = [own[len(read) - count : len(read)] for own, read, count in zip(states, inputs, counts, strict=True)]
        return (self.lm.lm_head(torch.cat(rows)) + self.lm.final_logits_bias).float()


class _LatestCopy:
    def __init__(self) -> None:
        self._copy: Any = None
        self._is_for: Any = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _LatestCopy, ()  # packed weights can be neither copied nor pickled

    def of(self, model: Any) -> Any:
        if (identity := weights_identity(model)) != self._is_for:
            self._copy, self._is_for = inference_copy(model, merge_lora=True), identity
        return self._copy


def _losses(logits: Tensor, targets: Sequence[Tokens]) -> list[Tensor]:
    labels = torch.tensor([token for target in targets for token in target], device=logits.device)
    return list(nn.functional.cross_entropy(logits, labels, reduction="none").split([len(own) for own in targets]))
