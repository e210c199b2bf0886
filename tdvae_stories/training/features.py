"""The features that training caches: a frozen model's token states, a frozen encoder's vectors, and planted faults."""

from collections.abc import Iterator
from itertools import accumulate, chain, pairwise
from pathlib import Path

import torch
from torch import Tensor

from tdvae_stories.models.encoders.quick_thoughts import QuickThoughts
from tdvae_stories.models.precision import inference
from tdvae_stories.models.stack import Stack
from tdvae_stories.storage.base_models import revision_of
from tdvae_stories.training.arrow_cache import MappedRows
from tdvae_stories.training.config import Config
from tdvae_stories.training.shards import Blocks, Feature, Tensors, read_tensors

_CLEAN_SHARES = {"train": 0.1, "validation": 0.5, "test": 0.5}  # the threshold is fixed on clean stories


def token_states(model: Stack) -> Feature:
    def compute(blocks: Blocks) -> Iterator[Tensors]:
        assert isinstance(model.encoder, QuickThoughts)
        with inference(model):
            states = model.encoder.source(list(chain.from_iterable(blocks)))
        for rows in _by_block(blocks):
            yield {"states": torch.cat(states[rows]).half(), "lengths": torch.tensor(list(map(len, states[rows])))}

    return Feature("states", model.states_fingerprint(), compute)


def states_by_sentence(block: Tensors) -> list[Tensor]:
    return list(block["states"].split(block["lengths"].tolist()))


def sentence_vectors(model: Stack, folder: Path) -> Feature:
    """From the token states in `folder`, where an earlier stage left them."""
    states_feature = token_states(model)

    def compute(blocks: Blocks) -> Iterator[Tensors]:
        sentences, encoder = list(chain.from_iterable(blocks)), model.encoder
        with inference(model):
            if isinstance(encoder, QuickThoughts) and (path := states_feature.path(folder, blocks)).exists():
                shard = MappedRows(path)
                states = [
                    rows for place in range(len(blocks)) for rows in states_by_sentence(read_tensors(shard, place))
                ]
                vectors = encoder.standardise(encoder(sentences, [rows.to(model.device) for rows in states]))
            else:
                vectors = model.embed(sentences)
        return ({"vectors": vectors[rows].half()} for rows in _by_block(blocks))

    return Feature("vectors", model.vectors_fingerprint(), compute)


def planted_faults(model: Stack, config: Config, split: str) -> Feature:
    from tdvae_stories.training.critic.examples import RULES_VERSION, ExampleMaker  # it needs the `critic` extra

    assert model.critic is not None
    forgers, make = config.data.forgers, ExampleMaker(model, config.data.forgers, _CLEAN_SHARES[split], config.seed)

    def compute(blocks: Blocks) -> list[Tensors]:
        with inference(model):
            return list(make(blocks))

    readers = [model.fingerprint(["backbone"]), model.vectors_fingerprint(), model.critic.layers]
    return Feature("faults", [*readers, list(map(revision_of, forgers)), split, config.seed, RULES_VERSION], compute)


def _by_block(blocks: Blocks) -> Iterator[slice]:
    return (slice(start, end) for start, end in pairwise(accumulate(map(len, blocks), initial=0)))
