"""The critic's layers. docs/findings.md describes its inputs and its training."""

from dataclasses import astuple, dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from tdvae_stories.lm.architectures import Shape
from tdvae_stories.lm.precision import Float32Buffers, cast_for, float32_product
from tdvae_stories.lm.ragged import pool_rows
from tdvae_stories.lm.reading import Reading
from tdvae_stories.models.calibration import Calibration
from tdvae_stories.models.critic.cues import (
    ECHOES,
    MENTIONS,
    NOWHERE,
    WORD_CLASSES,
    Elsewhere,
    echoes,
    is_speech,
    mentions,
    usage,
)
from tdvae_stories.models.standardiser import Standardiser
from tdvae_stories.storage.settings import Dropout, Settings

WORD_KINDS = ("name", "gender", "tense", "viewpoint")
"""The faults that one word shows."""
KINDS = (*WORD_KINDS, "repeat", "intruder", "order", "contradiction", "incoherent")
STORY_FEATURES = ("faults", "doubts", "planner", "loss", "blandness", "repeats")
"""What `coherence` is a weighted sum of. Each is the larger, the worse a story is."""
SIMILARITIES = 4
"""The number of cosines that the critic is given on each side of a sentence."""

_PREDICTIONS = 4 + len(WORD_CLASSES)
_CONTEXT_CUES = ECHOES + MENTIONS + len(WORD_CLASSES)
_SURPRISES = 4
_TOKENS_AT_ONCE = 4096
_STATE_GAIN = 0.1  # the states are many, and at full strength the head learns them by heart


@dataclass
class CriticConfig(Settings):
    enabled: bool = False
    """Whether the stack has a critic."""
    layers: list[PositiveInt] | None = None
    """The critic reads the backbone's states after these layers. null is a third of the way up, and two thirds."""
    state_width: PositiveInt = 64
    """The width that those states are first projected to."""
    width: PositiveInt = 128
    """The width of the critic's own layers."""
    dropout: Dropout = 0.1
    """The dropout rate in the critic's layers."""
    planner_dropout: Dropout = 0.1
    """The share of stories that train without the planner's inputs, so that their worth can be measured."""
    windows: Literal["fixed", "anchored"] = "anchored"
    """Where the backbone's windows start: at equal distances, or where the text says, so that rescoring is cheap."""


class Predictions(NamedTuple):
    """What the language model expected at each token, in quarters of a nat. Each is [T, 1], but the last [T, C]."""

    loss: Tensor
    entropy: Tensor
    log_rank: Tensor
    least_loss: Tensor
    """The loss that the likeliest token would have had."""
    class_losses: Tensor
    """The loss of each word class."""

    @classmethod
    def of(cls, reading: Reading) -> Self:
        return cls(*reading.predictions.split([1, 1, 1, 1, len(WORD_CLASSES)], 1))


class Verdict(NamedTuple):
    """The critic's logits. The first column stands for no fault, and the others for the kinds of fault."""

    sentences: Tensor
    """Each sentence's logits [S, 1 + kinds], given the whole story."""
    so_far: Tensor
    """Each sentence's logits [S, 1 + kinds], given the story up to it."""
    words: Tensor
    """Each token's logits [T, 1 + word kinds], given the whole story."""
    words_so_far: Tensor
    """Each token's logits [T, 1 + word kinds], given the story up to it."""
    votes: Tensor
    """Each token's logits [T, 1 + kinds] for its sentence's fault, which give training a signal at every token."""


class Critic(Float32Buffers):
    """Classifies each sentence's fault, from the language model's surprisal at each token and the planner's evidence.

    It pools the tokens by sentence, and runs a GRU over the sentences in each direction.

    Args:
        config: The settings. Their `enabled` matters only to a whole stack.
        architecture: The language model's `config`, from transformers.
        max_jump: The planner's longest jump.
    """

    word_classes: Tensor
    fitted: Tensor
    coherence_weights: Tensor

    def __init__(self, config: CriticConfig, architecture: Any, max_jump: int) -> None:
        super().__init__()
        shape = Shape.of(architecture)
        depth = shape.layers
        width = config.width
        kinds = 1 + len(KINDS)
        word_kinds = 1 + len(WORD_KINDS)
        self.config = config
        self.layers = sorted(set(config.layers or [(depth + 2) // 3, (2 * depth + 2) // 3]))
        if self.layers[-1] > depth:
            raise ValueError(f"critic.layers has {self.layers[-1]}, but the backbone has {depth} layers")
        self.register_buffer("word_classes", torch.zeros(shape.vocabulary, len(WORD_CLASSES), dtype=torch.bool))
        self.register_buffer("fitted", torch.tensor(astuple(Calibration())))
        self.register_buffer("coherence_weights", torch.eye(len(STORY_FEATURES))[0])

        def mlp(input_width: int, output_width: int) -> nn.Module:
            hidden = nn.Linear(input_width, width), nn.GELU(), nn.Dropout(config.dropout)
            return nn.Sequential(*hidden, nn.Linear(width, output_width))

        state_width = len(self.layers) * shape.width
        self.standardise = Standardiser(state_width)
        self.project = nn.Linear(state_width, config.state_width)
        self.token = mlp(config.state_width + _PREDICTIONS + 2 * len(WORD_CLASSES) + 2 + _CONTEXT_CUES, width)
        self.word_head = mlp(width, word_kinds)
        self.word_hindsight = mlp(width + 2 * _CONTEXT_CUES, word_kinds)
        self.vote = nn.Linear(width, kinds)
        self.sentence = mlp(3 * width + word_kinds + 2 * (kinds + _SURPRISES) + 1 + max_jump + SIMILARITIES, width)
        self.forwards = nn.GRU(width, width)
        self.so_far_head = mlp(2 * width, kinds)
        later = 2 * max_jump + 3 + SIMILARITIES + word_kinds + 2
        self.backwards = nn.GRU(width + kinds + later, width)
        self.head = mlp(3 * width + 3 * kinds + later, kinds)

    @property
    def calibration(self) -> Calibration:
        return Calibration(*self.fitted.tolist())

    @calibration.setter
    def calibration(self, calibration: Calibration) -> None:
        self.fitted.copy_(self.fitted.new_tensor(astuple(calibration)))

    def describe(self, log_probs: Tensor, tokens: Tensor) -> Tensor:
        """Summarise the language model's distributions [T, V] as features [T, P], which `Predictions` names."""
        probs = log_probs.exp()
        target = log_probs.gather(1, tokens[:, None])
        entropy = -torch.linalg.vecdot(probs, log_probs)[:, None]
        rank = (log_probs > target).sum(1, keepdim=True)
        classes = float32_product(probs, self.word_classes).clamp(min=1e-7).log()
        return torch.cat(Predictions(-target, entropy, rank.log1p(), -log_probs.amax(1, keepdim=True), -classes), 1) / 4

    def narrow(self, reading: Reading) -> Reading:
        """Return the reading with its states projected to `state_width`, so that a whole novel's fit in memory."""
        states = self.project(cast_for(self, self.standardise(reading.states).clamp(-6, 6) * _STATE_GAIN))
        return replace(reading, states=states)

    def forward(
        self,
        reading: Reading,
        lengths: Tensor,
        earlier: Tensor,
        later: Tensor,
        elsewhere: tuple[Elsewhere, Elsewhere] = (NOWHERE, NOWHERE),
    ) -> Verdict:
        """Classify the sentences of one story, given its reading from `narrow` and their `lengths` [S] in tokens.

        `earlier` and `later` are the planner's inputs [S, ...]: from the story up to each sentence, and from all.
        Where the story is a part of a book, `elsewhere` is what the book has before it, and after it.
        """
        classes = self.word_classes[reading.tokens].float()  # [T, C]
        ids = reading.tokens.tolist()
        speech = is_speech(classes)[:, None]
        narration = classes * ~speech
        seen = echoes(ids, elsewhere[0].tokens)
        to_come = echoes(ids[::-1], elsewhere[1].tokens).flip(0)
        before, after = (
            cast_for(self, torch.cat([cue.to(classes) for cue in cues], 1))
            for cues in zip((seen, to_come), mentions(ids, classes, elsewhere), usage(narration, lengths), strict=True)
        )  # [T, _CONTEXT_CUES] each
        loss, entropy, rank, _, class_losses = Predictions.of(reading)
        surprise_at_class = (class_losses * classes).amax(1, keepdim=True)
        cues = [reading.predictions, classes, narration, speech, surprise_at_class, before]
        tokens = _in_pieces(self.token, reading.states, *cues)  # [T, H]
        words_so_far = _in_pieces(self.word_head, tokens)
        votes = self.vote(tokens)
        words = words_so_far + _in_pieces(self.word_hindsight, tokens, before, after)

        def pooled(values: Tensor, reduce: str) -> Tensor:
            return pool_rows(values.float(), lengths, reduce)

        def worst(word_logits: Tensor) -> Tensor:
            return pooled(word_logits.log_softmax(1), "max") / 4

        firsts = lengths.cumsum(0) - lengths
        root_length = lengths[:, None].sqrt()
        tally, mean_loss, mean_entropy = (pooled(part, "mean") for part in ((votes - votes[:, :1]) / 4, loss, entropy))
        # A sampled sentence is just as surprising as the language model expects, and has no rare token.
        surprises = torch.cat(
            [mean_loss, mean_entropy, (mean_loss - mean_entropy) * root_length, pooled(rank, "max")], 1
        )
        parts = [pooled(tokens, "mean"), pooled(tokens, "max"), tokens[firsts], worst(words_so_far)]
        parts += [tally, _above_usual(tally) * root_length / 3, surprises, _above_usual(surprises) * 2]
        parts += [lengths[:, None].log() - 2.5, earlier]
        sentences = self.sentence(cast_for(self, torch.cat(parts, 1)))  # [S, H]
        past = _run(self.forwards, sentences)
        so_far = self.so_far_head(torch.cat([sentences, past], 1))

        comes_again = pooled(loss * after[:, :1], "sum") / pooled(loss, "sum").clamp(min=1e-3)
        later = cast_for(self, torch.cat([later, worst(words), comes_again, pooled(after[:, 3:4], "mean")], 1))
        odds = cast_for(self, so_far.log_softmax(1) / 4)
        future = _run(self.backwards, torch.cat([sentences, odds, later], 1).flip(0)).flip(0)
        around = nn.functional.pad(odds, (0, 0, 1, 1))  # a fault makes the next sentence look odd too
        whole = self.head(torch.cat([sentences, past, future, around[:-2], odds, around[2:], later], 1))
        return Verdict((so_far + whole).float(), so_far.float(), words.float(), words_so_far.float(), votes.float())


def fault_odds(logits: Tensor) -> Tensor:
    """Return the log-odds [...] of any fault, given `logits` [..., 1 + kinds]."""
    return logits[..., 1:].logsumexp(-1) - logits[..., 0]


def _in_pieces(mlp: nn.Module, *parts: Tensor) -> Tensor:
    """Apply `mlp` to the joined `parts` [T, ...], some rows at a time, so that a novel's take little memory."""
    pieces = zip(*(part.split(_TOKENS_AT_ONCE) for part in parts), strict=True)
    return torch.cat([mlp(cast_for(mlp, torch.cat(piece, 1))) for piece in pieces])


def _above_usual(values: Tensor) -> Tensor:
    """Subtract from `values` [S, ...] their mean over the story so far, which reflects its author's style."""
    return values - values.cumsum(0) / torch.arange(1, len(values) + 1, device=values.device)[:, None]


def _run(gru: nn.GRU, inputs: Tensor) -> Tensor:
    with torch.autocast(inputs.device.type, enabled=False):  # as in `RecurrentReader`
        return gru(cast_for(gru, inputs))[0]
