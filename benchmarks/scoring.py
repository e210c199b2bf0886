"""The time and memory of `score` as a story grows, and the time of `generate`. Needs an idle machine.

python benchmarks/scoring.py valid.wp_target
"""

import argparse
import multiprocessing
import resource
import timeit
from functools import partial
from itertools import chain, islice

import torch

from tdvae_stories import StoryModel, read_stories


@torch.no_grad()
def measure(text: str, with_gpt2: bool) -> str:
    model = StoryModel.from_pretrained()
    model.score("A first call loads the splitter. It is not timed.")
    ready = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = min(timeit.repeat(lambda: model.score(text), number=1, repeat=3))
    growth = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - ready) / 1024
    line = f"{seconds:.3f} s, peak memory {growth:.0f} MB above the loaded model"
    if with_gpt2:
        tokens = model.backbone.tokenizer(text, return_tensors="pt", truncation=True)["input_ids"]
        forward = min(timeit.repeat(lambda: model.backbone.lm(tokens), number=1, repeat=3))
        line += f"; GPT-2 on the same {tokens.shape[1]} tokens: {forward:.3f} s"
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="Its stories are joined into one long text.")
    stories = read_stories(parser.parse_args().corpus)
    sentences = list(islice(chain.from_iterable(story.sentences for story in stories), 5000))
    for count in (50, 500, 5000):
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            print(f"{count} sentences:", fresh.apply(measure, [" ".join(sentences[:count]), count == 50]))
    model, times = StoryModel.from_pretrained(), []
    for seed in range(2):  # the first call also packs GPT-2's weights
        times.append(timeit.timeit(partial(model.generate, sentences[:20], seed=seed), number=1))
    print(f"generate, 5 sentences after 20, default settings: {times[0]:.1f} s at first, then {times[1]:.1f} s")


if __name__ == "__main__":
    main()
