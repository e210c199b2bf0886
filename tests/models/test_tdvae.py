"""The TD-VAE's maths against the Kalman filter."""

import math

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from tdvae_stories.models.planners.base import PlannerConfig
from tdvae_stories.models.planners.gaussians import LayeredGaussian, gaussian
from tdvae_stories.models.planners.tdvae import TDVAE, variational_terms


def normal(mean, variance):
    return Normal(torch.as_tensor(mean, dtype=torch.float64), math.sqrt(variance))


def test_with_exact_beliefs_the_loss_is_the_kalman_likelihood():
    belief_now, belief_later = normal(0.5, 0.2), normal(0.7715947, 0.1461794)
    later = belief_later.sample((200_000, 1))
    smoother = normal(0.5 + 0.5113636 * (later - 0.45), 0.1079545)
    now = smoother.sample()
    terms = variational_terms(
        vector=torch.ones_like(later),
        later=later,
        decoder=normal(later, 0.25),
        smoother=smoother,
        belief_now=belief_now,
        belief_later=belief_later,
        transition=normal(0.9 * now, 0.19),
    )
    assert sum(terms.values()).mean() == pytest.approx(0.9164355, abs=0.005)
    sampled_kl = (smoother.log_prob(now) - belief_now.log_prob(now))[:, 0]
    assert (terms["reconstruction"] + terms["transition"] + sampled_kl - 0.9164355).abs().max() < 1e-5


def test_identical_layered_distributions_have_no_divergence():
    layers, condition = LayeredGaussian(3, 16, 2, layers=2), torch.randn(100, 3)
    sample, distribution = layers(condition).draw()
    assert kl_divergence(distribution, layers(condition).layers_at(sample)).sum() == 0
    assert kl_divergence(distribution, layers(condition).draw()[1]).sum() > 0.1  # given another upper sample


def test_the_loss_conditions_both_sides_of_the_kl_on_one_sample():
    planner = TDVAE(PlannerConfig(width=8, latent_width=2, stochastic_layers=3), 4)
    width, start = planner.reader.belief_width, 6  # the smoother's input is [z2, b1, b2, jump]
    planner.smoother.forward = lambda inputs: planner.belief(inputs[:, start : start + width])
    assert planner.loss(torch.randn(2, 9, 4), torch.tensor([9, 5]))["kl"] == 0


def test_spreads_are_bounded_and_in_float32():
    distribution = gaussian(torch.zeros(2, dtype=torch.bfloat16), torch.tensor([-1e4, 1e4], dtype=torch.bfloat16))
    assert distribution.scale.dtype == torch.float32
    assert kl_divergence(distribution, gaussian(torch.ones(2), torch.tensor([1e4, -1e4]))).isfinite().all()


def oscillate(count, length=20):
    turn = 0.98 * torch.tensor([[math.cos(0.8), math.sin(0.8)], [-math.sin(0.8), math.cos(0.8)]])
    states = [torch.randn(count, 2)]
    for _ in range(length - 1):
        states.append(states[-1] @ turn + math.sqrt(1 - 0.98**2) * torch.randn(count, 2))
    return torch.stack(states, 1)[..., :1] + 0.3 * torch.randn(count, length, 1)


def test_it_learns_an_oscillator_nearly_as_well_as_the_kalman_filter():
    config = PlannerConfig(width=32, latent_width=2, max_jump=4, pairs_per_sentence=0.5, contrastive_weight=0)
    planner = TDVAE(config, 1)
    optimizer = torch.optim.Adam(planner.parameters(), 0.01)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.05, 1500)
    for _ in range(1500):
        optimizer.zero_grad()
        sum(planner.loss(oscillate(48), torch.full((48,), 20)).values()).backward()
        torch.nn.utils.clip_grad_norm_(planner.parameters(), 5)
        optimizer.step()
        schedule.step()

    with torch.no_grad():
        seen = oscillate(8000)
        belief = planner.observe(seen[:, :16])[0][:, -1]
        errors = (planner.predict(belief) - seen[:, 16:]).square().mean((0, 2))
        rollouts = torch.stack([planner.rollout(belief, 4) for _ in range(20)])
    ratios = errors / torch.tensor([0.215, 0.256, 0.262, 0.289])
    assert ratios.min() > 0.9 and ratios.max() < 1.25
    assert (rollouts.mean(0) - seen[:, 16:]).square().mean() < 0.5  # against a variance of 1.09
    assert rollouts.std(0).mean() > 0.1


@torch.no_grad()
def test_beliefs_jumps_and_smoothing_are_distributions():
    planner = TDVAE(PlannerConfig(width=8, latent_width=1, max_jump=3), 4)
    beliefs = planner.observe(torch.randn(1, 3, 4))[0][0]
    now = planner.believe(beliefs[0])
    later = planner.jump(now.centre, 2)
    grid = torch.cartesian_prod(*[torch.linspace(-8, 8, 161)] * 2)
    for distribution in (now, later, planner.smooth(later.centre, beliefs[0], beliefs[2], 2)):
        assert isinstance(distribution, torch.distributions.Distribution) and distribution.event_shape == (2,)
        mass = distribution.log_prob(grid).exp() * 0.1**2
        assert mass.sum() == pytest.approx(1, abs=1e-3)
        torch.testing.assert_close(distribution.sample((20_000,)).mean(0), mass @ grid, atol=0.04, rtol=0)
    torch.testing.assert_close(planner.emit(later.centre).mean, planner.predict(beliefs[0])[1])
    with pytest.raises(ValueError, match="from 1 to 3"):
        planner.jump(now.centre, 4)
