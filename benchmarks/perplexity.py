"""What fine-tuning gains, and what a faster precision costs, in GPT-2's loss on the openings of stories.

python benchmarks/perplexity.py valid.wp_target
"""

import argparse
import math
from itertools import chain
from pathlib import Path

import torch

from tdvae_stories import StoryModel
from tdvae_stories.cli.options import CorpusOptions
from tdvae_stories.evaluation import draw_stories
from tdvae_stories.evaluation.results import Results
from tdvae_stories.lm.inference_copy import inference_copy
from tdvae_stories.lm.likelihood import token_log_probs
from tdvae_stories.lm.tokens import tokenise
from tdvae_stories.report.progress import track
from tdvae_stories.storage.hub import HUB

TOKENS = 384


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", default="tdvae")
    parser.add_argument("--stories", type=int, default=40)
    parser.add_argument("--split")
    parser.add_argument("--precisions", nargs="*", default=["int8"])
    options = parser.parse_args()
    stories = draw_stories(CorpusOptions(options.corpus).read(options.split), options.stories, 25, 75, 0)
    backbone = StoryModel.from_pretrained(options.model).backbone
    texts = [tokenise(backbone.tokenizer, story.sentences) for story in stories]
    rows = {f"Tuned, {precision}": (backbone.lm, precision) for precision in ["float32", *options.precisions]}
    rows["Untuned, float32"] = HUB.load_model(backbone.config.name), "float32"

    results = Results(reference="Tuned, float32")
    for name, (weights, precision) in rows.items():
        gpt2 = inference_copy(weights, precision)
        for index, (first, *others) in enumerate(track(texts, name)):
            # The first sentence is not scored: its leading space would surprise only the untuned model.
            context = [backbone.tokenizer.eos_token_id, *first]
            tokens = list(chain.from_iterable(others))[:TOKENS]
            (log_probs,) = token_log_probs(gpt2, [context], [tokens])
            results.add(name, index, {"loss/Nats a token": -log_probs.mean().item()})
    print(results)
    for name, row in results.means().items():
        print(f"{name}: perplexity {math.exp(row['loss/Nats a token']['mean']):.1f}")


if __name__ == "__main__":
    main()
