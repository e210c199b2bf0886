"""Continue the same stories in several ways, and measure what was written."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from more_itertools import chunked

from tdvae_stories.evaluation.journal import Journal
from tdvae_stories.evaluation.language_model import LanguageModel
from tdvae_stories.evaluation.results import Results
from tdvae_stories.evaluation.text_measures import available_measures
from tdvae_stories.report.progress import track
from tdvae_stories.text import Story, split_sentences

System = Callable[[list[list[str]], int, list[int]], list[list[str]]]
"""A function from a batch of contexts, a number of sentences and one seed each to their continuations.

If it has a `fingerprint` string, which must change whenever its outputs would, they are cached in the run's folder.
"""

GIVEN = 20
ADDED = 5
_STORIES_AT_ONCE = 4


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

    A system that is None stands for the story's own next sentences. `judge` is an independent causal language model,
    which measures how much the context raises the continuation's log-probability.
    """
    stories = list(stories)
    if not systems or any(len(story.sentences) < GIVEN + ADDED for story in stories):
        raise ValueError(f"give at least one system, and stories of at least {GIVEN + ADDED} sentences")
    measures = available_measures()
    judge_model = LanguageModel(judge, device)
    journal = Journal(folder, "continuations")
    results = Results(reference=next(iter(systems)))
    contexts = list(map(context_of, stories))
    golds = [story.sentences[GIVEN : GIVEN + ADDED] for story in stories]
    outputs = {
        name: write_all(name, system, contexts, seed, journal, progress) if system else golds
        for name, system in systems.items()
    }
    for index, (context, gold) in enumerate(track(list(zip(contexts, golds, strict=True)), "Measuring", progress)):
        written = {name: continuations[index] for name, continuations in outputs.items()}
        if silent := [name for name, sentences in written.items() if not sentences]:
            raise ValueError(f"the system {silent[0]!r} wrote nothing for story {index + 1}")
        texts = [" ".join(sentences) for sentences in written.values()]
        verdicts = journal.get([judge_model.fingerprint, context, texts], partial(_judge, judge_model, context, texts))
        for (name, sentences), verdict in zip(written.items(), verdicts, strict=True):
            results.add(name, index, verdict)
            for measure in measures:
                results.add(name, index, measure(context, sentences, gold))
    return results


def context_of(story: Story) -> list[str]:
    return [*split_sentences(story.prompt or ""), *story.sentences[:GIVEN]]


def write_all(
    name: str, system: System, contexts: list[list[str]], seed: int, journal: Journal, progress: bool = True
) -> list[list[str]]:
    batches = list(chunked(contexts, _STORIES_AT_ONCE))
    return [written for batch in track(batches, name, progress) for written in _write(system, batch, seed, journal)]


def _write(system: System, contexts: list[list[str]], seed: int, journal: Journal) -> list[list[str]]:
    seeds = [random.Random(f"{seed} {context}").getrandbits(62) for context in contexts]

    def write(indices: Sequence[int]) -> list[list[str]]:
        return system([list(contexts[index]) for index in indices], ADDED, [seeds[index] for index in indices])

    if not (fingerprint := getattr(system, "fingerprint", None)):
        return write(range(len(contexts)))
    return journal.get_many([[fingerprint, *pair] for pair in zip(seeds, contexts, strict=True)], write)


def _judge(judge: LanguageModel, context: list[str], texts: list[str]) -> list[dict[str, float]]:
    return [
        {
            "judge/Gain a token": (given.sum() - alone.sum()).item() / len(given),
            "judge/Gain in all": (given.sum() - alone.sum()).item(),
            "judge/Loss a token": -given.mean().item(),
        }
        for given, alone in zip(judge.log_probs(context, texts), judge.log_probs_alone(texts), strict=True)
    ]
