"""The tokens that a causal model is given before it writes a candidate."""

from collections.abc import Sequence
from itertools import chain

from tdvae_stories.generation.filters import closed
from tdvae_stories.generation.writers.base import WriterRequest
from tdvae_stories.lm.hints import LEAD_IN_SENTENCES, later_hint, premise_hint
from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.lm.tokens import encode_texts, running_tokens, start_token, tokenise
from tdvae_stories.storage.hub import Tokenizer

_WINDOW_STRIDE = 8  # sentences leave the window this many at a time, so the cache outlives most steps


def build_prompt(tokenizer: Tokenizer, request: WriterRequest, room: int, reads_hints: bool) -> Tokens:
    """Return a start token and at most `room` more. Without `reads_hints`, a premise is put as the story's start."""
    story = [*request.story[:-1], *map(closed, request.story[-1:])]
    if reads_hints:
        head = premise_hint(tokenizer, " ".join(request.premise)) if request.premise else []
    elif request.after and not request.premise and len(story) == request.written:
        # With nothing before the gap, what follows is the only guide. It is named as such, or it would be continued.
        head = running_tokens(tokenizer, ["Later in the story:", *request.after[:3]])[: room // 8]
        head += encode_texts(tokenizer, ["\n\nThe story begins:"])[0]
    else:
        head = running_tokens(tokenizer, list(map(closed, request.premise)))
    tail: Tokens = []
    if reads_hints and request.after:
        cut = max(0, len(story) - request.written - LEAD_IN_SENTENCES)
        tail = later_hint(tokenizer, request.after[0]) + running_tokens(tokenizer, story[cut:])
        story = story[:cut]
    head = head[: room // 2 if request.after and not reads_hints else room // 4]
    tail = (tail + running_tokens(tokenizer, [request.first_words] if request.first_words else []))[len(head) - room :]
    return [start_token(tokenizer), *head, *recent_tokens(tokenizer, story, room - len(head) - len(tail)), *tail]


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
