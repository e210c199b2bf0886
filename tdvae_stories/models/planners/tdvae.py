"""The hierarchical temporal-difference VAE (Gregor et al. 2019) over sentence vectors."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence

from tdvae_stories.lm.precision import cast_for
from tdvae_stories.models.planners.base import Planner, PlannerConfig, time_pairs, unpad
from tdvae_stories.models.planners.gaussians import LayeredGaussian, LayeredNormal, draw_normal, gaussian
from tdvae_stories.models.planners.readout import Readout, Sources
from tdvae_stories.models.planners.recurrent import RecurrentReader

Steps = Tensor | int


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
        self.can_aim = bool(config.gap_weight)
        self.reader = RecurrentReader(config, vector_width)
        latent_width = config.stochastic_layers * config.latent_width
        summary_width = config.summary_width or self.reader.belief_width
        gap_width = latent_width + self.max_jump if self.can_aim else 0

        def layered(condition_width: int) -> LayeredGaussian:
            return LayeredGaussian(
                condition_width, config.width, config.latent_width, config.stochastic_layers, config.shortcuts
            )

        self.belief = layered(config.width + vector_width)
        self.smoother = layered(latent_width + 2 * summary_width + self.max_jump + gap_width)
        self.transition = layered(latent_width + self.max_jump + (config.summary_width or 0))
        self.decoder = Readout(config, vector_width)
        self.decoder_log_spread = nn.Parameter(torch.zeros(vector_width))
        self.log_sharpness = nn.Parameter(torch.tensor(1.0))
        self.summarise = nn.Linear(self.reader.belief_width, summary_width) if config.summary_width else nn.Identity()
        self.spread = nn.Linear(latent_width, vector_width) if config.summary_width else None
        for weight in self.spread.parameters() if self.spread else ():
            nn.init.zeros_(weight)
        # To pick a sentence out of its story, one must ignore the names and topics that a forecast must keep.
        self.predictor = Readout(config, vector_width) if config.forecast_weight else None

    def observe(self, vectors: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        return self.reader(vectors, state)

    def believe(self, beliefs: Tensor) -> LayeredNormal:
        """Return p_B(z | b): what the `beliefs` [..., H] from `observe` say of the present latent state [..., Z]."""
        return self.belief(beliefs[..., : self.config.width + self.vector_width])

    def jump(self, latent: Tensor, steps: Steps, beliefs: Tensor | None = None) -> LayeredNormal:
        """Return p_T(z2 | z1, d): the latent state that comes `steps` after `latent`, from 1 to `max_jump`.

        With `summary_width`, it also needs the `beliefs` that `latent` came from.
        """
        seen = [self.summarise(_given(beliefs))] if self.config.summary_width else []
        return self.transition(_joined(latent, self._code(steps, latent), *seen))

    def smooth(self, later: Tensor, beliefs_now: Tensor, beliefs_later: Tensor, steps: Steps) -> LayeredNormal:
        """Return q_S(z1 | z2, b1, b2, d): the present latent state, given the one that comes `steps` later."""
        no_gap = later.new_zeros(later.shape[-1] + self.max_jump if self.can_aim else 0)
        return self._smooth(later, beliefs_now, beliefs_later, steps, no_gap)

    def emit(self, latent: Tensor, steps: Steps = 1, beliefs: Tensor | None = None) -> Normal:
        """Return p_D(e | z): the vector [..., E] of a latent state. It takes the `steps` and `beliefs` of its jump."""
        return self._decode(latent, self._sources(latent, steps, beliefs))

    def predict(self, beliefs: Tensor, sample: bool = False) -> Tensor:
        """Jump straight to each of the next sentences: along the means, or by one sample of the latent states."""
        beliefs = beliefs[..., None, :]
        steps = torch.arange(1, self.max_jump + 1, device=beliefs.device)
        if sample:
            return self.emit(self.jump(self.believe(beliefs).rsample(), steps, beliefs).rsample(), steps, beliefs).mean
        latent = self.jump(self.believe(beliefs).centre, steps, beliefs).centre
        return self._predicted(latent, self._sources(latent, steps, beliefs))

    def rollout(self, beliefs: Tensor, steps: int, generator: torch.Generator | None = None) -> Tensor:
        """Sample one future for each belief without leaving the latent space, by direct jumps wherever they reach."""
        start, _ = self.believe(beliefs).draw(generator)
        path = []
        for step in range(steps):
            latent, _ = self.jump(start, step % self.max_jump + 1, beliefs).draw(generator)
            path.append(draw_normal(self.emit(latent, min(step + 1, self.max_jump), beliefs), generator))
            if len(path) % self.max_jump == 0:
                start = latent
        return torch.stack(path, -2)

    def forecast(self, belief: Tensor, state: Any, steps: int, samples: int, generator: torch.Generator) -> Tensor:
        return self._walk(belief, state, steps, samples, lambda beliefs, _: self.rollout(beliefs, 1, generator))

    def aim(
        self,
        belief: Tensor,
        state: Any,
        target: Tensor,
        steps: int,
        samples: int | None = None,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        if not self.can_aim:
            return super().aim(belief, state, target, steps)
        target_belief = self.observe(target[None, None])[0]

        def stretch(beliefs: Tensor, done: int) -> Tensor:
            ahead = torch.arange(1, min(1 if samples else self.max_jump, steps - done) + 1, device=beliefs.device)
            before = (steps + 1 - done - ahead).clamp(max=self.max_jump)
            place = beliefs[:, None], ahead, target_belief, before
            latent = self.smooth_gap(*place)
            if samples:
                return draw_normal(self._decode(latent.draw(generator)[0], self._gap_sources(*place)), generator)
            return self._predicted(latent.centre, self._gap_sources(*place))

        return self._walk(belief, state, steps, samples or 1, stretch)

    def smooth_gap(self, beliefs: Tensor, ahead: Steps, target_beliefs: Tensor, before: Steps) -> LayeredNormal:
        """Return the latent state of an unread sentence, so far `ahead` of the story and so far `before` a target.

        `target_beliefs` have read that sentence alone, so nothing here has seen the gap.
        """
        expected = self.jump(self.believe(beliefs).centre, ahead, beliefs).centre
        gap = _joined(expected, self._code(ahead, expected))
        return self._smooth(self.believe(target_beliefs).centre, beliefs, target_beliefs, before, gap)

    def match(self, predictions: Tensor, vectors: Tensor) -> Tensor:
        # The other terms may set the predictions' scale, so the contrastive one gets a temperature of its own.
        return super().match(predictions, vectors) * self.log_sharpness.float().exp()

    def loss(self, vectors: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        config = self.config
        beliefs = unpad(self.observe(vectors)[0], lengths)
        vectors = unpad(vectors, lengths)
        now, then = time_pairs(lengths, self.max_jump)
        count = max(1, round(config.pairs_per_sentence * len(vectors)))
        drawn = torch.randint(len(now), (count,), device=now.device)
        now = now[drawn]
        then = then[drawn]
        terms = self._variational_terms(beliefs[now], beliefs[then], vectors[then], then - now)
        losses = {name: config.variational_weight * term.mean() / self.vector_width for name, term in terms.items()}
        # Next sentences matter most, so all of them are added to the drawn pairs.
        now, then = (torch.cat(both) for both in zip(time_pairs(lengths, 1), (now, then), strict=True))
        if config.contrastive_weight or config.forecast_weight:
            latent = self.jump(self.believe(beliefs).centre[now], then - now, beliefs[now]).centre
            losses |= self._prediction_terms(
                latent, self._sources(latent, then - now, beliefs[now]), vectors, now, then
            )
        if self.can_aim:
            gap_terms = self._gap_terms(beliefs, vectors, lengths, now, then, count)
            losses |= {f"gap_{name}": config.gap_weight * term for name, term in gap_terms.items()}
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
            decoder=self.emit(later, steps, b_now),
            smoother=smoother,
            belief_now=self.believe(b_now).layers_at(now),
            belief_later=belief_later,
            transition=self.jump(now, steps, b_now).layers_at(later),
        )

    def _prediction_terms(
        self, latent: Tensor, sources: list[Sources], vectors: Tensor, now: Tensor, then: Tensor
    ) -> dict[str, Tensor]:
        terms = {}
        if weight := self.config.contrastive_weight:
            terms["contrastive"] = weight * self.contrastive_loss(self._predicted(latent, sources), vectors, now, then)
        if weight := self.config.forecast_weight:
            terms["forecast"] = weight * (self.decoder(latent, *sources) - vectors[then]).square().mean()
        return terms

    def _gap_terms(
        self, beliefs: Tensor, vectors: Tensor, lengths: Tensor, now: Tensor, hidden: Tensor, count: int
    ) -> dict[str, Tensor]:
        """Guess the `hidden` sentences of some time pairs from the story up to `now`, and from a later sentence."""
        room = lengths.cumsum(0).repeat_interleave(lengths)[hidden] - hidden - 1
        if not len(pairs := room.nonzero()[:, 0]):
            return {}
        pairs = pairs[torch.randint(len(pairs), (2 * count,), device=pairs.device)]
        now = now[pairs]
        hidden = hidden[pairs]
        before = 1 + (torch.rand(len(pairs), device=pairs.device) * room[pairs].clamp(max=self.max_jump)).long()
        places = beliefs[now], hidden - now, self.observe(vectors[hidden + before, None])[0][:, 0], before
        latent = self.smooth_gap(*places)
        with torch.no_grad():
            true_latent = self.believe(beliefs[hidden]).rsample()
        terms = self._prediction_terms(latent.centre, self._gap_sources(*places), vectors, now, hidden)
        return terms | {
            "latent": -self.config.variational_weight * latent.log_prob(true_latent).mean() / self.vector_width
        }

    def _smooth(self, later: Tensor, b_now: Tensor, b_later: Tensor, steps: Steps, gap: Tensor) -> LayeredNormal:
        return self.smoother(
            _joined(later, self.summarise(b_now), self.summarise(b_later), self._code(steps, later), gap)
        )

    def _sources(self, like: Tensor, steps: Steps, beliefs: Tensor | None) -> list[Sources]:
        """Return what a readout takes from the story: its last vector and its running means."""
        if not self.config.summary_width:
            return []
        return [(_given(beliefs)[..., self.config.width :], self._code(steps, like))]

    def _gap_sources(self, beliefs: Tensor, ahead: Steps, target: Tensor, before: Steps) -> list[Sources]:
        ((story, code),) = self._sources(beliefs, ahead, beliefs)
        target_vector = target.narrow(-1, self.config.width, self.vector_width)
        return [(story, code), (_joined(target_vector, story), _joined(code, self._code(before, beliefs)))]

    def _predicted(self, latent: Tensor, sources: list[Sources]) -> Tensor:
        return (self.predictor or self.decoder)(latent, *sources).float()

    def _decode(self, latent: Tensor, sources: list[Sources]) -> Normal:
        # Corpora, and kinds of sentence, differ in how widely their vectors vary.
        log_spread = self.decoder_log_spread + (self.spread(cast_for(self, latent)) if self.spread else 0)
        return gaussian(self.decoder(latent, *sources), log_spread)

    def _walk(
        self, belief: Tensor, state: Any, steps: int, count: int, more: Callable[[Tensor, int], Tensor]
    ) -> Tensor:
        """Build paths [count, steps, E]. Each stretch is read before `more` is drawn, so that a path hangs together."""
        path = more(belief.expand(count, -1), 0)
        stretch = path
        while path.shape[1] < steps:
            beliefs, state = self.observe(stretch, state)
            stretch = more(beliefs[:, -1], path.shape[1])
            path = torch.cat([path, stretch], 1)
        return path

    def _code(self, steps: Steps, like: Tensor) -> Tensor:
        if isinstance(steps, int) and not 1 <= steps <= self.max_jump:
            raise ValueError(f"a jump should be from 1 to {self.max_jump} steps, not {steps}")
        return cast_for(self, torch.eye(self.max_jump, device=like.device))[steps - 1]


def _joined(*parts: Tensor) -> Tensor:
    """Concatenate along the last dimension, and broadcast the others."""
    shape = torch.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return torch.cat([part.expand(*shape, -1) for part in parts], -1)


def _given(beliefs: Tensor | None) -> Tensor:
    if beliefs is None:
        raise TypeError("this TD-VAE's transition and decoder also see the earlier belief, so pass `beliefs`")
    return beliefs
