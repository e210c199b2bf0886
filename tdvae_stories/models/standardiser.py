"""Put features on one scale."""

import torch
from torch import Tensor, distributed

from tdvae_stories.lm.precision import Float32Buffers


class Standardiser(Float32Buffers):
    """Scales features to zero mean and unit variance by running moments, so that no vector depends on its batch."""

    moments: Tensor
    updates: Tensor
    _MEMORY = 50  # batches

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("moments", torch.stack([torch.zeros(width), torch.ones(width)]).float())
        self.register_buffer("updates", torch.tensor(0))

    def forward(self, vectors: Tensor) -> Tensor:
        mean, square = self.moments
        return (vectors.float() - mean) * (square - mean**2).clamp(min=1e-4).rsqrt()

    @torch.no_grad()
    def update(self, vectors: Tensor) -> None:
        """Update the moments with a batch [N, E]. In distributed training, every rank must call this."""
        moments = torch.stack([vectors.float().mean(0), vectors.float().square().mean(0)])
        if distributed.is_available() and distributed.is_initialized():
            distributed.all_reduce(moments)
            moments /= distributed.get_world_size()
        self.updates += 1
        self.moments.lerp_(moments, 1 / self.updates.clamp(max=self._MEMORY).float())
