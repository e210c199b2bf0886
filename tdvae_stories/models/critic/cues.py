"""What can be told of a token by looking and counting: its word class, whether it is speech, and where else it is."""

import math

import torch
from torch import Tensor

from tdvae_stories.models.ragged import Tokens

WORD_CLASSES = ("he", "she", "I", "we", "you", "they", "past", "present", "name", "not", "quote opens", "quote closes")
ECHOES = 6
"""How many numbers `echoes` gives for a token."""

_REACH = 768  # tokens


def is_speech(classes: Tensor) -> Tensor:
    """The tokens' word classes [T, C] -> [T]: the latest quotation mark opened a speech."""
    opens, closes = classes[:, WORD_CLASSES.index("quote opens")], classes[:, WORD_CLASSES.index("quote closes")]
    places = torch.arange(1, len(classes) + 1, device=classes.device)
    return (places * (opens > 0)).cummax(0).values > (places * (closes > 0)).cummax(0).values


def echoes(tokens: Tokens) -> Tensor:
    """[T, ECHOES]: how lately the runs of 1, 2, 3 and 6 tokens that end here were seen; the token twice; or ever."""
    latest: dict[tuple[int, ...], int] = {}
    before_latest: dict[tuple[int, ...], float] = {}
    distances = []
    for end in range(1, len(tokens) + 1):
        runs = [tuple(tokens[max(0, end - size) : end]) for size in (1, 2, 3, 6)]
        seen = [latest.get(run, -math.inf) for run in runs]
        distances.append([end - place for place in (*seen, before_latest.get(runs[0], -math.inf))])
        before_latest[runs[0]] = seen[0]
        latest.update(dict.fromkeys(runs, end))
    distance = torch.tensor(distances, dtype=torch.float32)
    nearness = (1 - distance.log() / (2 * math.log(_REACH))).masked_fill(distance > _REACH, 0)
    return torch.cat([nearness, distance[:, :1].isfinite()], 1)
