"""A benchmark of how much a sentence vector in the memory lowers the language model's loss."""

import random
from collections.abc import Iterable
from itertools import accumulate, chain

import torch

from tdvae_stories.evaluation.results import Results
from tdvae_stories.lm.likelihood import token_log_probs
from tdvae_stories.lm.tokens import tokenise
from tdvae_stories.report.progress import track
from tdvae_stories.story_model import StoryModel
from tdvae_stories.text import Story

_TOKENS = 192


@torch.no_grad()
def run_conditioning(stories: Iterable[Story], model: StoryModel, seed: int = 0) -> Results:
    """Measure the mean token loss on each story's opening, from its second sentence on, with each kind of vector.

    The wrong vectors come from the same story, so that knowing the topic earns nothing.
    """
    if model.memory is None:
        raise ValueError("this model was trained without a memory")
    backbone = model.backbone
    results = Results(reference="An empty vector")
    lm = backbone.reading_lm
    start = backbone.start
    room = min(_TOKENS, backbone.room)
    for index, story in enumerate(track(list(stories), "Conditioning")):
        sentences = tokenise(backbone.tokenizer, story.sentences)
        vectors = model.embed(story.sentences)
        count = sum(end <= room for end in accumulate(map(len, sentences)))
        if count < 2:
            continue
        rng = random.Random(f"{seed} {story.sentences}")
        others = [(place + rng.randrange(1, len(sentences))) % len(sentences) for place in range(count)]
        predicted = model.planner.predict(model.planner.observe(vectors[None])[0][0])[:, 0].roll(1, 0)
        given = {
            results.reference: torch.zeros_like(vectors[:count]),
            "Another sentence's vector": vectors[others],
            "Its own vector": vectors[:count],
            "The predicted vector": predicted[:count],
            "Another sentence's predicted vector": predicted[others],
        }
        log_probs = {row: model.memory.log_probs(lm, start, sentences[:count], slots) for row, slots in given.items()}
        text = list(chain.from_iterable(sentences[:count]))
        (log_probs["No memory"],) = token_log_probs(lm, [[start]], [text])
        for row, values in log_probs.items():
            results.add(row, index, {"memory/Loss a token": -values[len(sentences[0]) :].mean().item()})
    return results
