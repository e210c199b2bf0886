"""A request in words, for a model that follows instructions."""

import re
from collections.abc import Sequence

from tdvae_stories.generation.voice import in_voice, voice_of
from tdvae_stories.generation.writers.base import WriterRequest

_ROLE = "You are a novelist. You write in the story's own voice, and answer with nothing but the story's text."
_LONGEST_NOTE = 600  # characters
_SPECIAL_TOKEN = re.compile(r"<(?=\||/?s>|\w+_of_\w+>)|\[(?=/?INST\])")


def messages(request: WriterRequest, kept: int, is_begun: bool = False) -> list[dict[str, str]]:
    """Return a chat that shows the story's last `kept` sentences, and then what is wanted.

    What changes from one sentence to the next comes last, so that the start can stay in a model's cache. If the
    answer `is_begun` by the caller, the model is not told how it must start.
    """
    story = request.story[len(request.story) - kept :]
    parts = [f"The story is about this: {_note(request.premise)}"] if request.premise else []
    parts += [f"The story so far:\n\n{' '.join(story)}"] if story else []
    if request.after:
        parts.append(f"A later part is already written. It begins:\n\n{_note(request.after[:2])}")
    parts.append(" ".join(_task(request, is_begun)))
    # A chat template would take such text in a draft for the end of the message.
    content = _SPECIAL_TOKEN.sub(r"\g<0> ", "\n\n".join(parts))
    return [{"role": "system", "content": _ROLE}, {"role": "user", "content": content}]


def _task(request: WriterRequest, is_begun: bool) -> list[str]:
    found = voice_of(request.story or request.after)
    voice = f" in the {found.tense} tense and the {found.person} person" if found else ""
    if revision := request.revision:
        fault = revision.fault or "It does not quite fit."
        return [
            f"The next sentence is: {_note([revision.sentence])}\n\n{fault}",
            f"Write that sentence again{voice}, and change only what must change for it to fit.",
        ]
    beat = in_voice(_note(request.outline[:1]), found)  # or the model would write of "the narrator"
    task = [f"{'Continue' if request.story else 'Begin'} the story{voice}."]
    if request.is_direct:
        task = [f"What happens next: {beat}\n\nWrite the story's next sentence{voice}."]
    if request.flashback:
        task.append("Write a flashback: tell of something that happened earlier, and that explains what is going on.")
    if request.is_direct:
        task.append("It must tell all of that, in your own words.")
    elif request.is_due:
        task.append(f"Show this happening at once, in your own words: {beat}")
    elif request.outline:
        task.append(f"Lead up to this: {beat}")
    elif request.after:
        task.append("Write only what happens just before the later part, so that it follows naturally.")
    if not is_begun:
        task.append("Write only the next sentence.")
        task += [f"It must start with these words: {request.first_words}"] if request.first_words else []
    return task


def _note(sentences: Sequence[str]) -> str:
    return " ".join(sentences)[:_LONGEST_NOTE]
