"""The token-level flashback model: one BART plans a storyline, and a second writes the story from it."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.storage.hub import HUB, Hub
from tdvae_stories.storage.model_folder import FolderFormat
from tdvae_stories.storage.versions import ADAPTED_MODEL
from tdvae_stories.storylines.adapted import AdaptedModel
from tdvae_stories.storylines.bart import PlanAndWriteConfig, load_barts
from tdvae_stories.storylines.grammar import TOKENS_RESERVED_A_PIECE, Form, Grammar
from tdvae_stories.storylines.tokenizer import Request, StorylineTokenizer
from tdvae_stories.text.words import ngrams

_LONGEST_FIELD = 12  # tokens
_LONGEST_SENTENCE = 60
_PHRASE = 5  # the length in tokens of an n-gram that a story may not repeat
_RECENT_EVENTS = 4


class PlanAndWrite(AdaptedModel):
    _format = FolderFormat("tdvae_stories.flashback", ADAPTED_MODEL, "a flashback model", ["flashback"])
    _schema = PlanAndWriteConfig

    def __init__(self, config: PlanAndWriteConfig, hub: Hub = HUB) -> None:
        super().__init__(config, hub)
        bart_tokenizer = hub.load_tokenizer(config.name, config.revision)
        self.tokenizer = StorylineTokenizer(bart_tokenizer, config.markers)
        grammar = Grammar(bart_tokenizer, self.tokenizer.separators)
        self.storyline, self.story = load_barts(config, grammar, hub)

    def most_events(self, request: Request) -> int:
        """Return the maximum number of events that fit in BART's context after this opening or prompt."""
        return self._storyline_room(request) // (3 * TOKENS_RESERVED_A_PIECE)

    def plan(self, requests: Sequence[Request], **decoding: Any) -> list[Tokens]:
        return self.storyline.write(self._masked(requests), self._storyline_forms(requests), **decoding)

    def write(
        self, requests: Sequence[Request], plans: Sequence[Tokens], full_stop_penalty: float = 0.0, **decoding: Any
    ) -> list[Tokens]:
        forms = []
        room = self.story.room
        for request in requests:
            ends = self.tokenizer.markers(request.order)
            given = self.tokenizer.given(request)
            forms.append(
                Form(
                    ends, [True] * len(ends), _LONGEST_SENTENCE, room, given, self._repeated_phrases, full_stop_penalty
                )
            )
        return self.story.write(list(map(self.tokenizer.source, requests, plans)), forms, **decoding)

    def plan_losses(self, requests: Sequence[Request], plans: Sequence[Tokens]) -> list[Tensor]:
        return self.storyline.token_losses(self._masked(requests), plans)

    def plan_log_probs(self, requests: Sequence[Request], plans: Sequence[Tokens]) -> Tensor:
        return self.storyline.sample_log_probs(self._masked(requests), self._storyline_forms(requests), plans)

    def story_losses(
        self, requests: Sequence[Request], plans: Sequence[Tokens], stories: Sequence[Tokens]
    ) -> list[Tensor]:
        """Return the loss on each story's tokens after its opening."""
        given = [len(self.tokenizer.given(request)) for request in requests]
        return self.story.token_losses(list(map(self.tokenizer.source, requests, plans)), stories, given)

    def _masked(self, requests: Sequence[Request]) -> list[Tokens]:
        return [self.tokenizer.source(request, self.tokenizer.masked(request.order)) for request in requests]

    def _storyline_forms(self, requests: Sequence[Request]) -> list[Form]:
        forms = []
        for request in requests:
            ends = self.tokenizer.field_ends(request.order)
            room = self._storyline_room(request)
            only_triggers = [True, False, False] * (len(ends) // 3)
            forms.append(Form(ends, only_triggers, _LONGEST_FIELD, room, repeats=self._recent_triggers))
        return forms

    def _recent_triggers(self, written: Tokens) -> Tokens:
        """Return the first tokens of the last few triggers if a trigger starts next, so that they can be banned.

        Without the ban, the likeliest storyline repeats one event.
        """
        starts = [0, *(place + 1 for place, token in enumerate(written) if token in self.tokenizer.separators)][::3]
        return [written[start] for start in starts[:-1][-_RECENT_EVENTS:]] if starts[-1] == len(written) else []

    def _repeated_phrases(self, written: Tokens) -> Tokens:
        """Return the tokens that would complete a repeated n-gram, so that they can be banned.

        Only tokens that start a word count, or the model would misspell the word to avoid the ban.
        """
        if not self.tokenizer.separators.isdisjoint(latest := written[1 - _PHRASE :]):
            return []
        phrases = ngrams(written, _PHRASE)
        return [last for *start, last in phrases if start == latest and self.tokenizer.starts_word(last)]

    def _storyline_room(self, request: Request) -> int:
        """Return the maximum number of tokens in a storyline, which must fit in the story model's input too."""
        return self.story.room - len(self.tokenizer.source(request, []))

    def _is_stored(self, name: str) -> bool:
        return self.config.tuning == "full" or ".lora_" in name
