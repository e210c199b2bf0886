"""Tiny models and made-up stories that need no download."""

import json
import random

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    GPT2Config,
    GPT2LMHeadModel,
    PreTrainedTokenizerFast,
)

from tdvae_stories import load_config

NAMES = ["Ada", "Ben", "Cleo", "Dev", "Eli", "Fay"]
THINGS = ["lamp", "boat", "key", "map", "drum", "coat"]
PLOT = [
    "{name} found a {thing}.",
    "The {thing} was old.",
    '"Whose is it?" {name} asked.',
    "Nobody knew!",
    "So {name} took the {thing} home.",
    "Rain fell all night.",
    "By morning the {thing} was gone.",
]
SETTINGS = [
    *("backbone.layer=1", "encoder.width=16", "encoder.heads=2", "encoder.output_width=8", "encoder.layers=1"),
    *("planner.width=16", "planner.latent_width=4", "planner.layers=1", "planner.heads=2"),
    *("data.block_sentences=8", "data.story_batch=3", "data.text_tokens=40", "data.text_batch=2", "data.pair_batch=8"),
    "training.validation_batches=3",
]
PLAIN = {"temperature": 1.0, "no_repeat": 0, "guidance": 0.0, "presence_penalty": 0.0}


def sentences(seed, count=7):
    rng = random.Random(seed)
    lines = []
    while len(lines) < count:
        name, thing = rng.choice(NAMES), rng.choice(THINGS)
        lines += [line.format(name=name, thing=thing) for line in PLOT]
    return lines[:count]


def write_corpus(path, count=60, lengths=(4, 12), seed=0):
    rng = random.Random(seed)
    stories = [
        {"prompt": f"Prompt {seed} {index}", "sentences": sentences(rng.random(), rng.randint(*lengths))}
        for index in range(count)
    ]
    path.write_text("\n".join(map(json.dumps, stories)))
    return path


def write_gpt2(folder, layers=2):
    """A GPT-2 with a window of 128, trained just enough to write whole sentences."""
    bpe = ByteLevelBPETokenizer()
    bpe.train_from_iterator([" " + " ".join(sentences(seed)) for seed in range(50)], 400, show_progress=False)
    bpe.add_special_tokens(["<|endoftext|>"])  # last, as in GPT-2, which leaves token 0 to "!"
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=bpe._tokenizer, eos_token="<|endoftext|>")
    end = tokenizer.eos_token_id
    torch.manual_seed(0)
    config = GPT2Config(
        vocab_size=len(tokenizer),
        n_positions=128,
        n_embd=32,
        n_layer=layers,
        n_head=2,
        bos_token_id=end,
        eos_token_id=end,
    )
    model = GPT2LMHeadModel(config)
    texts = [tokenizer(" " + " ".join(sentences(seed, 35)[seed % 7 :]))["input_ids"] for seed in range(64)]
    tokens = torch.tensor([[end, *text[:127]] for text in texts])
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(100):
        batch = tokens[torch.randint(len(tokens), (4,))]
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(batch).logits[:, :-1].transpose(1, 2), batch[:, 1:]).backward()
        optimizer.step()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


_SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2}
_GROUPED = _SIZES | {"num_key_value_heads": 1, "initializer_range": 0.3}
ARCHITECTURES = {
    "granite": _GROUPED | {"logits_scaling": 4.0},
    "gemma2": _GROUPED | {"head_dim": 16, "attn_logit_softcapping": 1.0, "final_logit_softcapping": 2.0},
    "gpt_oss": _GROUPED | {"head_dim": 16, "num_local_experts": 2, "num_experts_per_tok": 1},
    "gpt_neo": {"hidden_size": 32, "num_heads": 2, "num_layers": 2, "attention_types": [[["global", "local"], 1]]},
    "bloom": {"hidden_size": 32, "n_head": 2, "n_layer": 2},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2},
}
"""Causal models that differ from GPT-2 in some way that a shortcut would miss."""


def other_writer(architecture, gpt2):
    """With random weights, and the tiny GPT-2's tokeniser."""
    tokenizer = AutoTokenizer.from_pretrained(gpt2)
    ends = dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], tokenizer.eos_token_id)
    config = AutoConfig.for_model(
        architecture, vocab_size=len(tokenizer), **ends, **(ARCHITECTURES | BACKBONES)[architecture]
    )
    return AutoModelForCausalLM.from_config(config).eval(), tokenizer


_BACKBONE = _SIZES | {"num_attention_heads": 4, "initializer_range": 0.3, "max_position_embeddings": 128}
BACKBONES = {
    "gpt2": {"n_embd": 32, "n_head": 2, "n_layer": 2, "n_positions": 128, "initializer_range": 0.3},
    "gpt_neox": _BACKBONE,
    **dict.fromkeys(["llama", "qwen2", "phi3", "olmo2"], _BACKBONE | {"num_key_value_heads": 2}),
    "mistral": _BACKBONE | {"num_key_value_heads": 2, "sliding_window": 100, "tie_word_embeddings": True},
    "qwen3": _BACKBONE | {"num_key_value_heads": 1, "head_dim": 16},
}
"""Every architecture that can stand under the stack."""


def write_backbone(folder, architecture, gpt2):
    for part in other_writer(architecture, gpt2):
        part.save_pretrained(folder)
    return folder


def settings(gpt2, *overrides):
    return [*SETTINGS, f"backbone.name={gpt2}", f"data.cache_dir={gpt2.parent / 'cache'}", *overrides]


def config(gpt2, *overrides, path=None):
    return load_config(path, settings(gpt2, *overrides))


def trainer(**options):
    import pytorch_lightning as pl

    quiet = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    return pl.Trainer(**{"accelerator": "cpu", "max_epochs": 1, "num_sanity_val_steps": 0, **quiet, **options})


def assert_same_weights(first, second):
    torch.testing.assert_close(dict(first), dict(second), rtol=0, atol=0)
