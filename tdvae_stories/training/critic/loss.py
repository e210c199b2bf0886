"""The critic's loss on stories with planted faults."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from tdvae_stories.models.critic.head import Verdict
from tdvae_stories.models.reading import Reading
from tdvae_stories.models.stack import Stack
from tdvae_stories.scoring.criticism import planner_inputs
from tdvae_stories.scoring.evidence import weigh_evidence

Example = Mapping[str, Tensor]
"""One story, from `ExampleMaker`."""

_WORD_WEIGHT = 5.0  # twice, for the ten or so tokens that a sentence has for each faulty one


def critic_losses(model: Stack, examples: Sequence[Example]) -> tuple[dict[str, Tensor], list[Verdict]]:
    """The loss terms, and the verdict on each story."""
    assert model.critic is not None
    critic, verdicts = model.critic, []
    if critic.training:
        critic.standardise.update(torch.cat([example["states"][::4] for example in examples]))
    for example in examples:
        vectors = example["vectors"].float()
        with torch.no_grad():
            is_blind = critic.training and bool(torch.rand(()) < critic.config.planner_dropout)
            inputs = [part * (not is_blind) for part in planner_inputs(weigh_evidence(model.planner, vectors), vectors)]
        reading = Reading(*(example[name] for name in ("tokens", "log_probs", "predictions", "states")))
        verdicts.append(critic(critic.narrow(reading), example["lengths"], *inputs))
    sentences, so_far, words, words_so_far, votes = map(torch.cat, zip(*verdicts, strict=True))
    labels, word_labels, lengths = (
        torch.cat([example[name] for example in examples]) for name in ("labels", "word_labels", "lengths")
    )
    terms = {
        "faults": cross_entropy(sentences, labels),
        "faults_so_far": cross_entropy(so_far, labels),
        "faulty_words": _WORD_WEIGHT * cross_entropy(words, word_labels),
        "faulty_words_so_far": _WORD_WEIGHT * cross_entropy(words_so_far, word_labels),
        "votes": cross_entropy(votes, labels.repeat_interleave(lengths)),
    }
    return terms, verdicts
