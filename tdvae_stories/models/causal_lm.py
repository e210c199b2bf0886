"""Load any Hugging Face causal model, tokenise for it, and ask how likely it finds a text."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from tdvae_stories.models.ragged import Tokens, length_groups, pad_tokens

CausalModel = Any
Tokenizer = Any
_LONGEST_WINDOW = 2048


@contextmanager
def _loading(name: str) -> Iterator[None]:
    bars_were_on = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot load the language model {name!r}: {str(error).splitlines()[0]}") from error
    finally:
        if bars_were_on:
            logging.enable_progress_bar()


def load_model(name: str, kind: Any = AutoModelForCausalLM, **options: Any) -> CausalModel:
    with _loading(name):
        return kind.from_pretrained(name, dtype=torch.float32, use_safetensors=True, **options)


def load_tokenizer(name: str) -> Tokenizer:
    with _loading(name):
        return AutoTokenizer.from_pretrained(name)


def tokenise(tokenizer: Tokenizer, sentences: Sequence[str]) -> list[Tokens]:
    """Each sentence gets a leading space, so that their tokens join into running text. "<|endoftext|>" is just text."""
    if not sentences:
        return []
    spaced = [" " + sentence for sentence in sentences]
    return tokenizer(spaced, add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]


def start_token(tokenizer: Tokenizer) -> int:
    return tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id


def window_size(model: CausalModel) -> int:
    limits = (getattr(model.config, name, None) for name in ("max_position_embeddings", "sliding_window"))
    return min([_LONGEST_WINDOW, *filter(None, limits)])


def token_log_probs(model: CausalModel, prefixes: Sequence[Tokens], targets: Sequence[Tokens]) -> list[Tensor]:
    """log p of each target's tokens after its prefix, which is never empty. What the window cannot hold is dropped."""
    window = window_size(model)
    targets = [target[:window] for target in targets]
    inputs = [(prefix + target)[:-1][-window:] for prefix, target in zip(prefixes, targets, strict=True)]
    results: dict[int, Tensor] = {}
    for group in length_groups([len(tokens) for tokens in inputs], model.device):
        padded = pad_tokens([inputs[index] for index in group], model.device)
        hidden = model.base_model(input_ids=padded, use_cache=False).last_hidden_state
        # The output layer is a third of GPT-2's work, so only the targets' positions go through it.
        spans = [(len(inputs[index]) - len(targets[index]), len(inputs[index])) for index in group]
        rows = torch.cat([states[start:end] for states, (start, end) in zip(hidden, spans, strict=True)])
        labels = torch.tensor([token for index in group for token in targets[index]], device=model.device)
        log_probs = label_log_probs(model, rows, labels)
        results.update(zip(group, log_probs.split([end - start for start, end in spans]), strict=True))
    return [results[index] for index in range(len(inputs))]


def continuation_log_probs(model: CausalModel, prefix: Tokens, targets: Sequence[Tokens]) -> list[Tensor]:
    """`token_log_probs` for targets that share one prefix, which is read once."""
    window, device = window_size(model), model.device
    targets = [target[: window // 2] for target in targets]
    prefix = prefix[-(window - max(map(len, targets))) :]
    # One row holds the prefix and then every branch. A branch sees the prefix and itself.
    pieces = [prefix[:-1], *([prefix[-1], *target[:-1]] for target in targets)]
    branch = torch.repeat_interleave(torch.tensor([len(piece) for piece in pieces], device=device))
    visible = ((branch[:, None] == branch) | (branch == 0)).tril()
    hidden = model.base_model(
        input_ids=torch.tensor([list(chain.from_iterable(pieces))], device=device),
        position_ids=(visible.sum(1) - 1)[None],
        attention_mask=torch.where(visible, 0.0, -torch.inf)[None, None].to(model.dtype),
        use_cache=False,
    ).last_hidden_state
    labels = torch.tensor(list(chain.from_iterable(targets)), device=device)
    return list(label_log_probs(model, hidden[0, len(pieces[0]) :], labels).split([len(target) for target in targets]))


def label_log_probs(model: CausalModel, hidden: Tensor, labels: Tensor) -> Tensor:
    """[T, H], [T] -> [T]."""
    logits = model.get_output_embeddings()(hidden).float()
    return -torch.nn.functional.cross_entropy(logits, labels, reduction="none")
