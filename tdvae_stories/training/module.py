"""The Lightning module that trains the stack."""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from tdvae_stories.lm.backbone import WholeModel
from tdvae_stories.lm.precision import inference
from tdvae_stories.models.kinds import class_of
from tdvae_stories.training.batches import Batch
from tdvae_stories.training.config import Config
from tdvae_stories.training.loss_module import LossModule
from tdvae_stories.training.retrieval import CollapseWatch
from tdvae_stories.training.stages import starting_model
from tdvae_stories.training.tasks.base import Task
from tdvae_stories.training.tasks.language_model import LanguageModelTask
from tdvae_stories.training.tasks.memory import DecodingTask, MemoryTask
from tdvae_stories.training.tasks.pairs import PairTask
from tdvae_stories.training.tasks.story import StoryTask

_TURNS_BETWEEN_MEASURES = 10


class StoryModule(LossModule):
    """Trains `self.model`, a `StoryModel`, on `self.tasks` in turn. A `StoryDataModule` supplies their batches.

    Args:
        config: From `load_config`.
        whole: A fully tuned language model's description. A checkpoint passes it, and so needs no base model.
    """

    kind = "planner"
    built_in_tasks: ClassVar[dict[str, type[Task]]] = {
        "story": StoryTask,
        "language_model": LanguageModelTask,
        "memory": MemoryTask,
        "decoding": DecodingTask,
        "pairs": PairTask,
    }

    def __init__(self, config: Config | Mapping[str, Any], whole: WholeModel | None = None) -> None:
        super().__init__()
        settings = Config.validated(config)
        with self.seeded(settings.seed):
            self.model, self.config = starting_model(settings, whole)
            self.parts = self.config.trained_parts
            self.tasks = nn.ModuleDict()
            for name in self._task_names():
                task = class_of("training.tasks", name, self.built_in_tasks, Task)
                short_name = name.rpartition(":")[2].rpartition(".")[2]
                if short_name in self.tasks:
                    raise ValueError(f"training.tasks has two tasks that are called {short_name}")
                self.tasks[short_name] = task(short_name, self.model, self.config)
        if not self.tasks:
            raise ValueError(f"nothing to train: training.parts is {settings.training.parts}, all frozen or absent")
        for name, part in self.model.named_children():
            if name not in self.parts:
                part.requires_grad_(False)
        self._term_owners: dict[str, str] = {}
        self._turns: Counter[str] = Counter()
        self._collapse_watch = CollapseWatch()
        self.train()
        self.save_hyperparameters({"config": asdict(self.config)})  # plain values, for `weights_only` loading

    def _task_names(self) -> list[str]:
        defaults = self.default_tasks()
        given = self.config.training.tasks
        names = [task for name in given or ["default"] for task in (defaults if name == "default" else [name])]
        if absent := [name for name in defaults if name not in names]:
            warnings.warn(
                f"training.tasks leaves out {absent[0]}, which training.parts needs; `default` names all such tasks",
                stacklevel=2,
            )
        return names

    def default_tasks(self) -> list[str]:
        """Name the built-in tasks that the parts which train need."""
        if "critic" in self.parts:
            raise ValueError("the critic trains in a CriticModule, or by `tdvae-stories train-critic`")
        is_needed = {
            "story": "encoder" in self.parts or "planner" in self.parts,
            "language_model": "backbone" in self.parts,
            "memory": "memory" in self.parts,
            "decoding": "memory" in self.parts and self.config.memory.word_head,
            "pairs": "encoder" in self.parts and self.config.data.pairs,
        }
        return [name for name in is_needed if is_needed[name]]

    def loss_terms(self, batch: Batch) -> dict[str, Tensor]:
        task: Any = self.tasks[batch.kind]
        terms = task.loss(batch)
        if not (isinstance(terms, dict) and all(isinstance(it, Tensor) and not it.dim() for it in terms.values())):
            raise TypeError(f"the loss of the task {batch.kind} should return a dict of scalar tensors")
        for name in terms:
            if (owner := self._term_owners.setdefault(name, batch.kind)) != batch.kind:
                raise ValueError(f"the tasks {owner} and {batch.kind} both have a term called {name}; rename one")
        return terms

    def measures(self, batch: Batch) -> dict[str, float]:
        task: Any = self.tasks[batch.kind]
        with inference(self), self.seeded(batch.seed):
            return {name: float(value) for name, value in task.measure(batch).items()}

    def criteria(self, batch: Batch, terms: dict[str, float], measures: dict[str, float]) -> dict[str, float]:
        task: Any = self.tasks[batch.kind]
        criterion = task.criterion(terms | measures)
        return terms if criterion is None else {batch.kind: criterion}

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        self._record_stage()
        self._turns[batch.kind] += 1
        if self._turns[batch.kind] % _TURNS_BETWEEN_MEASURES == 0 and self.trainer.is_global_zero:
            with self.trainer.precision_plugin.val_step_context():
                measures = self.measures(batch)
            self._collapse_watch.record(measures)
            self.log_step(measures)

    def on_validation_epoch_end(self) -> None:
        super().on_validation_epoch_end()
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            self._record_stage()

    def _record_stage(self) -> None:
        """Note in the model what this run has done so far, for its card."""
        stage = self.model.config.provenance.stages[-1]
        stage.corpora = getattr(getattr(self.trainer, "datamodule", None), "names", [])
        stage.steps = self.global_step
        stage.figures = self.figures or stage.figures

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name, part in self.model.named_children():
            part.train(mode and name in self.parts)
        return self

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        config = self.hparams["config"] | {"provenance": asdict(self.model.config.provenance)}
        checkpoint["hyper_parameters"] = {"config": config, "whole": self.model.whole_model()}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored = Config.validated(checkpoint["hyper_parameters"]["config"])
        was, now = ((config.backbone.revision, config.encoder.source_revision) for config in (stored, self.config))
        if any(earlier and present and earlier != present for earlier, present in zip(was, now, strict=True)):
            raise ValueError(
                f"this checkpoint was saved over another base model ({was}, now {now}); "
                "`StoryModule.load_from_checkpoint` builds the module that it describes"
            )
        super().on_load_checkpoint(checkpoint)
        if stored.provenance.stages:
            self.model.config.provenance = stored.provenance

    def weights_by_rate(self) -> list[tuple[list[nn.Parameter], float]]:
        ((weights, rate),) = super().weights_by_rate()
        backbone = set(self.model.backbone.parameters())
        return [
            ([weight for weight in weights if weight not in backbone], rate),
            ([weight for weight in weights if weight in backbone], self.config.training.backbone_learning_rate or rate),
        ]

    def weights_clipped_together(self) -> list[list[nn.Parameter]]:
        if not self.config.training.clips_planner_apart:
            return super().weights_clipped_together()
        planner = dict.fromkeys(self.model.planner.parameters())
        return [list(planner), [weight for weight in self.parameters() if weight not in planner]]

    def borrowed_weights(self) -> dict[str, Tensor]:
        return {} if self.config.backbone.tuning == "full" else super().borrowed_weights()
