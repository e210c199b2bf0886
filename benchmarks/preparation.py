"""The time and peak memory of preparing a corpus, and of preparing ten copies of it.

python benchmarks/preparation.py reddit_train.jsonl.gz
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

from tdvae_stories.training.config import DataConfig
from tdvae_stories.training.corpus import Corpus, prepare_stories


def measure(source: Path, copies: int) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "corpus"
        folder.mkdir()
        for copy in range(copies):
            (folder / f"{copy}-{source.name}").symlink_to(source.resolve())
        start = time.process_time()
        path = prepare_stories(folder, DataConfig(cache_dir=scratch))
        seconds = time.process_time() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        sentences = Corpus(path).lengths.sum()
        size = path.stat().st_size / 1e6
    return (
        f"{sentences:,} sentences, {seconds:.0f} s of processor time, peak memory {peak:.0f} MiB, cache {size:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    source = parser.parse_args().corpus
    for copies in (1, 10):
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            print(f"{copies} x:", fresh.apply(measure, [source, copies]), flush=True)


if __name__ == "__main__":
    main()
