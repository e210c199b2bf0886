"""The hierarchical temporal-difference VAE (Gregor et al. 2019) over sentence vectors."""

from operator import attrgetter
from typing import Any

import torch
from einops import repeat
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence

from tdvae_stories.lm.precision import cast_for
from tdvae_stories.models.planners.base import Planner, PlannerConfig, time_pairs, unpad
from tdvae_stories.models.planners.gaussians import LayeredGaussian, LayeredNormal, gaussian
from tdvae_stories.models.planners.recurrent import RecurrentReader


def variational_terms(
    *, vector: Tensor, later: Tensor, decoder: Normal, smoother: Normal, belief_now: Normal, belief_later: Normal,
    transition: Normal,
) -> dict[str, Tensor]:  # fmt: skip
    """Return the loss's three terms for each time pair. The last is a sampled log-ratio, and can be negative."""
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

    can_sample = True

    def __init__(self, config: PlannerConfig, vector_width: int) -> None:
        super().__init__(config, vector_width)
        self.max_jump = config.max_jump
        self.reader = RecurrentReader(config, vector_width)
        belief_width = self.reader.belief_width
        latent_width = config.stochastic_layers * config.latent_width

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

    def believe(self, beliefs: Tensor) -> LayeredNormal:
        """Return p_B(z | b): what the `beliefs` [..., H] from `observe` say of the present latent state [..., Z]."""
        return self.belief(beliefs)

    def jump(self, latent: Tensor, steps: Tensor | int) -> LayeredNormal:
        """Return p_T(z2 | z1, d): the latent state that comes `steps` after `latent`, from 1 to `max_jump`."""
        return self.transition(self._with_jump(latent, steps))

    def smooth(self, later: Tensor, beliefs_now: Tensor, beliefs_later: Tensor, steps: Tensor | int) -> LayeredNormal:
        """Return q_S(z1 | z2, b1, b2, d): the present latent state, given the one that comes `steps` later."""
        return self.smoother(self._with_jump(torch.cat([later, beliefs_now, beliefs_later], -1), steps))

    def emit(self, latent: Tensor) -> Normal:
        """Return p_D(e | z): the vector [..., E] that is observed in a latent state."""
        return gaussian(self.decoder(cast_for(self.decoder, latent)), self.decoder_log_spread)

    def predict(self, beliefs: Tensor, sample: bool = False) -> Tensor:
        """Jump straight to each of the next sentences: along the means, or by one sample."""
        choose = LayeredNormal.rsample if sample else attrgetter("centre")
        now = repeat(choose(self.believe(beliefs)), "... z -> ... j z", j=self.max_jump)
        return self.emit(choose(self.jump(now, torch.arange(1, self.max_jump + 1, device=now.device)))).mean

    def rollout(self, beliefs: Tensor, steps: int, generator: torch.Generator | None = None) -> Tensor:
        """Sample one future for each belief, a sentence at a time, without leaving the latent space."""
        latent, _ = self.believe(beliefs).draw(generator)
        path = []
        for _ in range(steps):
            latent, _ = self.jump(latent, 1).draw(generator)
            path.append(self.emit(latent).mean)
        return torch.stack(path, -2)

    def match(self, predictions: Tensor, vectors: Tensor) -> Tensor:
        # The variational loss sets the predictions' scale, so the contrastive one gets a scale of its own.
        return super().match(predictions, vectors) * self.log_sharpness.float().exp()

    def loss(self, vectors: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        beliefs = unpad(self.observe(vectors)[0], lengths)
        vectors = unpad(vectors, lengths)
        now, then = time_pairs(lengths, self.max_jump)
        count = max(1, round(self.config.pairs_per_sentence * len(vectors)))
        drawn = torch.randint(len(now), (count,), device=now.device)
        now = now[drawn]
        then = then[drawn]
        terms = self._variational_terms(beliefs[now], beliefs[then], vectors[then], then - now)
        losses = {
            name: self.config.variational_weight * term.mean() / self.vector_width for name, term in terms.items()
        }
        if self.config.contrastive_weight:
            # Next sentences matter most, so all of them are added to the drawn pairs.
            now, then = (torch.cat(both) for both in zip(time_pairs(lengths, 1), (now, then), strict=True))
            predictions = self.emit(self.jump(self.believe(beliefs).centre[now], then - now).centre).mean
            losses["contrastive"] = self.config.contrastive_weight * self.contrastive_loss(
                predictions, vectors, now, then
            )
        return losses

    def measure(self, vectors: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        """Return each layer's KL in nats, top first. Near 0, that layer learns nothing from the later sentence."""
        beliefs = unpad(self.observe(vectors)[0], lengths)
        now, then = time_pairs(lengths, 1)
        earlier, smoother = self.smooth(self.believe(beliefs[then]).rsample(), beliefs[now], beliefs[then], 1).draw()
        kl = kl_divergence(smoother, self.believe(beliefs[now]).layers_at(earlier)).mean(0)
        return {f"kl_layer_{at}": layer.sum() for at, layer in enumerate(kl.split(self.config.latent_width), 1)}

    def _variational_terms(self, b_now: Tensor, b_later: Tensor, vector: Tensor, steps: Tensor) -> dict[str, Tensor]:
        later, belief_later = self.believe(b_later).draw()
        now, smoother = self.smooth(later, b_now, b_later, steps).draw()
        return variational_terms(
            vector=vector,
            later=later,
            decoder=self.emit(later),
            smoother=smoother,
            belief_now=self.believe(b_now).layers_at(now),
            belief_later=belief_later,
            transition=self.jump(now, steps).layers_at(later),
        )

    def _with_jump(self, inputs: Tensor, steps: Tensor | int) -> Tensor:
        if isinstance(steps, int) and not 1 <= steps <= self.max_jump:
            raise ValueError(f"a jump should be from 1 to {self.max_jump} steps, not {steps}")
        code = torch.eye(self.max_jump, dtype=inputs.dtype, device=inputs.device)[steps - 1]
        return torch.cat([inputs, code.expand(*inputs.shape[:-1], -1)], -1)
