"""A tiny random BART and BERT, and made-up stories with their storylines."""

import json
import random

import tiny
from tokenizers import ByteLevelBPETokenizer
from transformers import BartConfig, BartForConditionalGeneration, BertConfig, BertModel, PreTrainedTokenizerFast

from tdvae_stories.flashback import Event, Storyline, load_flashback_config
from tdvae_stories.storylines.storyline_file import PlannedStory, write_storylines
from tdvae_stories.storylines.tokenizer import MARKERS

SPECIAL = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "mask_token": "<mask>"}
VERBS = ["found", "took", "lost", "sold"]


def planned(seed, count=3, prompt=None, split="train"):
    """A sentence that follows an "after" is in the past perfect."""
    rng = random.Random(seed)
    events = [Event(rng.choice(VERBS), rng.choice(tiny.NAMES), f"a {rng.choice(tiny.THINGS)}") for _ in range(count)]
    order = rng.choices(["before", "after", "vague"], [5, 2, 1], k=count - 1)
    sentences = [
        f"{event.first} {'had ' * (label == 'after')}{event.trigger} {event.second}."
        for event, label in zip(events, ["before", *order], strict=True)
    ]
    return PlannedStory(sentences, Storyline(events, order), prompt, split)


def write_corpus(path, count=40):
    splits = ["train"] * 3 + ["validation"]
    write_storylines(
        (planned(n, 2 + n % 3, "A thing" if n % 5 == 0 else None, splits[n % 4]) for n in range(count)), path
    )
    return path


def write_pairs(path, count=200):
    records = []
    for seed in range(count):
        story = planned(seed, 2)
        text, (label,) = " ".join(story.sentences), story.storyline.order
        first, second = (event.trigger for event in story.storyline)
        offsets = {"e1": {"start": text.index(first)}, "e2": {"start": text.rindex(second)}}
        records.append({"doc": seed, "text": text, **offsets, "label": "after" if label == "after" else "before"})
    path.write_text("\n".join(map(json.dumps, records)))
    return path


def write_models(folder):
    bpe = ByteLevelBPETokenizer()
    texts = [" " + " ".join(planned(seed, 5).sentences) for seed in range(50)]
    texts += [text for marker in [*MARKERS.values(), ";"] for text in (marker, f" {marker}")] * 50
    bpe.train_from_iterator(texts, 400, show_progress=False, special_tokens=list(SPECIAL.values()))
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=bpe._tokenizer, **SPECIAL)
    shapes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    sides = {f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in shapes.items()}
    bart = BartConfig(vocab_size=len(tokenizer) + 3, d_model=32, max_position_embeddings=128, init_std=0.1, **sides)
    bert = BertConfig(
        vocab_size=len(tokenizer), hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32
    )
    for name, model in (("bart", BartForConditionalGeneration(bart)), ("bert", BertModel(bert))):
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    return folder


def settings(bart, *overrides):
    cache = f"data.cache_dir={bart.parent / 'cache'}"
    return [f"model.name={bart}", cache, "data.batch_size=3", "training.validation_batches=1", *overrides]


def config(bart, *overrides, path=None):
    return load_flashback_config(path, settings(bart, *overrides))
