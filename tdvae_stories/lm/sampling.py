"""The settings by which a writer draws its tokens."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from tdvae_stories.storage.settings import Settings

MOST = 10_000
Count = Annotated[int, Field(ge=1, le=MOST)]
Weight = Annotated[float, Field(ge=0, le=100)]


@dataclass(frozen=True)
class Sampling(Settings):
    """How candidate sentences are drawn. The defaults were chosen by blind reading of held-out stories."""

    max_tokens: Count = 40
    """The maximum number of new tokens in a sentence."""
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.925
    """Draw only from the likeliest tokens that together hold this probability."""
    temperature: Annotated[float, Field(ge=0.01, le=10)] = 0.6
    """The softmax temperature. Lower is safer, and higher is wilder."""
    no_repeat: Annotated[int, Field(ge=0, le=MOST)] = 4
    """No word may complete a run of this many tokens that the story already has. 0 is off."""
    guidance: Annotated[float, Field(ge=0, le=10)] = 0.5
    """A token scores log p + guidance (log p - log q), where q saw only the story's last token. Only tokens a tenth as
    likely as the best can then be drawn (Malkin et al. 2022; Li et al. 2023). 0 is off."""
    presence_penalty: Weight = 2.0
    """The amount taken off the logit of a content word that was just used, since guidance echoes. 0 is off."""
