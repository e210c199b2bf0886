"""Other models as writers, and the rules that their tokens are drawn by."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import tiny
import torch
from tokenizers import SentencePieceBPETokenizer, normalizers
from transformers import AutoConfig, AutoModelForCausalLM, NoRepeatNGramLogitsProcessor, PreTrainedTokenizerFast

from tdvae_stories.generation.settings import PRESETS, SearchSettings
from tdvae_stories.generation.writers import pool
from tdvae_stories.generation.writers.base import CandidateRequest
from tdvae_stories.generation.writers.causal import CausalWriter, FastWriter
from tdvae_stories.generation.writers.prompts import build_prompt
from tdvae_stories.generation.writers.token_rules import TokenRules
from tdvae_stories.models.causal_lm import tokenise, window_size

STORY = tiny.sentences(0, 4)


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
@torch.no_grad()
def test_any_writer_draws_by_its_own_logits(architecture, gpt2):
    model, tokenizer = tiny.other_writer(architecture, gpt2)
    settings, prompt = SearchSettings(top_p=1e-6, max_tokens=3, **tiny.PLAIN), [5, 0, 17, 42, 8]
    writer = pool.WriterPool().outside_writer((model, tokenizer), settings, "cpu")
    assert isinstance(writer, FastWriter) == (architecture == "granite")
    ((sample,),) = writer._sample([CandidateRequest(STORY, 1, torch.Generator())], [prompt])
    assert sample == model(torch.tensor([prompt + sample])).logits[0, len(prompt) - 1 : -1].argmax(-1).tolist()


@torch.no_grad()
def test_both_samplers_follow_the_same_rules(model, gpt2):
    settings, backbone = (
        SearchSettings(top_p=1e-6, temperature=0.5, no_repeat=3, guidance=2, presence_penalty=1),
        model.backbone,
    )
    writers = (
        CausalWriter(AutoModelForCausalLM.from_pretrained(gpt2), backbone.tokenizer, settings),
        FastWriter(backbone.packed_lm, backbone.tokenizer, settings),
    )
    requests = [CandidateRequest(tiny.sentences(seed, seed + 1), 1, torch.Generator()) for seed in range(7)]
    slow, fast = (writer.attempt(requests) for writer in writers)
    assert slow == fast and any(fast)


def test_the_ban_on_repeats_is_transformers_own():
    prompt, samples, logits = [1, 2, 3, 4, 1, 2, 5, 1], [[2], [7, 8, 9, 7, 8], [3]], torch.randn(3, 10)
    ours = TokenRules(SearchSettings(**tiny.PLAIN | {"no_repeat": 3}), prompt, lambda token: "word").apply(
        logits, samples
    )
    for row, sample in enumerate(samples):
        expected = NoRepeatNGramLogitsProcessor(3)(torch.tensor([prompt + sample]), logits[row : row + 1].clone())
        assert ours[row].equal(expected[0])


def test_guidance_and_temperature_in_closed_form():
    p, q = torch.tensor([[0.5, 0.3, 0.16, 0.04]]), torch.tensor([[0.7, 0.1, 0.19, 0.01]])
    rules = TokenRules(SearchSettings(temperature=0.5, guidance=0.5, no_repeat=0), [], lambda token: "word")
    expected = (p * (p / q) ** 0.5) ** 2 * torch.tensor([1, 1, 1, 0])  # the last is under a tenth of the best
    torch.testing.assert_close(rules.apply(p.log() + 3, [[]], q.log() - 1).softmax(-1), expected / expected.sum())


def test_the_presence_penalty_falls_on_recent_content_words_and_pairs():
    spellings, logits = ["the", "knife", "", "lamp", "of", "rope"], torch.zeros(2, 6)
    prompt = [5] + [2] * 60 + [0, 1, 4, 0, 2]  # the rope is too long ago
    rules = TokenRules(SearchSettings(presence_penalty=2), prompt, spellings.__getitem__)
    assert (-rules.apply(logits, [[0], [3, 4]])).tolist() == [[0, 3, 0, 0, 0, 0], [1, 2, 0, 2, 0, 0]]


def test_the_papers_preset_is_the_papers():
    paper = PRESETS["paper"]
    assert (paper.beam, paper.candidates, paper.top_p, paper.score, paper.critic) == (10, 100, 0.925, "cosine", 0)
    assert {name: getattr(paper, name) for name in tiny.PLAIN} == tiny.PLAIN


def test_threads_load_a_writer_as_one_caller_does_and_agree(model, gpt2, monkeypatch):
    loaders = {name: Mock(wraps=getattr(pool, name)) for name in ("load_model", "load_tokenizer")}
    for name, loader in loaders.items():
        monkeypatch.setattr(pool, name, loader)
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda writer: model.sample(STORY, 4, seed=0, writer=writer), [gpt2, None] * 4))
    assert answers == answers[:1] * 8
    assert [loader.call_count for loader in loaders.values()] == [2, 1]  # the model is mapped again once it is packed


@pytest.mark.parametrize("method", ["generate", "sample"])
def test_a_bad_seed_is_refused_before_the_writer_loads(model, method, tmp_path):
    with pytest.raises(TypeError, match="integer"):
        getattr(model, method)(STORY, seed="7", writer=tmp_path / "never read")


def test_a_writer_by_name_draws_as_the_same_model_in_hand_in_each_precision(gpt2):
    by_name, in_hand = pool.WriterPool(), (pool.load_model(str(gpt2)), pool.load_tokenizer(str(gpt2)))
    for precision in ("int8", "float32", "int8"):
        ours, expected = (
            writers.outside_writer(source, SearchSettings(), "cpu", precision).write(
                [CandidateRequest(STORY, 6, torch.Generator().manual_seed(0))], 6
            )
            for writers, source in [(by_name, gpt2), (pool.WriterPool(), in_hand)]
        )
        assert ours == expected and ours[0]


def test_a_folder_without_a_tokeniser_is_named(model, gpt2, tmp_path):
    folder = shutil.copytree(gpt2, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(ValueError, match=r"bare.*tokenizer"):
        model.sample(STORY, writer=folder)


def test_every_end_token_ends_a_sample(model, gpt2):
    other, tokenizer = AutoModelForCausalLM.from_pretrained(gpt2), model.backbone.tokenizer
    other.generation_config.eos_token_id = [tokenizer.eos_token_id, tokenise(tokenizer, ["So"])[0][0]]
    writer = CausalWriter(other, tokenizer, SearchSettings())
    sample = tokenise(tokenizer, ["Nobody knew! So Ada"])[0]
    assert writer._text(CandidateRequest(STORY, 1, torch.Generator()), [5], sample) == " Nobody knew!\n"


def test_a_16_bit_writer_is_not_widened(model, gpt2, tmp_path):
    AutoModelForCausalLM.from_pretrained(gpt2).bfloat16().save_pretrained(tmp_path)
    model.backbone.tokenizer.save_pretrained(tmp_path)
    assert model.sample(STORY, 2, seed=0, writer=tmp_path)
    assert model._writers._loaded[str(tmp_path)][0].dtype == torch.bfloat16


def test_a_tokeniser_that_adds_its_own_space_gives_the_tokens_of_running_text():
    pieces = SentencePieceBPETokenizer(add_prefix_space=False)
    pieces.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    pieces.train_from_iterator([f"a {' '.join(STORY)}"] * 5, 200, show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer)
    assert [token for row in tokenise(tokenizer, STORY) for token in row] == tokenizer(" ".join(STORY))["input_ids"]


def test_a_sliding_window_limits_only_the_fast_sampler_wherever_the_config_has_it(gpt2):
    nested = SimpleNamespace(config=AutoConfig.for_model("gemma3", text_config={"sliding_window": 64}))
    assert window_size(nested, is_hooked=True) == 64 and window_size(nested) == 2048
    assert window_size(tiny.other_writer("gpt_oss", gpt2)[0]) == 2048


def test_a_writer_that_is_set_to_return_a_dict_still_writes(model, gpt2):
    other, tokenizer = tiny.other_writer("bloom", gpt2)
    other.generation_config.return_dict_in_generate = True
    with pytest.warns(UserWarning, match="whole sentences"):
        assert model.sample(STORY, 1, max_tokens=1, seed=0, writer=(other, tokenizer)) == []


def test_with_nothing_before_it_a_writer_is_not_asked_to_continue_what_follows(model):
    request = CandidateRequest([], 1, torch.Generator(), after=["Nobody knew!"])
    prompt = model.backbone.tokenizer.decode(build_prompt(model.backbone.tokenizer, request, 999, reads_hints=False))
    assert "Later in the story: Nobody knew!" in prompt and prompt.endswith("The story begins:")
