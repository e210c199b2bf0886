"""The encoder's optional sentence-pair task, from the paper's appendix."""

import torch
from torch import Tensor, nn

from tdvae_stories.models.precision import cast_for
from tdvae_stories.text.formats.pairs import LABELS, NLI_LABELS


class PairClassifier(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(3 * width, len(LABELS))

    def loss(self, first: Tensor, second: Tensor, labels: Tensor) -> Tensor:
        """f(a) and f(b), [N, E / 2]. A label competes only with those of its own task, NLI or ATOMIC."""
        logits = self.linear(cast_for(self, torch.cat([first, second, (first - second).abs()], -1))).float()
        is_nli = torch.arange(len(LABELS), device=labels.device) < len(NLI_LABELS)
        return nn.functional.cross_entropy(logits.masked_fill(is_nli[labels, None] != is_nli, -torch.inf), labels)
