"""How much of a sentence comes back when its vector is decoded."""

import random
from collections.abc import Callable, Sequence

from torch import Tensor
from torch.nn.functional import normalize

from tdvae_stories.evaluation.metrics import choice_hit
from tdvae_stories.evaluation.results import Results
from tdvae_stories.story_model import StoryModel
from tdvae_stories.text import Story
from tdvae_stories.text.words import content_words, words

_WORDS = range(6, 21)
_AMONG = 100


def draw_sources(stories: Sequence[Story], count: int, seed: int) -> list[str]:
    """Draw one sentence of 6 to 20 words from each of the first stories that have one."""
    rng = random.Random(seed)
    fitting = ([it for it in story.sentences if len(words(it)) in _WORDS and content_words(it)] for story in stories)
    return [rng.choice(sentences) for sentences in fitting if sentences][:count]


def nearest_sentences(vectors: Tensor, sentences: Sequence[str], their_vectors: Tensor) -> list[str]:
    """The control for decoding: look each vector up among other sentences."""
    return [sentences[at] for at in (vectors.float() @ normalize(their_vectors.float(), dim=-1).T).argmax(1).tolist()]


def add_recovery(
    results: Results, row: str, sources: list[str], decoded: list[str], judge: Callable[[list[str]], Tensor]
) -> None:
    """Add whether the `judge`, another sentence encoder, finds each source among 100, and its words that came back."""
    likeness = normalize(judge(decoded), dim=-1) @ normalize(judge(sources), dim=-1).T
    for index, (source, text, scores) in enumerate(zip(sources, decoded, likeness.tolist(), strict=True)):
        rivals = (scores[index:] + scores[:index])[:_AMONG]
        wanted = content_words(source)
        values = {
            f"Found among {len(rivals)}": choice_hit(rivals, 0),
            "Content words": len(wanted & content_words(text)) / len(wanted),
        }
        results.add(row, index, {f"decoding/{name}": value for name, value in values.items()})


def add_futures(results: Results, row: str, model: StoryModel, stories: Sequence[list[str]], seed: int) -> None:
    """Write two futures of each story, and add how often a text's vectors are nearer to its own plan than the other."""
    for index, story in enumerate(stories):
        futures = model.futures(story, 2, seed=seed + index)
        hits = []
        for own, future in enumerate(futures):
            vectors = normalize(model.encode(future.sentences).float(), dim=-1)
            cosines = [(vectors * normalize(it.plan[: len(vectors)].float(), dim=-1)).sum().item() for it in futures]
            hits.append(choice_hit(cosines, own))
        results.add(row, index, {"futures/Text nearer to its own plan": sum(hits) / len(hits)})
