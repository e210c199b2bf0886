"""Quick-Thoughts retrieval on validation stories, among 100 sentences or more.

python benchmarks/retrieval.py runs/full-width/model reddit_train.jsonl.gz
"""

import argparse

import torch

from tdvae_stories import StoryModel, read_stories
from tdvae_stories.evaluation import draw_stories
from tdvae_stories.evaluation.results import Results
from tdvae_stories.text.splits import stories_in_split
from tdvae_stories.training.retrieval import neighbour_retrieval

STORIES_IN_A_BATCH = 4

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("corpus")
parser.add_argument("--batches", type=int, default=10)
options = parser.parse_args()
model = StoryModel.from_pretrained(options.model)
held_out = stories_in_split(read_stories(options.corpus), "validation", model.config.provenance.split_seed)
stories = draw_stories(held_out, options.batches * STORIES_IN_A_BATCH, 25, 50, 0)
results = Results("Chance")
for number in range(options.batches):
    batch = [story.sentences for story in stories[number :: options.batches]]
    with torch.no_grad():
        vectors = torch.cat([model.encoder(sentences) for sentences in batch])
    accuracy, chance = neighbour_retrieval(model.encoder, vectors, torch.tensor(list(map(len, batch)))).values()
    results.add("Encoder", number, {"retrieval/Accuracy": accuracy.item(), "retrieval/Sentences": len(vectors)})
    results.add("Chance", number, {"retrieval/Accuracy": chance.item()})
print(results)
