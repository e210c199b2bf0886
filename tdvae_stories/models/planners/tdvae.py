"""The hierarchical temporal-difference VAE (Gregor et al. 2019) over sentence vectors."""

from typing import Any

import torch
from einops import repeat
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence

from tdvae_stories.models.planners.base import Planner, PlannerConfig, time_pairs, unpad
from tdvae_stories.models.planners.gaussians import LayeredGaussian, gaussian
from tdvae_stories.models.planners.recurrent import RecurrentReader
from tdvae_stories.models.precision import cast_for


def variational_terms(
    *, vector: Tensor, later: Tensor, decoder: Normal, smoother: Normal, belief_now: Normal, belief_later: Normal,
    transition: Normal,
) -> dict[str, Tensor]:  # fmt: skip
    """The three terms of the loss for each time pair. The last is a sampled log-ratio, and can be negative."""
    return {
        "reconstruction": -decoder.log_prob(vector).sum(-1),
        "kl": kl_divergence(smoother, belief_now).sum(-1),
        "transition": (belief_later.log_prob(later) - transition.log_prob(later)).sum(-1),
    }


class TDVAE(Planner):
    """Learns a belief about a sequence's hidden state, and a transition that jumps that state several steps at once.

    Use it where the future is uncertain, or lies several steps ahead. It takes any sequences of vectors, not only
    sentences'. docs/how-it-works.md maps the papers' equations to its parts.

    Args:
        config: Widths, the longest jump, and the weights of the loss's terms.
        vector_width: E, the width of one observation.
    """

    def __init__(self, config: PlannerConfig, vector_width: int) -> None:
        super().__init__(config, vector_width)
        self.max_jump = config.max_jump
        self.reader = RecurrentReader(config, vector_width)
        belief_width, latent_width = self.reader.belief_width, config.stochastic_layers * config.latent_width

        def layered(condition_width: int) -> LayeredGaussian:
            return LayeredGaussian(
                condition_width, config.width, config.latent_width, config.stochastic_layers, config.shortcuts
            )

        self.belief = layered(belief_width)
        self.smoother = layered(latent_width + 2 * belief_width + self.max_jump)
        self.transition = layered(latent_width + self.max_jump)
        self.decoder = nn.Linear(latent_width, vector_width)
        self.decoder_log_spread = nn.Parameter(torch.zeros(vector_width))
        self.log_sharpness = nn.Parameter(torch.tensor(1.0))

    def observe(self, vectors: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        return self.reader(vectors, state)

    def predict(self, beliefs: Tensor, sample: bool = False) -> Tensor:
        """Jump straight to each of the next sentences: along the means, or by one sample."""
        now, _ = self.belief(beliefs, sample=sample)
        now = repeat(now, "... z -> ... j z", j=self.max_jump)
        return self._decode(self._jump(now, torch.arange(1, self.max_jump + 1, device=now.device), sample))

    def rollout(self, beliefs: Tensor, steps: int, generator: torch.Generator | None = None) -> Tensor:
        """[..., H] -> [..., steps, E]: one sampled future, a sentence at a time, without leaving the latent space."""
        latent, _ = self.belief(beliefs, generator=generator)
        path = []
        for _ in range(steps):
            latent = self.transition(
                self._with_jump(latent, torch.tensor(1, device=latent.device)), generator=generator
            )[0]
            path.append(self._decode(latent))
        return torch.stack(path, -2)

    def match(self, predictions: Tensor, vectors: Tensor) -> Tensor:
        # The variational loss sets the predictions' scale, so the contrastive one gets a scale of its own.
        return super().match(predictions, vectors) * self.log_sharpness.float().exp()

    def loss(self, vectors: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        beliefs, vectors = unpad(self.observe(vectors)[0], lengths), unpad(vectors, lengths)
        now, then = time_pairs(lengths, self.max_jump)
        count = max(1, round(self.config.pairs_per_sentence * len(vectors)))
        drawn = torch.randint(len(now), (count,), device=now.device)
        now, then = now[drawn], then[drawn]

        terms = self._variational_terms(beliefs[now], beliefs[then], vectors[then], then - now)
        losses = {
            name: self.config.variational_weight * term.mean() / self.vector_width for name, term in terms.items()
        }
        if self.config.contrastive_weight:
            # Next sentences matter most, so all of them are added to the drawn pairs.
            now, then = (torch.cat(both) for both in zip(time_pairs(lengths, 1), (now, then), strict=True))
            latents, _ = self.belief(beliefs, sample=False)
            predictions = self._decode(self._jump(latents[now], then - now, sample=False))
            contrastive = self.contrastive_loss(predictions, vectors, now, then)
            losses["contrastive"] = self.config.contrastive_weight * contrastive
        return losses

    def _variational_terms(self, b_now: Tensor, b_later: Tensor, vector: Tensor, jump: Tensor) -> dict[str, Tensor]:
        later, belief_later = self.belief(b_later)
        now, smoother = self.smoother(self._with_jump(torch.cat([later, b_now, b_later], -1), jump))
        return variational_terms(
            vector=vector,
            later=later,
            decoder=gaussian(self._decode(later), self.decoder_log_spread),
            smoother=smoother,
            belief_now=self.belief(b_now, at=now)[1],
            belief_later=belief_later,
            transition=self.transition(self._with_jump(now, jump), at=later)[1],
        )

    def _decode(self, latent: Tensor) -> Tensor:
        return self.decoder(cast_for(self.decoder, latent))

    def _jump(self, latent: Tensor, jump: Tensor, sample: bool) -> Tensor:
        return self.transition(self._with_jump(latent, jump), sample=sample)[0]

    def _with_jump(self, inputs: Tensor, jump: Tensor) -> Tensor:
        code = nn.functional.one_hot(jump - 1, self.max_jump).to(inputs.dtype)
        return torch.cat([inputs, code.expand(*inputs.shape[:-1], -1)], -1)
