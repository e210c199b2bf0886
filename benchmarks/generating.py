"""Time the whole default `generate`, on an idle machine and with one core busy, beside llama.cpp.

python benchmarks/generating.py valid.wp_target --llama-cpp llama.cpp/build/bin/llama-batched-bench

llama.cpp reads as long a context, and then takes as many candidates through as many tokens for each sentence. Its
batches are always full, and it neither draws, guides nor ranks, all of which is in its favour.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

from tdvae_stories import StoryModel, read_stories

# isort: split
from sampling import CONTEXT, llama_cpp_q8

from tdvae_stories.generation.settings import Search
from tdvae_stories.lm.samplers import FastSampler
from tdvae_stories.lm.tokens import running_tokens

SENTENCES = 5


def timed_generate(model: StoryModel, text: str, seed: int) -> tuple[float, int]:
    """Return the seconds, and the number of tokens that were drawn for all candidates."""
    drawn = []
    sample = FastSampler.sample

    def counted(*arguments):
        results = sample(*arguments)
        drawn.extend(len(tokens) for samples in results for tokens in samples)
        return results

    with patch.object(FastSampler, "sample", counted):
        start = time.perf_counter()
        model.generate(text, SENTENCES, seed=seed)
        return time.perf_counter() - start, sum(drawn)


@contextmanager
def one_core_busy() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--llama-cpp", help="Its llama-batched-bench, built for this processor.")
    parser.add_argument("--stories", type=int, default=5)
    options = parser.parse_args()
    model = StoryModel.from_pretrained()
    tokenizer = model.backbone.tokenizer
    model.generate("A first call packs the weights. It is not timed.", 2, seed=0)
    contexts = (running_tokens(tokenizer, it.sentences[:40])[:CONTEXT] for it in read_stories(options.corpus))
    texts = [
        tokenizer.decode(tokens) for tokens in islice((it for it in contexts if len(it) == CONTEXT), options.stories)
    ]

    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        peer = options.llama_cpp and llama_cpp_q8(options.llama_cpp, Path(scratch, "gpt2.gguf"))
        # A story is not timed twice in a row, since the sampler would still have its context.
        for machine, load in (("idle", nullcontext), ("one core busy", one_core_busy)):
            with load():
                for seed, text in enumerate(texts):
                    seconds, tokens = timed_generate(model, text, seed)
                    times[f"Ours, {machine}"].append(seconds)
                    if peer:
                        length = round(tokens / Search.candidates / SENTENCES)
                        times[f"llama.cpp, {machine}"].append(peer(Search.candidates, length, SENTENCES))
    for name, seconds in times.items():
        print(f"{name}: {fmean(seconds):.1f} s, or {sum(seconds) / sum(times['Ours, idle']):.2f} times ours when idle")


if __name__ == "__main__":
    main()
