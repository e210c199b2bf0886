"""Continue the same stories in several ways, and measure what was written."""

import random
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

from tdvae_stories.evaluation.journal import Journal
from tdvae_stories.evaluation.language_model import LanguageModel
from tdvae_stories.evaluation.results import Results
from tdvae_stories.evaluation.text_measures import available_measures
from tdvae_stories.progress import track
from tdvae_stories.text import Story, split_sentences

System = Callable[[list[str], int, int], list[str]]
"""(the story so far, how many sentences, a seed) -> new sentences. With a `fingerprint` string, a folder keeps them."""

GIVEN, ADDED = 20, 5


def run_generation(
    stories: Iterable[Story],
    systems: Mapping[str, System | None],
    *,
    judge: str = "HuggingFaceTB/SmolLM2-135M",
    seed: int = 0,
    folder: str | Path | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> Results:
    """Continue each story's prompt and first 20 sentences by 5. Differences are against the first system.

    A system that is None stands for the story's own next sentences. `judge` is a causal model that took no part; its
    measure is the gain in log-probability that the context gives the continuation.
    """
    stories = list(stories)
    if not systems or any(len(story.sentences) < GIVEN + ADDED for story in stories):
        raise ValueError(f"give at least one system, and stories of at least {GIVEN + ADDED} sentences")
    measures, judge_model = available_measures(), LanguageModel(judge, device)
    journal, results = Journal(folder, "continuations"), Results(reference=next(iter(systems)))
    for index, story in enumerate(track(stories, "Continuing stories", progress)):
        context = [*split_sentences(story.prompt or ""), *story.sentences[:GIVEN]]
        gold, story_seed = story.sentences[GIVEN : GIVEN + ADDED], random.Random(f"{seed} {context}").getrandbits(62)
        written = {}
        for name, system in systems.items():
            if system is None:
                written[name] = gold
                continue
            write, fingerprint = partial(system, list(context), ADDED, story_seed), getattr(system, "fingerprint", None)
            written[name] = journal.get([fingerprint, story_seed, context], write) if fingerprint else write()
            if not written[name]:
                raise ValueError(f"the system {name!r} wrote nothing for story {index + 1}")
        texts = [" ".join(sentences) for sentences in written.values()]
        verdicts = journal.get([judge, context, texts], partial(_judge, judge_model, context, texts))
        for (name, sentences), verdict in zip(written.items(), verdicts, strict=True):
            results.add(name, index, verdict)
            for measure in measures:
                results.add(name, index, measure(context, sentences, gold))
    return results


def _judge(judge: LanguageModel, context: list[str], texts: list[str]) -> list[dict[str, float]]:
    return [
        {
            "judge/Gain a token": (given - alone).mean().item(),
            "judge/Gain in all": (given - alone).sum().item(),
            "judge/Loss a token": -given.mean().item(),
        }
        for given, alone in zip(judge.log_probs(context, texts), judge.log_probs([], texts), strict=True)
    ]
