"""A linear path from what a planner has read to what it predicts, past the latent state."""

import torch
from torch import Tensor, nn

_RANK = 128
_GAIN = 0.1  # of a first-order prediction, roughly


class Skip(nn.Module):
    """Maps some vectors to one, by weights that depend on the jump. Names and topics pass through it unchanged.

    Args:
        sources: The number of vectors that it reads.
        vector_width: E, the width of each.
        code_width: The width of the one-hot code of the jump.
    """

    def __init__(self, sources: int, vector_width: int, code_width: int) -> None:
        super().__init__()
        self.gains = nn.Linear(code_width, sources * vector_width)
        self.gates = nn.Linear(code_width, _RANK)
        self.narrow = nn.Linear(vector_width, _RANK, bias=False)
        self.widen = nn.Linear(_RANK, vector_width, bias=False)
        for weight in (*self.gains.parameters(), *self.gates.parameters()):
            nn.init.zeros_(weight)

    def forward(self, sources: Tensor, code: Tensor) -> Tensor:
        """Weigh each dimension of the `sources` [..., sources * E], and add a low-rank map of the first."""
        width = self.narrow.in_features
        weighed = (sources * (_GAIN + self.gains(code))).unflatten(-1, (-1, width)).sum(-2)
        return weighed + self.widen(self.narrow(sources[..., :width]) * torch.tanh(_GAIN + self.gates(code)))
