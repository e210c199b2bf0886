"""Time the sampler beside transformers and CTranslate2, in one run. Needs the `benchmarks` extra, and an idle machine.

python benchmarks/sampling.py
"""

import argparse
import multiprocessing
import tempfile
import threading
import time
from collections.abc import Callable
from statistics import median

import psutil
import torch
from transformers import DynamicCache, GenerationConfig

from tdvae_stories.generation.writers.kv_cache import Decoder
from tdvae_stories.generation.writers.sampler import Draw, sample_tokens
from tdvae_stories.models.causal_lm import CausalModel, load_model

MODEL, CONTEXT, SAMPLES, TOKENS, TOP_P = "openai-community/gpt2", 300, 50, 20, 0.925
PROMPT = torch.randint(1000, 20_000, (CONTEXT,), generator=torch.Generator().manual_seed(0)).tolist()
SAMPLING = {"do_sample": True, "top_k": 0, "top_p": TOP_P, "max_new_tokens": TOKENS, "pad_token_id": 0}
Method = Callable[[], list[list[int]]]


def ours(model: CausalModel, samples: int = SAMPLES) -> Method:
    decoder = Decoder(model)
    return lambda: sample_tokens(decoder, [Draw(decoder.read(PROMPT), samples, torch.Generator())], TOKENS, TOP_P)[0]


def generate(model: CausalModel, **options: object) -> Method:
    prompts = torch.tensor([PROMPT] * SAMPLES)
    options |= {"attention_mask": torch.ones_like(prompts), "min_new_tokens": TOKENS}
    return lambda: model.generate(prompts, **SAMPLING, **options)[:, CONTEXT:].tolist()


def generate_after_one_prefill(model: CausalModel) -> Method:
    def method() -> list[list[int]]:
        output = model.transformer(torch.tensor([PROMPT[:-1]]), use_cache=True)
        name, cache = next((name, value) for name, value in output.items() if isinstance(value, DynamicCache))
        cache.batch_repeat_interleave(SAMPLES)
        return generate(model, **{name: cache})()

    return method


def generate_batch(model: CausalModel) -> Method:
    from transformers import ContinuousBatchingConfig

    def method() -> list[list[int]]:
        results = model.generate_batch(
            [PROMPT] * SAMPLES,
            generation_config=GenerationConfig(**SAMPLING, eos_token_id=-1),
            continuous_batching_config=ContinuousBatchingConfig(num_blocks=128, max_batch_tokens=512),
            progress_bar=False,
        )
        return [result.generated_tokens for result in results.values()]

    return method


def ctranslate(_: CausalModel) -> Method:
    import ctranslate2
    from transformers import AutoTokenizer

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(MODEL).convert(folder, force=True)
        generator = ctranslate2.Generator(folder, compute_type="float32", intra_threads=torch.get_num_threads())
    prompt = AutoTokenizer.from_pretrained(MODEL).convert_ids_to_tokens(PROMPT)
    options = {"min_length": TOKENS, "max_length": TOKENS, "sampling_topk": 0, "sampling_topp": TOP_P}
    return lambda: (
        generator.generate_batch([prompt], num_hypotheses=SAMPLES, include_prompt_in_result=False, **options)[
            0
        ].sequences_ids
    )


def seconds(method: Method, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        samples = method()
        times.append(time.perf_counter() - start)
        assert [len(sample) for sample in samples] == [TOKENS] * SAMPLES
    return median(times)


def arithmetic_floor(model: CausalModel) -> tuple[float, float]:
    """The seconds that the matrix products alone would take at this machine's best rate, and that rate."""
    square, times = torch.randn(2048, 2048), []
    for _ in range(8):
        start = time.perf_counter()
        square @ square
        times.append(time.perf_counter() - start)
    rate = 2 * 2048**3 / min(times)
    layers, head = sum(weight.numel() for weight in model.transformer.h.parameters()), model.lm_head.weight.numel()
    return 2 * (CONTEXT * layers + SAMPLES * (TOKENS - 1) * (layers + head)) / rate, rate


@torch.no_grad()
def peak_memory(samples: int) -> tuple[float, float]:
    """Resident GB with the model ready, and at the peak while sampling."""
    method, process, done = ours(load_model(MODEL), samples), psutil.Process(), threading.Event()
    readings = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.01):
            readings.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    method()
    done.set()
    return readings[0] / 1e9, max(readings) / 1e9


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    rivals = {build.__name__: build for build in (generate_after_one_prefill, ctranslate, generate, generate_batch)}
    parser.add_argument("--against", nargs="*", choices=rivals, default=list(rivals), help="One run of each.")
    parser.add_argument("--memory", nargs="*", type=int, default=[50, 500], help="Numbers of samples.")
    options, model = parser.parse_args(), load_model(MODEL)
    floor, rate = arithmetic_floor(model)
    print(f"arithmetic floor: {floor:.2f} s at {rate / 1e9:.0f} GFLOP/s on {torch.get_num_threads()} threads")
    own = seconds(ours(model), 3)
    print(f"ours: {own:.2f} s, the median of three")
    for name in options.against:
        other = seconds(rivals[name](model), 1)
        print(f"{name}: {other:.1f} s, {other / own:.1f} times ours", flush=True)
    for samples in options.memory:
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            ready, peak = fresh.apply(peak_memory, [samples])
        print(f"memory at {samples} samples: {ready:.2f} GB ready, {peak:.2f} GB at the peak")


if __name__ == "__main__":
    main()
