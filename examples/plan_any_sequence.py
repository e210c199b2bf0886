"""Train the TD-VAE on sequences that are not text: points that circle, seen through noise."""

import torch

from tdvae_stories.models import TDVAE, PlannerConfig

torch.manual_seed(0)


def circles(count: int, length: int = 16) -> torch.Tensor:
    """[count, length, 2]. Half turn one way and half the other, so one point does not tell what comes next."""
    turn = torch.randint(2, (count, 1)) - 0.5
    angles = 6.3 * torch.rand(count, 1) + turn * torch.arange(length)
    return torch.stack([angles.cos(), angles.sin()], -1) + 0.1 * torch.randn(count, length, 2)


planner = TDVAE(PlannerConfig(width=32, latent_width=2, max_jump=4, contrastive_weight=0), vector_width=2)
optimizer = torch.optim.Adam(planner.parameters(), 0.01)
for _ in range(400):
    terms = planner.loss(circles(16), lengths=torch.full((16,), 16))
    optimizer.zero_grad()
    sum(terms.values()).backward()
    optimizer.step()

past, future = circles(500).split([12, 4], 1)
beliefs, _ = planner.observe(past)
expected = planner.predict(beliefs[:, -1])  # [500, 4, 2]: each jump in one step
print(f"Squared error of the TD-VAE: {(expected - future).square().mean():.3f}")
print(f"Of standing still: {(past[:, -1:] - future).square().mean():.3f}")
