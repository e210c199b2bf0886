"""Time the sampler beside its peers, in one run. Needs the `benchmarks` extra, and an idle machine.

python benchmarks/sampling.py --llama-cpp llama.cpp/build/bin/llama-batched-bench
"""

import argparse
import json
import multiprocessing
import subprocess
import tempfile
import timeit
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median

import torch
from transformers import AutoTokenizer, DynamicCache

from tdvae_stories import StoryModel
from tdvae_stories.generation.settings import PLAIN_SAMPLING
from tdvae_stories.lm.kv_cache import prefill
from tdvae_stories.lm.logits_processor import LogitsProcessor
from tdvae_stories.lm.samplers import FastSampler, SampleRequest
from tdvae_stories.lm.sampling import Sampling
from tdvae_stories.storage.hub import HUB

MODEL = "openai-community/gpt2-medium"
CONTEXT = 300
TOKENS = 20
TOP_P = 0.925
ROUNDS = 7
PROMPT = torch.randint(1000, 20_000, (CONTEXT,), generator=torch.Generator().manual_seed(0)).tolist()
Timer = Callable[[int], float]
"""The seconds that so many samples take, with the reading of their context."""


def timer(sample: Callable[[int], list[list[int]]]) -> Timer:
    def checked(count: int) -> None:
        assert [len(tokens) for tokens in sample(count)] == [TOKENS] * count

    return lambda count: timeit.timeit(lambda: checked(count), number=1)


def ours(precision: str) -> Timer:
    lm = StoryModel.from_pretrained(precision=precision).backbone.packed_lm
    prefill(lm, PROMPT[:2])  # packs the weights, as the peers do when they load
    processor = LogitsProcessor(Sampling(top_p=TOP_P, **PLAIN_SAMPLING), PROMPT, str)

    def sample(count: int) -> list[list[int]]:
        return FastSampler(lm).sample([SampleRequest(PROMPT, count, torch.Generator(), processor)], TOKENS)[0]

    return timer(sample)


def transformers(reads_once: bool) -> Timer:
    model = HUB.load_model(MODEL)
    model(torch.tensor([PROMPT]))  # a warm-up

    def sample(count: int) -> list[list[int]]:
        prompts = torch.tensor([PROMPT] * count)
        options = {"do_sample": True, "top_k": 0, "top_p": TOP_P, "attention_mask": torch.ones_like(prompts)}
        if reads_once:
            output = model.transformer(prompts[:1, :-1], use_cache=True)
            name, cache = next((name, value) for name, value in output.items() if isinstance(value, DynamicCache))
            cache.batch_repeat_interleave(count)
            options[name] = cache
        lengths = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS, "pad_token_id": 0}
        return model.generate(prompts, **options, **lengths)[:, CONTEXT:].tolist()

    return timer(sample)


def ctranslate2_int8(folder: Path) -> Timer:
    """In a process of its own: two teams of OpenMP threads in one process slow each other."""
    import ctranslate2

    ctranslate2.converters.TransformersConverter(MODEL).convert(str(folder), quantization="int8")

    def seconds(count: int) -> float:
        with multiprocessing.get_context("spawn").Pool(1) as process:
            return process.apply(time_ctranslate2, [folder, count])

    return seconds


def time_ctranslate2(folder: Path, count: int) -> float:
    import ctranslate2

    generator = ctranslate2.Generator(str(folder), compute_type="int8", intra_threads=torch.get_num_threads())
    prompts = [AutoTokenizer.from_pretrained(MODEL).convert_ids_to_tokens(PROMPT)]
    options = {"min_length": TOKENS, "max_length": TOKENS, "sampling_topk": 0, "sampling_topp": TOP_P}
    options["include_prompt_in_result"] = False
    seconds = timer(lambda count: generator.generate_batch(prompts, num_hypotheses=count, **options)[0].sequences_ids)
    return min(seconds(count) for _ in range(2))  # the first also warms the process up


def llama_cpp_q8(program: str, file: Path) -> Callable[..., float]:
    """By its own clock, with a shared prompt. It draws no tokens in this test, which is in its favour."""
    write_gguf(file)

    def seconds(count: int, tokens: int = TOKENS, rounds: int = 1) -> float:
        sizes = f"-t {torch.get_num_threads()} -c 2048 -npp {CONTEXT} -ntg {tokens} -npl {count}"
        command = [program, "-m", file, *sizes.split(), "-pps", "-kvu", "-fa", "on", "--output-format", "jsonl"]
        lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
        times = json.loads(next(line for line in lines if line.startswith("{")))
        return times["t_pp"] + rounds * times["t_tg"]

    return seconds


def write_gguf(file: Path) -> None:
    import gguf

    model = HUB.load_model(MODEL)
    writer = gguf.GGUFWriter(file, "gpt2")
    q8 = gguf.GGMLQuantizationType.Q8_0
    config = model.config
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, model.config.n_layer)
    writer.add_context_length(config.n_positions)
    writer.add_embedding_length(config.n_embd)
    writer.add_feed_forward_length(4 * config.n_embd)
    writer.add_block_count(config.n_layer)
    writer.add_head_count(config.n_head)
    writer.add_layer_norm_eps(config.layer_norm_epsilon)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    for name, weight in model.transformer.state_dict().items():
        values = (weight.T if ".c_" in name and weight.ndim == 2 else weight).contiguous().numpy()
        target = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if weight.ndim == 2 and "wpe" not in name:
            writer.add_tensor(target, gguf.quantize(values, q8), raw_dtype=q8)
        else:
            writer.add_tensor(target, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-cpp", help="Its llama-batched-bench, built for this processor.")
    parser.add_argument("--samples", nargs="+", type=int, default=[8, 50])
    parser.add_argument("--quick", action="store_true", help="Leave out the slow peers.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        peers = {"Ours, int8": ours("int8"), "Ours, float32": ours("float32")}
        if options.llama_cpp:
            peers["llama.cpp, Q8_0"] = llama_cpp_q8(options.llama_cpp, Path(scratch, "gpt2.gguf"))
        slow_peers = {}
        if not options.quick:
            slow_peers["CTranslate2, int8"] = ctranslate2_int8(Path(scratch, "ctranslate2"))
            slow_peers["transformers, after one reading"] = transformers(reads_once=True)
            slow_peers["transformers"] = transformers(reads_once=False)
        print(f"{torch.get_num_threads()} threads. The median of {ROUNDS} runs, or for the slow peers one warm run.")
        for count in options.samples:
            times = defaultdict(list)
            for name, run in [*peers.items()] * ROUNDS + [*slow_peers.items()]:  # in turns, as a machine's speed drifts
                times[name].append(run(count))
            for name, seconds in times.items():
                ratio = median(seconds) / median(times["Ours, int8"])
                spread = f"{min(seconds):.2f}-{max(seconds):.2f}"
                print(f"{name}, {count} samples: {median(seconds):.2f} s ({spread}), {ratio:.1f} times ours")


if __name__ == "__main__":
    main()
