"""Training throughput, peak memory and sampling speed of the paper's model, with random weights: nothing is downloaded.

python benchmarks/gpu.py
python benchmarks/gpu.py --device cpu --blocks 1 --sentences 8 --tokens 64 --steps 2 --candidates 4 --context 20
"""

import argparse
import resource
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from statistics import median
from typing import Any

import pytorch_lightning as pl
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

from tdvae_stories import StoryModel, StoryModule, load_config
from tdvae_stories.generation.settings import PLAIN_SAMPLING
from tdvae_stories.lm.logits_processor import LogitsProcessor
from tdvae_stories.lm.samplers import FastSampler, SampleRequest
from tdvae_stories.lm.sampling import Sampling
from tdvae_stories.training.batches import Batch
from tdvae_stories.training.corpus import Block

SENTENCE_TOKENS = 20
MEDIUM = GPT2Config(n_embd=1024, n_layer=24, n_head=16)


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


def write_random_medium(folder: str) -> None:
    GPT2LMHeadModel(MEDIUM).save_pretrained(folder)
    words = Tokenizer(models.WordLevel({str(token): token for token in range(MEDIUM.vocab_size)}, unk_token="0"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    PreTrainedTokenizerFast(tokenizer_object=words, eos_token=str(MEDIUM.eos_token_id)).save_pretrained(folder)


def spelt(sentences: list[list[int]]) -> list[str]:
    """In the random model's language, where each number is one token."""
    return [" ".join(map(str, tokens)) for tokens in sentences]


def random_blocks(blocks: int, sentences: int) -> list[Block]:
    return [Block(spelt(block)) for block in torch.randint(50_000, (blocks, sentences, SENTENCE_TOKENS)).tolist()]


def time_training(module: StoryModule, options: argparse.Namespace) -> None:
    text_shape = (module.config.data.text_batch, options.tokens // SENTENCE_TOKENS)
    shapes = {kind: (options.blocks, options.sentences) if kind == "story" else text_shape for kind in module.tasks}
    batches = [
        Batch(kind, random_blocks(*shape), step) for step in range(options.steps) for kind, shape in shapes.items()
    ]
    before = {name: weight.detach().sum() for name, weight in module.model.named_parameters()}
    timer = StepTimer()
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    trainer = pl.Trainer(
        accelerator=options.device,
        devices=1,
        precision=options.precision,
        max_epochs=1,
        callbacks=[timer],
        limit_val_batches=0,
        **quiet,
    )
    trainer.fit(module, torch.utils.data.DataLoader(batches, batch_size=None, collate_fn=lambda batch: batch))

    moved = {name.split(".")[0] for name, weight in module.model.named_parameters() if weight.sum() != before[name]}
    print(f"weights moved in: {', '.join(sorted(moved))}")
    for kind, (blocks, sentences) in shapes.items():
        seconds = median(timer.seconds[kind][1:])
        count = blocks * sentences
        print(f"{kind} step: {seconds:.3f} s, {count * SENTENCE_TOKENS / seconds:.0f} tokens/s")
    on_cpu = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"peak memory: {(torch.cuda.max_memory_allocated() if options.device == 'cuda' else on_cpu) / 1e9:.1f} GB")


@torch.no_grad()
def time_sampling(model: StoryModel, options: argparse.Namespace) -> None:
    prompt = torch.randint(50_000, (1, options.context), device=model.device)
    plan = torch.randn(1, model.encoder.vector_width, device=model.device)

    def ours() -> list[list[int]]:
        processor = LogitsProcessor(Sampling(**PLAIN_SAMPLING), [], str)
        memory = model.memory(plan) if model.memory else None
        request = SampleRequest(prompt[0].tolist(), options.candidates, torch.Generator(), processor, memory=memory)
        return FastSampler(model.backbone.packed_lm).sample([request], SENTENCE_TOKENS)[0]

    methods: dict[str, Callable[[], Any]] = {
        "ours, conditioned": ours,
        "ours, conditioned, encoded and scored": lambda: model.planner.match(plan, model.embed(spelt(ours()))),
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
        for _ in range(min(options.steps, 4)):
            start = now()
            method()
            seconds.append(now() - start)
        print(f"{name}: {options.candidates / median(seconds[1:]):.1f} candidate sentences/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--config", default="paper/tdvae_conditioned")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu", choices=["cuda", "cpu"])
    parser.add_argument("--precision", default="32-true")
    sizes = {"blocks": 4, "sentences": 100, "tokens": 1020, "steps": 8, "candidates": 100, "context": 300}
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        write_random_medium(folder)
        module = StoryModule(load_config(options.config, [f"backbone.name={folder}"]))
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
    time_training(module, options)
    module.zero_grad()
    time_sampling(module.model.to(options.device).eval(), options)


if __name__ == "__main__":
    main()
