"""The kinds of run, by the names that their checkpoints hold."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tdvae_stories.training.config import Config
from tdvae_stories.training.critic.module import CriticModule
from tdvae_stories.training.data import StoryDataModule
from tdvae_stories.training.flashback.config import FlashbackConfig, LabellerRunConfig
from tdvae_stories.training.flashback.data import FlashbackDataModule
from tdvae_stories.training.flashback.labeller import LabellerDataModule, LabellerModule
from tdvae_stories.training.flashback.module import FlashbackModule
from tdvae_stories.training.loss_module import LossModule
from tdvae_stories.training.module import StoryModule


class RunKind(NamedTuple):
    settings: type[Any]
    module: Callable[..., LossModule]
    data: Callable[[Any, Any], Any]


def _stack_module(config: Config, whole: Any = None) -> LossModule:
    return (CriticModule if "critic" in config.training.parts else StoryModule)(config, whole)


KINDS = {
    "planner": RunKind(Config, _stack_module, StoryDataModule),
    "flashback": RunKind(FlashbackConfig, FlashbackModule, FlashbackDataModule),
    "labeller": RunKind(LabellerRunConfig, LabellerModule, LabellerDataModule),
}
