"""Every stored format, with the steps that bring an older version of it up to date.

A step takes the content of one version and returns that of the next. Released steps never change, and they spell out
their values, so that a later default cannot alter a stored model. `tests/releases/` holds files of each version.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Content = dict[str, Any]


@dataclass(frozen=True)
class Format:
    upgrades: Sequence[Callable[[Content], Content]] = ()
    """The steps from version 1 to 2, from 2 to 3, and so on."""

    @property
    def version(self) -> int:
        return len(self.upgrades) + 1

    def upgraded(self, content: Content, version: Any, what: str = "it") -> Content:
        """Upgrade `content` from `version` to the present version. `what` names it in an error."""
        if str(version) not in map(str, range(1, self.version + 1)):
            raise ValueError(f"{what} has format version {version}, and this release reads up to {self.version}")
        for upgrade in self.upgrades[int(version) - 1 :]:
            content = upgrade(content)
        return content


def _add_scoring(model: Content) -> Content:
    """Add scoring settings. Version 1 had no critic, and the same weights and percentiles for every model."""
    scoring = {
        "incoming_weight": 0.5,
        "dead_end_weight": 0.5,
        "bridge_weight": 0.8,
        "regret_weight": 0.5,
        "percentiles": [-3.3, -1.2, 0.1, 1.6, 3.0, 4.6, 5.8, 7.6],
        "calibration": {"slope": 0.514, "intercept": -3.84, "threshold": 0.236, "upper_quartile": 1.561},
    }
    return model | {"scoring": scoring, "critic": {"enabled": False}}


def _open_to_any_language_model(model: Content) -> Content:
    """Upgrade version 2, in which a stored language model was a GPT-2, and misfit's weights were fixed.

    That version did not record the split's seed either.
    """
    weights = {"faults": 0.25, "incoherence": 0.25, "planner": 0.375, "disorder": 1.0, "planner_excess": 0.5}
    weights |= {"surprise": 0.375, "long_surprise": 0.1}
    model = model | {
        "scoring": model["scoring"] | {"critic_misfit": weights, "exact_checks": False},
        "provenance": {"split_seed": 0},
    }
    model = _keep_fixed_windows(model)
    if gpt2 := model.pop("gpt2", None):
        model["language_model"] = {"config": gpt2["config"], "special_tokens": {"eos_token": gpt2["end_token"]}}
    return model


def _keep_fixed_windows(settings: Content) -> Content:
    """Record that a critic of version 2 reads windows that start at equal distances."""
    critic = settings.get("critic")
    has_critic = isinstance(critic, dict) and critic.get("enabled")
    return settings | {"critic": settings["critic"] | {"windows": "fixed"}} if has_critic else settings


def _keep_starting_point(settings: Content) -> Content:
    """Mark a run's stored defaults as overriding nothing, and rename its starting point `tdvae` to `tdvae-small`."""
    training = settings.get("training")
    if not ({"backbone", "format_version"} <= settings.keys() and isinstance(training, dict)):
        return settings
    renamed = {"start_from": "tdvae-small"} if training.get("start_from") == "tdvae" else {}
    return settings | {"overridden": [], "training": training | renamed}


def _count_batches_over_devices(settings: Content) -> Content:
    """Keep a stored run's windows and epochs. In version 2, `batches_per_epoch` counted those of each device."""
    if "format_version" not in settings:  # someone wrote it by hand
        return settings
    settings = _keep_fixed_windows(settings)
    training = settings.get("training")
    trainer = settings.get("trainer") or {}
    if not (isinstance(training, dict) and training.get("batches_per_epoch")):
        return settings
    devices = trainer.get("devices", 1)
    devices = len(devices) if isinstance(devices, list) else max(1, devices) if isinstance(devices, int) else 1
    batches = training["batches_per_epoch"] * devices * trainer.get("num_nodes", 1)
    return settings | {"training": training | {"batches_per_epoch": batches}}


def _add_scheduler(checkpoint: Content) -> Content:
    """Add the scheduler's state. In version 1 the module set the rate itself, from each group's `full_rate`."""
    for optimizer in checkpoint.get("optimizer_states", []):
        for group in optimizer["param_groups"]:
            group["initial_lr"] = group.pop("full_rate")
    return checkpoint


def _move_into_tasks(checkpoint: Content) -> Content:
    """Move the pair classifier's weights into its task, and forget a best loss that is no longer the criterion."""
    record = checkpoint.get("tdvae_stories", {})
    config = checkpoint.get("hyper_parameters", {}).get("config", {})
    if record and {"encoder", "planner"} & set(config.get("training", {}).get("parts", ())):
        record["plateau"] |= {"best": float("inf"), "epochs_without_gain": 0}
    weights = checkpoint.get("state_dict", {})
    for name in [name for name in weights if name.startswith("pair_classifier.")]:
        weights[name.replace("pair_classifier.", "tasks.pairs.")] = weights.pop(name)
    return checkpoint


def _add_nothing(content: Content) -> Content:
    """Return the content as it is. The version adds only optional fields, which an older release would not know."""
    return content


STORY_MODEL = Format([_add_scoring, _open_to_any_language_model])
ADAPTED_MODEL = Format([_add_nothing, _add_nothing])
"""The format of a flashback model or a labeller."""
SETTINGS = Format([_keep_starting_point, _count_batches_over_devices])
CHECKPOINT = Format([_add_scheduler, _move_into_tasks])
RUN_RECORD = Format()
STORYLINE = Format()
JOURNAL = Format()
STUDY_KEY = Format()
DISMISSALS = Format()
