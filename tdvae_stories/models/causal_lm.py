"""Tokenise for any Hugging Face causal model, and ask how likely it finds a text."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from tdvae_stories.models.ragged import Tokens, length_groups, pad_tokens
from tdvae_stories.storage.base_models import BaseModel, Tokenizer

_LONGEST_WINDOW = 2048


def tokenise(tokenizer: Tokenizer, sentences: Sequence[str]) -> list[Tokens]:
    """Each sentence's tokens as they stand in running text, after a space. "<|endoftext|>" is just text."""
    # Some tokenisers add a space of their own to the start of a text, so each sentence follows a word that is cut off.
    lead, *texts = encode_texts(tokenizer, ["a", *(f"a {sentence}" for sentence in sentences)])
    return [tokens[len(lead) :] for tokens in texts]


def encode_texts(tokenizer: Tokenizer, texts: Sequence[str]) -> list[Tokens]:
    """Each text's tokens as it stands, with no special token."""
    return tokenizer(list(texts), add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]


def start_token(tokenizer: Tokenizer) -> int:
    return tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id


def window_size(model: BaseModel, is_hooked: bool = False) -> int:
    """The most tokens to give the model. Hooked attention never slides, so a sliding window limits only that."""
    config = model.config.get_text_config()
    names = ["max_position_embeddings", "sliding_window"] if is_hooked else ["max_position_embeddings"]
    return min([_LONGEST_WINDOW, *filter(None, (getattr(config, name, None) for name in names))])


def token_log_probs(model: BaseModel, prefixes: Sequence[Tokens], targets: Sequence[Tokens]) -> list[Tensor]:
    """log p of each target's tokens after its prefix, which is never empty. What the window cannot hold is dropped."""
    window = window_size(model)
    targets = [target[:window] for target in targets]
    inputs = [(prefix + target)[:-1][-window:] for prefix, target in zip(prefixes, targets, strict=True)]
    results: dict[int, Tensor] = {}
    for group in length_groups([len(tokens) for tokens in inputs], model.device):
        padded = pad_tokens([inputs[index] for index in group], model.device)  # [N, T]
        # The output layer is a third of a small model's work, so what comes before every target skips it.
        first = min(len(inputs[index]) - len(targets[index]) for index in group)
        kept = padded.shape[1] - first
        logits = model(input_ids=padded, use_cache=False, logits_to_keep=kept).logits[:, -kept:]  # [N, kept, V]
        for index, row in zip(group, logits, strict=True):
            labels, end = torch.tensor(targets[index], device=model.device), len(inputs[index]) - first
            results[index] = -nn.functional.cross_entropy(
                row[end - len(labels) : end].float(), labels, reduction="none"
            )
    return [results[index] for index in range(len(inputs))]


def gpt2_log_probs(gpt2: BaseModel, hidden: Tensor, labels: Tensor) -> Tensor:
    """GPT-2's last states [T, H] and the tokens [T] that follow them -> log p [T]."""
    return -nn.functional.cross_entropy(output_layer(gpt2)(hidden), labels, reduction="none")


def output_layer(model: BaseModel) -> Callable[[Tensor], Tensor]:
    """Return the function from last states to float32 logits, up to a constant in each row.

    GPT-2's logits share an offset near -100, where 16 bits are too coarse. Taking it away changes no probability.
    """
    head = model.get_output_embeddings()
    if type(head) is nn.Linear and (head.weight.dtype.itemsize < 4 or torch.is_autocast_enabled(model.device.type)):
        centred = head.weight - head.weight.mean(0)
        return lambda hidden: nn.functional.linear(hidden, centred, head.bias).float()
    return lambda hidden: head(hidden).float()
