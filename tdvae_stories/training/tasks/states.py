"""The frozen states that the encoder reads, as a cached feature. Tasks and stages share it."""

from collections.abc import Iterator, Sequence
from itertools import chain

import torch
from more_itertools import split_into
from torch import Tensor

from tdvae_stories.lm.precision import inference
from tdvae_stories.models.stack import Stack
from tdvae_stories.training.shards import Blocks, Feature, Tensors


def states_feature(model: Stack) -> Feature:
    def compute(blocks: Blocks) -> Iterator[Tensors]:
        with inference(model):
            states = model.encoder.frozen_states(list(chain.from_iterable(blocks)))
        for rows in split_into(states, map(len, blocks)):
            yield {"states": torch.cat(rows).half(), "lengths": torch.tensor(list(map(len, rows)))}

    return Feature("states", model.states_fingerprint(), compute)


def states_of(blocks: Sequence[Tensors]) -> list[Tensor]:
    """Return each sentence's states [T, H]."""
    return [rows for block in blocks for rows in block["states"].split(block["lengths"].tolist())]
