"""Two BARTs: one plans a storyline, and the other writes the story from it. All in tokens."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.storage.hub import HUB, Hub
from tdvae_stories.storage.model_folder import FolderFormat
from tdvae_stories.storage.versions import ADAPTED_MODEL
from tdvae_stories.storylines.adapted import AdaptedModel
from tdvae_stories.storylines.bart import PlanAndWriteConfig, two_barts
from tdvae_stories.storylines.grammar import TOKENS_RESERVED_A_PIECE, Form, Grammar
from tdvae_stories.storylines.spelling import Request, Spelling

_LONGEST_FIELD = 12  # tokens
_LONGEST_SENTENCE = 60
_PHRASE = 5  # tokens that a story may not say twice
_RECENT_EVENTS = 4


class PlanAndWrite(AdaptedModel):
    _format = FolderFormat("tdvae_stories.flashback", ADAPTED_MODEL, "a flashback model", ["flashback"])
    _schema = PlanAndWriteConfig

    def __init__(self, config: PlanAndWriteConfig, hub: Hub = HUB) -> None:
        super().__init__(config, hub)
        tokenizer = hub.load_tokenizer(config.name, config.revision)
        self.spelling = Spelling(tokenizer, config.markers)
        grammar = Grammar(tokenizer, self.spelling.separators)
        self.storyline, self.story = two_barts(config, grammar, hub)

    def most_events(self, request: Request) -> int:
        """That BART's window holds after this opening or prompt."""
        return self._storyline_room(request) // (3 * TOKENS_RESERVED_A_PIECE)

    def plan(self, requests: Sequence[Request], **decoding: Any) -> list[Tokens]:
        return self.storyline.write(self._masked(requests), self._storyline_forms(requests), **decoding)

    def write(self, requests: Sequence[Request], plans: Sequence[Tokens], **decoding: Any) -> list[Tokens]:
        forms = []
        room = self.story.room
        for request in requests:
            ends = self.spelling.markers(request.order)
            given = self.spelling.given(request)
            forms.append(Form(ends, [True] * len(ends), _LONGEST_SENTENCE, room, given, self._repeated_phrases))
        return self.story.write(list(map(self.spelling.source, requests, plans)), forms, **decoding)

    def plan_losses(self, requests: Sequence[Request], plans: Sequence[Tokens]) -> list[Tensor]:
        return self.storyline.token_losses(self._masked(requests), plans)

    def plan_log_probs(self, requests: Sequence[Request], plans: Sequence[Tokens]) -> Tensor:
        return self.storyline.sample_log_probs(self._masked(requests), self._storyline_forms(requests), plans)

    def story_losses(
        self, requests: Sequence[Request], plans: Sequence[Tokens], stories: Sequence[Tokens]
    ) -> list[Tensor]:
        """Of each story's tokens after its opening."""
        given = [len(self.spelling.given(request)) for request in requests]
        return self.story.token_losses(list(map(self.spelling.source, requests, plans)), stories, given)

    def _masked(self, requests: Sequence[Request]) -> list[Tokens]:
        return [self.spelling.source(request, self.spelling.masked(request.order)) for request in requests]

    def _storyline_forms(self, requests: Sequence[Request]) -> list[Form]:
        forms = []
        for request in requests:
            ends = self.spelling.field_ends(request.order)
            room = self._storyline_room(request)
            only_triggers = [True, False, False] * (len(ends) // 3)
            forms.append(Form(ends, only_triggers, _LONGEST_FIELD, room, repeats=self._recent_triggers))
        return forms

    def _recent_triggers(self, written: Tokens) -> Tokens:
        """Where a trigger starts: how the last few started. The likeliest storyline is one event over and over."""
        starts = [0, *(place + 1 for place, token in enumerate(written) if token in self.spelling.separators)][::3]
        return [written[start] for start in starts[:-1][-_RECENT_EVENTS:]] if starts[-1] == len(written) else []

    def _repeated_phrases(self, written: Tokens) -> Tokens:
        """Only words' first tokens, or the model would misspell its way round the ban."""
        if not self.spelling.separators.isdisjoint(latest := written[1 - _PHRASE :]):
            return []
        phrases = (written[start : start + _PHRASE] for start in range(len(written) - _PHRASE + 1))
        return [last for *start, last in phrases if start == latest and self.spelling.starts_word(last)]

    def _storyline_room(self, request: Request) -> int:
        """The story model has to read it too."""
        return self.story.room - len(self.spelling.source(request, []))

    def _is_stored(self, name: str) -> bool:
        return self.config.tuning == "full" or ".lora_" in name
