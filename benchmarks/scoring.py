"""The time and memory of `score` as a text grows, and of the commands. Needs an idle Linux machine.

python benchmarks/scoring.py valid.wp_target
"""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import time
import timeit
from functools import partial
from itertools import chain, islice
from pathlib import Path
from statistics import fmean

import torch

from tdvae_stories import StoryModel, read_stories
from tdvae_stories.storage.hub import HUB

SHORT_STORY = Path(__file__).parents[1] / "examples" / "lighthouse.txt"
BARE_LOAD = (
    "import transformers as t; t.AutoModelForCausalLM.from_pretrained({0!r}); t.AutoTokenizer.from_pretrained({0!r})"
)


def peak_gigabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * 1024 / 1e9


def time_score(source: str, text: str) -> str:
    model = StoryModel.from_pretrained(source)
    model.score("A first call packs the weights. It is not timed.")
    seconds = timeit.timeit(lambda: model.score(text), number=1)
    return f"{seconds:.1f} s, peak memory {peak_gigabytes(resource.getrusage(resource.RUSAGE_SELF)):.1f} GB"


@torch.no_grad()
def against_one_pass(source: str, text: str) -> str:
    """The pass is transformers' own, in float32, over windows of 1,024 tokens that do not overlap."""
    model = StoryModel.from_pretrained(source)
    gpt2 = HUB.load_model(model.config.backbone.name)
    tokens = model.backbone.tokenizer(text, verbose=False)["input_ids"]
    windows = torch.tensor([tokens]).split(1024, 1)
    runs = (lambda: model.score(text), lambda: [gpt2(window, use_cache=False) and None for window in windows])
    ours, one_pass = (min(timeit.repeat(run, lambda: forget(model), number=1, repeat=3)) for run in runs)
    return f"{len(tokens)} tokens: {ours:.1f} s against {one_pass:.1f} s, or {ours / one_pass:.2f} passes"


def after_an_edit(source: str, text: str) -> str:
    """Put a new sentence in at each of ten places in turn."""
    model = StoryModel.from_pretrained(source)
    model.score("A first call packs the weights. It is not timed.")
    first = timeit.timeit(lambda: model.score(text), number=1)
    spans = model.score(text).spans
    places = [end for _, end in spans[len(spans) // 20 :: len(spans) // 10]]
    edited = [f"{text[:place]} The clock had struck {place} times.{text[place:]}" for place in places]
    again = fmean(timeit.timeit(partial(model.score, draft), number=1) for draft in edited)
    return f"{first:.1f} s, and {again:.2f} s after an edit, or {again / first:.3f} of that"


def forget(model: StoryModel) -> None:
    vars(model).pop("_passages", None)


def time_process(*arguments: object) -> tuple[float, float]:
    """The seconds, and the peak of resident GB."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    _, status, usage = os.wait4(subprocess.Popen([sys.executable, *map(str, arguments)], **quiet).pid, 0)
    assert not status, arguments
    return time.perf_counter() - start, peak_gigabytes(usage)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="Its stories are joined into one long text.")
    parser.add_argument("--model", default="tdvae")
    parser.add_argument("--words", nargs="*", type=int, default=[10_000, 100_000])
    parser.add_argument("--writer", help="Also time `generate` with this writer.")
    options = parser.parse_args()
    sentences = list(islice(chain.from_iterable(story.sentences for story in read_stories(options.corpus)), 20_000))
    words = " ".join(sentences).split()

    def afresh(function: object, *arguments: object) -> object:
        with multiprocessing.get_context("spawn").Pool(1) as process:
            return process.apply(function, [options.model, *arguments])

    commands = {
        "a bare load": ["-c", BARE_LOAD.format(afresh(base_model))],
        "score": ["-m", "tdvae_stories", "score", SHORT_STORY, "--model", options.model, "--no-cache"],
        "generate": ["-m", "tdvae_stories", "generate", SHORT_STORY, "--model", options.model, "--seed", 0],
        "flashback": ["-m", "tdvae_stories", "flashback", "Mia opened the shop.", "--seed", 0],
    }
    if options.writer:
        commands["generate, with that writer"] = [*commands["generate"], "--writer", options.writer]
    for name, arguments in commands.items():
        seconds, peak = min(time_process(*arguments) for _ in range(3))
        print(f"{name}: {seconds:.1f} s, peak memory {peak:.1f} GB", flush=True)
    print(afresh(against_one_pass, " ".join(words[:1500])), flush=True)
    print("5,000 words:", afresh(after_an_edit, " ".join(words[:5000])), flush=True)
    texts = {"five sentences": sentences[:5], **{f"{count:,} words": words[:count] for count in options.words}}
    for name, pieces in texts.items():
        print(f"{name}:", afresh(time_score, " ".join(pieces)), flush=True)


def base_model(source: str) -> str:
    return StoryModel.from_pretrained(source).config.backbone.name


if __name__ == "__main__":
    main()
