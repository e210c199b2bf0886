"""Stories with planted faults, as the backbone and the encoder read them. That is slow, so training caches them."""

import random
from collections.abc import Iterator
from difflib import SequenceMatcher

import torch
from torch import Tensor

from tdvae_stories.generation.forger import ModelForger, forge
from tdvae_stories.generation.writers.local import LocalWriter
from tdvae_stories.lm.precision import inference
from tdvae_stories.lm.reading import Reading, read_window
from tdvae_stories.lm.samplers import FastSampler
from tdvae_stories.models.critic.head import KINDS, WORD_KINDS
from tdvae_stories.models.stack import Stack
from tdvae_stories.scoring.critic_inputs import sentence_tokens, windows_for
from tdvae_stories.training.critic.faults import Line, Planter, retold
from tdvae_stories.training.critic.grammar import parse_story

RULES_VERSION = 2
"""The version of the planting rules. Raise it when they change, to rebuild caches."""
UNSCORED = -100

_SHARES = dict(zip(KINDS, (4, 2, 2, 2, 1, 3, 2, 1, 4), strict=True))  # the harder kinds get more
_SENTENCES_A_FAULT = 6
_RETOLD_SHARE = 0.15
_OWN_FORGERY_SHARE = 0.2
_TEMPERATURES = (0.75, 1.0, 1.0, 1.0, 1.1)
_FORGERS_CONTEXT = 14  # sentences


class ExampleMaker:
    """Plants faults in stories, and turns them into the critic's training examples.

    The models in `forgers` and the backbone write the incoherent sentences. `clean_share` of the stories get no fault.
    """

    def __init__(self, model: Stack, forgers: list[str], clean_share: float, seed: int) -> None:
        self._model = model
        self._clean_share = clean_share
        self._seed = seed
        self._forgers = [ModelForger(name, str(model.device), model.config.backbone.precision) for name in forgers]

    def __call__(self, stories: list[list[str]]) -> list[dict[str, Tensor]]:
        with inference(self._model):
            return list(self._examples(stories))

    def _examples(self, stories: list[list[str]]) -> Iterator[dict[str, Tensor]]:
        parsed = list(map(parse_story, stories))
        for story, sentences in zip(parsed, stories, strict=True):
            rng = random.Random(f"{self._seed} {sentences}")
            if rng.random() < self._clean_share:
                yield self._read(list(map(Line, sentences)))
                continue
            story = parse_story(retold(story, rng)) if rng.random() < _RETOLD_SHARE else story
            kinds = rng.choices(list(_SHARES), list(_SHARES.values()), k=max(1, len(story) // _SENTENCES_A_FAULT))
            yield self._read(Planter(story, parsed, rng, self._forge).plant(kinds))

    def _forge(self, story: list[str], seed: int) -> str | None:
        rng = random.Random(seed)
        context = story[-_FORGERS_CONTEXT:]
        if self._forgers and rng.random() > _OWN_FORGERY_SHARE:
            return rng.choice(self._forgers)(context, seed, temperature=rng.choice(_TEMPERATURES))
        own = LocalWriter(FastSampler(self._model.backbone.packed_lm), self._model.backbone.tokenizer)
        return forge(own, context, seed, temperature=rng.choice(_TEMPERATURES))

    def _read(self, lines: list[Line]) -> dict[str, Tensor]:
        backbone = self._model.backbone
        texts = [line.text for line in lines]
        tokens = sentence_tokens(backbone, texts)
        critic = self._model.critic
        assert critic is not None
        windows = windows_for(critic, backbone, texts, tokens)
        reading = Reading.joined([read_window(backbone, window, critic) for window in windows])
        word_labels = [label for line, row in zip(lines, tokens, strict=True) for label in self._word_labels(line, row)]
        return vars(reading) | {
            "states": reading.states.clamp(-6e4, 6e4).half(),
            "vectors": self._model.embed(texts).half(),
            "lengths": torch.tensor(list(map(len, tokens))),
            "labels": torch.tensor([1 + KINDS.index(line.kind) if line.kind else 0 for line in lines]),
            "word_labels": torch.tensor(word_labels),
        }

    def _word_labels(self, line: Line, tokens: list[int]) -> list[int]:
        if line.kind not in WORD_KINDS:
            return [UNSCORED if line.kind else 0] * len(tokens)
        (was,) = sentence_tokens(self._model.backbone, [line.was or ""])
        blocks = SequenceMatcher(None, was, tokens, autojunk=False).get_matching_blocks()
        kept = {at for _, start, size in blocks for at in range(start, start + size)}
        return [0 if at in kept else 1 + KINDS.index(line.kind) for at in range(len(tokens))]
