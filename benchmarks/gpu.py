"""Train the paper's model on real stories for a few minutes: does it learn, how fast, and in how much memory?

    python benchmarks/gpu.py stories.jsonl
    python benchmarks/gpu.py stories.jsonl --device cpu --steps 6 data.story_batch=1 data.text_tokens=64

Settings such as `data.story_batch=1` change the config. Where the Hub cannot be reached, `--random-base` puts random
weights of GPT-2 medium's size under the stack.
"""

import argparse
import resource
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from statistics import median
from typing import Any

import pytorch_lightning as pl
import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

from tdvae_stories import StoryDataModule, StoryModel, StoryModule, load_config, read_stories
from tdvae_stories.generation.settings import PLAIN_SAMPLING
from tdvae_stories.lm.logits_processor import LogitsProcessor
from tdvae_stories.lm.samplers import FastSampler, SampleRequest
from tdvae_stories.lm.sampling import Sampling
from tdvae_stories.training.batches import Batch
from tdvae_stories.training.retrieval import RETRIEVALS

SENTENCE_TOKENS = 20
MEDIUM = GPT2Config(n_embd=1024, n_layer=24, n_head=16, bos_token_id=0, eos_token_id=0)


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


class StepTimer(pl.Callback):
    def __init__(self) -> None:
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def on_train_batch_start(self, *_: Any) -> None:
        self.start = now()

    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, outputs: Any, batch: Batch, index: int) -> None:
        self.seconds[batch.kind].append(now() - self.start)


def write_random_medium(folder: str, corpus: str) -> None:
    GPT2LMHeadModel(MEDIUM).save_pretrained(folder)
    pieces = ByteLevelBPETokenizer()
    texts = (" ".join(story.sentences) for story in islice(read_stories(corpus), 2000))
    pieces.train_from_iterator(texts, MEDIUM.vocab_size, special_tokens=["<|endoftext|>"], show_progress=False)
    PreTrainedTokenizerFast(tokenizer_object=pieces, eos_token="<|endoftext|>").save_pretrained(folder)


def train(module: StoryModule, options: argparse.Namespace) -> None:
    timer = StepTimer()
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    machine = {"accelerator": options.device, "devices": 1, "precision": options.precision}
    trainer = pl.Trainer(max_epochs=1, num_sanity_val_steps=0, callbacks=[timer], **machine, **quiet)
    data = StoryDataModule(module.config, [options.corpus])
    trainer.validate(module, data, verbose=False)
    before = module.figures
    trainer.fit(module, data)

    for kind, seconds in timer.seconds.items():
        print(f"{kind} step: {median(seconds[1:] or seconds):.3f} s")
    on_cpu = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"peak memory: {(torch.cuda.max_memory_allocated() if options.device == 'cuda' else on_cpu) / 1e9:.1f} GB")
    print("on held-out stories, before and after:")
    for name, value in module.figures.items():
        print(f"  {name}: {before[name]:.4g}, {value:.4g}")
    for name, part in RETRIEVALS.items():
        if name in module.figures:
            ratio = module.figures[name] / module.figures[f"{name}_chance"]
            learns = ratio >= 3 and module.figures[name] > 1.5 * before[name]
            print(f"the {part} {'learns' if learns else 'has NOT learnt yet'}: retrieval is {ratio:.1f} times chance")


@torch.no_grad()
def time_sampling(model: StoryModel, options: argparse.Namespace) -> None:
    prompt = torch.randint(1000, (1, options.context), device=model.device)
    plan = torch.randn(1, model.encoder.vector_width, device=model.device)

    def ours() -> list[list[int]]:
        processor = LogitsProcessor(Sampling(**PLAIN_SAMPLING), [], str)
        memory = model.memory(plan) if model.memory else None
        request = SampleRequest(prompt[0].tolist(), options.candidates, torch.Generator(), processor, memory=memory)
        return FastSampler(model.backbone.packed_lm).sample([request], SENTENCE_TOKENS)[0]

    methods: dict[str, Callable[[], Any]] = {
        "ours, conditioned": ours,
        "ours, conditioned, encoded and scored": lambda: model.planner.match(
            plan, model.embed(model.backbone.tokenizer.batch_decode(ours()))
        ),
        "transformers' generate": lambda: model.backbone.lm.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            do_sample=True,
            top_k=0,
            top_p=0.925,
            min_new_tokens=SENTENCE_TOKENS,
            max_new_tokens=SENTENCE_TOKENS,
            num_return_sequences=options.candidates,
            pad_token_id=0,
        ),
    }
    for name, method in methods.items():
        seconds = []
        for _ in range(3):
            start = now()
            method()
            seconds.append(now() - start)
        print(f"{name}: {options.candidates / median(seconds[1:]):.1f} candidate sentences/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--config", default="paper/tdvae_conditioned")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu", choices=["cuda", "cpu"])
    parser.add_argument("--precision", default="32-true")
    parser.add_argument("--random-base", action="store_true")
    for name, default in {"steps": 600, "candidates": 100, "context": 300}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_intermixed_args()

    settings = [f"training.batches_per_epoch={options.steps}", "training.validation_batches=10", *options.settings]
    with tempfile.TemporaryDirectory() as folder:
        if options.random_base:
            write_random_medium(folder, options.corpus)
            settings.append(f"backbone.name={folder}")
        module = StoryModule(load_config(options.config, settings))
        module.model.backbone.tokenizer  # noqa: B018  (loaded while the folder exists)
    print(
        torch.cuda.get_device_name() if options.device == "cuda" else "CPU",
        f"torch {torch.__version__}",
        options.precision,
    )
    counts = {name: sum(weight.numel() for weight in part.parameters()) for name, part in module.model.named_children()}
    print(
        f"parameters: {sum(counts.values()) / 1e6:.0f}M;",
        *(f"{name} {count / 1e6:.0f}M" for name, count in counts.items()),
    )
    train(module, options)
    module.zero_grad()
    time_sampling(module.model.to(options.device).eval(), options)


if __name__ == "__main__":
    main()
