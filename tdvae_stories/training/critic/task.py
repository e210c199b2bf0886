"""The critic's task: its loss on stories with planted faults."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from tdvae_stories.lm.reading import Reading
from tdvae_stories.models.critic.head import Critic, fault_odds
from tdvae_stories.scoring.critic_inputs import planner_features
from tdvae_stories.scoring.evidence import weigh_evidence
from tdvae_stories.storage.hub import HUB
from tdvae_stories.story_model import StoryModel
from tdvae_stories.training.batches import Batch
from tdvae_stories.training.config import Config
from tdvae_stories.training.critic.books import Books
from tdvae_stories.training.critic.examples import RULES_VERSION, ExampleMaker
from tdvae_stories.training.critic.word_classes import classify_vocabulary
from tdvae_stories.training.shards import Feature
from tdvae_stories.training.tasks.base import Task

_CLEAN_SHARES = {"train": 0.1, "validation": 0.5, "test": 0.5}  # the threshold is fixed on clean stories
_WORD_WEIGHT = 5.0  # twice, for the ten or so tokens that a sentence has for each faulty one


class FaultTask(Task):
    """Trains the critic. Planting faults and reading the stories takes long, so it caches both."""

    def __init__(self, name: str, model: StoryModel, config: Config) -> None:
        super().__init__(name, model, config)
        self.odds: dict[str, list[float]] = {"clean": [], "faulty": []}
        """The log-odds of a fault in held-out sentences, to calibrate on."""
        self._books = Books(model.backbone, self.critic)
        classes = self.critic.word_classes
        if not classes.any():
            classes.copy_(classify_vocabulary(model.backbone.tokenizer, len(classes)))

    @property
    def critic(self) -> Critic:
        assert self.model.critic is not None
        return self.model.critic

    def feature(self, split: str) -> Feature:
        forgers = self.config.data.forgers
        readers = [
            self.model.fingerprint(["backbone"]),
            self.model.vectors_fingerprint(),
            self.critic.layers,
            self.critic.config.windows,
        ]
        depends_on = [*readers, list(map(HUB.revision_of, forgers)), split, self.config.seed, RULES_VERSION]
        return Feature("faults", depends_on, ExampleMaker(self.model, forgers, _CLEAN_SHARES[split], self.config.seed))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        critic = self.critic
        examples = batch.features or []
        if critic.training:
            critic.standardise.update(torch.cat([example["states"][::4] for example in examples]))
        verdicts = []
        for example, block in zip(examples, batch.blocks, strict=True):
            assert batch.corpus is not None
            elsewhere = self._books.around(batch.corpus, block.row)
            vectors = example["vectors"].float()
            is_hidden = critic.training and bool(torch.rand(()) < critic.config.planner_dropout)
            with torch.no_grad():
                features = planner_features(weigh_evidence(self.model.planner, vectors), vectors, is_hidden)
            reading = Reading(*(example[name] for name in ("tokens", "log_probs", "predictions", "states")))
            verdicts.append(critic(critic.narrow(reading), example["lengths"], *features, elsewhere))
            if not critic.training:
                self._note_odds(fault_odds(verdicts[-1].sentences), example["labels"] > 0)
        sentences, so_far, words, words_so_far, votes = map(torch.cat, zip(*verdicts, strict=True))
        labels, word_labels, lengths = (
            torch.cat([example[name] for example in examples]) for name in ("labels", "word_labels", "lengths")
        )
        return {
            "faults": cross_entropy(sentences, labels),
            "faults_so_far": cross_entropy(so_far, labels),
            "faulty_words": _WORD_WEIGHT * cross_entropy(words, word_labels),
            "faulty_words_so_far": _WORD_WEIGHT * cross_entropy(words_so_far, word_labels),
            "votes": cross_entropy(votes, labels.repeat_interleave(lengths)),
        }

    def _note_odds(self, odds: Tensor, is_faulty: Tensor) -> None:
        if is_faulty.any():
            self.odds["faulty"] += odds[is_faulty].tolist()
        else:
            self.odds["clean"] += odds.tolist()
