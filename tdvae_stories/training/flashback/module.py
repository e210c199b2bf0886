"""The Lightning module that trains the storyline model and the story model, in every variant of the paper."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch
from scipy.special import expit
from torch import Tensor

from tdvae_stories.lm.precision import inference
from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.storylines.model import FlashbackModel
from tdvae_stories.storylines.storyline_file import PlannedStory
from tdvae_stories.storylines.tokenizer import Request
from tdvae_stories.training.examples import Examples
from tdvae_stories.training.flashback.config import FlashbackConfig
from tdvae_stories.training.loss_module import LossModule


class FlashbackModule(LossModule):
    """Trains `self.model`, a `FlashbackModel`, on the batches of a `FlashbackDataModule`."""

    kind = "flashback"

    def __init__(self, config: FlashbackConfig | Mapping[str, Any]) -> None:
        super().__init__()
        self.config = FlashbackConfig.validated(config)
        with self.seeded(self.config.seed):
            self.model = FlashbackModel(self.config.model)
        self.save_hyperparameters({"config": asdict(self.config)})
        for name, part in self.model.named_children():
            if name not in self.config.training.parts:
                part.requires_grad_(False)
        self.model.storyline.precision = self.model.story.precision = self.config.training.precision
        self._has_started = False
        self.train()

    def on_fit_start(self) -> None:
        # Not in __init__: a checkpoint has to open when the folder that its run started from is gone.
        source = self.config.training.start_from
        if source and not self._has_started:
            self.model.load_stored_weights(FlashbackModel.from_pretrained(source).stored_weights())
        self._has_started = True

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._has_started = True

    def borrowed_weights(self) -> dict[str, Tensor]:
        return {} if self.config.model.tuning == "full" else super().borrowed_weights()

    def loss_terms(self, batch: Examples) -> dict[str, Tensor]:
        training = self.config.training
        tokenizer = self.model.tokenizer
        terms = {}
        stories = [self._fitted(story) for story in batch.items]
        requests = [story.request for story in stories]
        gold = [tokenizer.storyline(story.storyline) for story in stories]
        targets = [tokenizer.story(story.sentences, story.storyline.order) for story in stories]
        reward = training.reward if self.training else "none"

        sampled = self.model.plan(requests, temperature=1.0) if reward == "reinforce" else None
        if "story" in training.parts or reward == "weighted":
            story_losses = _means(self.model.story_losses(requests, self._plans(requests, gold, sampled), targets))
            if "story" in training.parts:
                terms["story"] = story_losses.mean()
        if "storyline" in training.parts:
            losses = _means(self.model.plan_losses(requests, gold))
            loss = weighted_by_share(losses, story_losses) if reward == "weighted" else losses.mean()
            terms["storyline"] = training.storyline_weight * loss
        if sampled:
            terms["reinforce"] = self._reinforce(requests, sampled, targets)
        return terms

    def _plans(self, requests: list[Request], gold: list[Tokens], sampled: list[Tokens] | None) -> list[Tokens]:
        """Choose the storylines that the story model reads. A mixture is validated as it is used, on predicted ones."""
        training = self.config.training
        mixed = gold_probability(self.global_step, training.mixture_mu) if self.training else 0.0
        if torch.rand(()) < {"gold": 1.0, "predicted": 0.0, "mixture": mixed}[training.storylines]:
            return gold
        return sampled or self.model.plan(requests)

    def _reinforce(self, requests: list[Request], sampled: list[Tokens], targets: list[Tokens]) -> Tensor:
        with inference(self):
            advantage = reward = -_means(self.model.story_losses(requests, sampled, targets))
            if self.config.training.baseline == "greedy":
                advantage = reward + _means(self.model.story_losses(requests, self.model.plan(requests), targets))
        if self._trainer is not None:
            self.log("reward", reward.mean(), prog_bar=True, batch_size=1)
        # By the gold text's length, as the other terms are. The sample's own length would bias the gradient.
        tokens = sum(map(len, targets))
        return -(advantage * self.model.plan_log_probs(requests, sampled)).sum() / tokens

    def _fitted(self, story: PlannedStory) -> PlannedStory:
        """Drop the story's last sentences if BART's context cannot hold them."""
        tokenizer = self.model.tokenizer
        room = self.model.story.room
        for count in range(min(len(story.sentences), self.model.most_events(story.request)), 1, -1):
            part = story.first(count)
            source = tokenizer.source(part.request, tokenizer.storyline(part.storyline))
            if max(len(source), len(tokenizer.story(part.sentences, part.storyline.order))) <= room:
                return part
        raise ValueError(f"two sentences of this story do not fit the model's window: {story.request.text[:60]!r}...")


def gold_probability(step: int, mu: float) -> float:
    """Return mu / (mu + exp(step / mu)), in a form that does not overflow."""
    return float(expit(math.log(mu) - step / mu))


def weighted_by_share(storyline_losses: Tensor, story_losses: Tensor) -> Tensor:
    return (storyline_losses * story_losses.detach() / story_losses.detach().sum()).sum()


def _means(token_losses: Sequence[Tensor]) -> Tensor:
    return torch.stack([losses.mean() for losses in token_losses])
