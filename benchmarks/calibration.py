"""The percentiles of misfit in ordinary stories, which `report/shading.py` holds.

python benchmarks/calibration.py reddit_train.jsonl.gz
"""

import argparse

import numpy as np
from tdvae_stories.report.shading import ORDINARY

from tdvae_stories import StoryModel, read_stories
from tdvae_stories.evaluation import draw_stories
from tdvae_stories.text.splits import split_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="Only its validation split is used.")
    parser.add_argument("--model", default="tdvae")
    options = parser.parse_args()
    model = StoryModel.from_pretrained(options.model)
    held_out = (story for story in read_stories(options.corpus) if split_of(story, 0) == "validation")
    misfit = [
        value for story in draw_stories(held_out, 300, 10, 200, 0) for value in model.score(story.sentences).misfit
    ]
    print({level: round(float(np.percentile(misfit, level)), 1) for level in ORDINARY})


if __name__ == "__main__":
    main()
