"""The tokens that a causal model is given before it writes a candidate."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from tdvae_stories.generation.filters import closed
from tdvae_stories.generation.writers.base import WriterRequest
from tdvae_stories.generation.writers.instructions import messages
from tdvae_stories.lm.hints import LEAD_IN_SENTENCES, keyword_hint, keywords, later_hint, premise_hint
from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.lm.tokens import encode_texts, running_tokens, start_token, tokenise
from tdvae_stories.storage.hub import Tokenizer

_WINDOW_STRIDE = 8  # sentences leave the window this many at a time, so the cache outlives most steps
_MOST_KEYWORDS = 10


class Prompt(NamedTuple):
    tokens: Tokens
    story: Tokens
    """The tokens that count as said, for the penalties on repeats. What the writer is told to say is not among them."""
    unguided: Tokens
    """What guidance compares the prompt with: the same, with only the story's last token."""


def plain_prompt(tokenizer: Tokenizer, request: WriterRequest, room: int) -> Prompt:
    """Return a start token and at most `room` more, for a model that has learnt no hints."""
    wishes = request.outline[:1] or (request.after[:3] if request.opens_the_story else [])
    if request.outline or (wishes and not request.premise):
        # What is to come is named as such, or it would be continued.
        head = running_tokens(tokenizer, [*map(closed, request.premise), "Later in the story:", *wishes])[: room // 4]
        head += encode_texts(tokenizer, ["\n\nThe story begins:"])[0]
    else:
        head = running_tokens(tokenizer, list(map(closed, request.premise)))[: room // 4]
    return _assembled(tokenizer, request, room, head[: room // 2], _story(request), [])


def later_prompt(tokenizer: Tokenizer, request: WriterRequest, room: int) -> Prompt:
    """Do the same for a model that was fine-tuned with `backbone.hints`."""
    story = _story(request)
    tail: Tokens = []
    if coming := [*request.outline, *request.after]:
        cut = max(0, len(story) - (0 if request.outline else request.written) - LEAD_IN_SENTENCES)
        tail = later_hint(tokenizer, coming[0]) + running_tokens(tokenizer, story[cut:])
        story = story[:cut]
    return _assembled(tokenizer, request, room, _premise(tokenizer, request, room), story, tail)


def keyword_prompt(tokenizer: Tokenizer, request: WriterRequest, room: int) -> Prompt:
    """Do the same for a model that was fine-tuned with `backbone.keyword_hints`."""
    # The keywords of `after` make a filled gap worse, so they are shown only when there is nothing else to go by.
    coming = request.outline or (request.after if request.opens_the_story else [])
    if request.revision:
        coming = [request.revision.sentence]
    is_next = request.is_due or request.revision is not None
    hint = keyword_hint(tokenizer, keywords(coming[0])[:_MOST_KEYWORDS], is_next) if coming else []
    head = _premise(tokenizer, request, room)
    hint = hint[-room // 2 :]
    plain = _assembled(tokenizer, request, room - len(hint), head, _story(request), [])

    def hinted(tokens: Tokens) -> Tokens:
        cut = max(1, len(tokens) - len(_given_tokens(tokenizer, request)))
        return [*tokens[:cut], *hint, *tokens[cut:]]

    # Guidance keeps the hint too, or it would favour the keywords over the small words that make a sentence of them.
    return Prompt(hinted(plain.tokens), plain.story, hinted(plain.unguided))


def chat_prompt(tokenizer: Tokenizer, request: WriterRequest, room: int) -> Prompt:
    """Do the same through a chat template. The answer is begun with the story's end, so it can have no preamble.

    A direct request's answer is not begun, since the model would then go on at its leisure.
    """
    last = [] if request.is_direct else _story(request)[-1:]
    begun = running_tokens(tokenizer, last)[-room // 4 :] + _given_tokens(tokenizer, request)
    kept = min(room, len(request.story))
    while True:
        chat = messages(request, kept, is_begun=True)
        text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        tokens = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"] + begun
        if len(tokens) <= room or not kept:
            said = recent_tokens(tokenizer, request.story, room) + _given_tokens(tokenizer, request)
            tokens = tokens[-room - 1 :]
            return Prompt(tokens, said, _unguided(tokenizer, request, tokens[0], said))
        kept = max(0, min(kept * room // len(tokens), kept - 1))
        kept -= (kept - len(request.story)) % _WINDOW_STRIDE if kept >= _WINDOW_STRIDE else 0


def _given_tokens(tokenizer: Tokenizer, request: WriterRequest) -> Tokens:
    return running_tokens(tokenizer, [request.first_words] if request.first_words else [])


def _story(request: WriterRequest) -> list[str]:
    return [*request.story[:-1], *map(closed, request.story[-1:])]


def _premise(tokenizer: Tokenizer, request: WriterRequest, room: int) -> Tokens:
    return premise_hint(tokenizer, " ".join(request.premise))[: room // 4] if request.premise else []


def _assembled(
    tokenizer: Tokenizer, request: WriterRequest, room: int, head: Tokens, story: list[str], tail: Tokens
) -> Prompt:
    tail = (tail + _given_tokens(tokenizer, request))[len(head) - room :]
    tokens = [start_token(tokenizer), *head, *recent_tokens(tokenizer, story, room - len(head) - len(tail)), *tail]
    return Prompt(tokens, tokens, _unguided(tokenizer, request, tokens[0], tokens[1:]))


def _unguided(tokenizer: Tokenizer, request: WriterRequest, start: int, said: Tokens) -> Tokens:
    return [start, *said[-1 - len(_given_tokens(tokenizer, request)) :]]


def recent_tokens(tokenizer: Tokenizer, story: Sequence[str], room: int) -> Tokens:
    """Return the end of the story, in at most `room` tokens. Whole sentences are dropped, the oldest first."""
    first = max(0, len(story) - room) // _WINDOW_STRIDE * _WINDOW_STRIDE
    sentences = tokenise(tokenizer, story[first:])
    start = 0
    total = sum(map(len, sentences))
    while start < len(sentences) - 1 and (total > room or (start % _WINDOW_STRIDE and total > room * 3 // 4)):
        total -= len(sentences[start])
        start += 1
    return list(chain.from_iterable(sentences[start:]))[max(0, total - room) :]
