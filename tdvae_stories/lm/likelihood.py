"""Ask any causal model, through its own forward pass, how likely it finds a text."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from tdvae_stories.lm.architectures import window_size
from tdvae_stories.lm.ragged import Tokens, length_groups, pad_tokens
from tdvae_stories.storage.hub import BaseModel


def token_log_probs(model: BaseModel, prefixes: Sequence[Tokens], targets: Sequence[Tokens]) -> list[Tensor]:
    """Return log p of each target's tokens after its prefix, which is never empty. The window cuts what is too long."""
    window = window_size(model.config)
    targets = [target[:window] for target in targets]
    inputs = [(prefix + target)[:-1][-window:] for prefix, target in zip(prefixes, targets, strict=True)]
    results: dict[int, Tensor] = {}
    for group in length_groups(list(map(len, inputs)), model.device):
        padded = pad_tokens([inputs[index] for index in group], model.device)  # [N, T]
        # The output layer is a third of a small model's work, so what comes before every target skips it.
        first = min(len(inputs[index]) - len(targets[index]) for index in group)
        kept = padded.shape[1] - first
        logits = model(input_ids=padded, use_cache=False, logits_to_keep=kept).logits[:, -kept:]  # [N, kept, V]
        for index, row in zip(group, logits, strict=True):
            labels = torch.tensor(targets[index], device=model.device)
            end = len(inputs[index]) - first
            results[index] = -cross_entropy(row[end - len(labels) : end].float(), labels, reduction="none")
    return [results[index] for index in range(len(inputs))]
