"""Other models, and classes of a user's own, as writers."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
import tiny
import torch
from tokenizers import SentencePieceBPETokenizer, normalizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from tdvae_stories import Writer, WriterRequest
from tdvae_stories.generation.filters import first_sentence
from tdvae_stories.generation.settings import WritingSettings
from tdvae_stories.generation.writers.local import LocalWriter
from tdvae_stories.generation.writers.prompts import plain_prompt
from tdvae_stories.lm.architectures import window_size
from tdvae_stories.lm.samplers import FastSampler, GenerateSampler
from tdvae_stories.lm.sampling import Sampling
from tdvae_stories.lm.tokens import token_texts, tokenise
from tdvae_stories.storage.hub import HUB, Hub

STORY = tiny.sentences(0, 4)


@pytest.mark.parametrize("method", ["generate", "sample"])
def test_a_bad_seed_is_refused_before_the_writer_loads(model, method, tmp_path):
    with pytest.raises(TypeError, match="integer"):
        getattr(model, method)(STORY, seed="7", writer=tmp_path / "never read")


def test_a_folder_without_a_tokeniser_is_named(model, gpt2, tmp_path):
    folder = shutil.copytree(gpt2, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(ValueError, match=r"bare.*tokenizer"):
        model.sample(STORY, writer=folder)


def test_a_16_bit_writer_is_not_widened(model, gpt2, tmp_path):
    AutoModelForCausalLM.from_pretrained(gpt2).bfloat16().save_pretrained(tmp_path)
    model.backbone.tokenizer.save_pretrained(tmp_path)
    assert model.sample(STORY, 2, seed=0, writer=tmp_path)
    assert model._outside_models._loaded[str(tmp_path)][0].dtype == torch.bfloat16


def test_a_tokeniser_that_adds_its_own_space_gives_the_tokens_of_running_text():
    pieces = SentencePieceBPETokenizer(add_prefix_space=False)
    pieces.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    pieces.train_from_iterator([f"a {' '.join(STORY)}"] * 5, 200, show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer)
    assert [token for row in tokenise(tokenizer, STORY) for token in row] == tokenizer(" ".join(STORY))["input_ids"]
    assert token_texts(tokenizer, len(tokenizer))[tokenizer.convert_tokens_to_ids("▁was")] == " was"


def test_a_writer_that_is_set_to_return_a_dict_still_writes(model, gpt2):
    other, tokenizer = tiny.other_writer("bloom", gpt2)
    other.generation_config.return_dict_in_generate = True
    with pytest.warns(UserWarning, match="whole sentences"):
        assert model.sample(STORY, 1, max_tokens=1, seed=0, writer=(other, tokenizer)) == []


def test_with_nothing_before_it_a_writer_is_not_asked_to_continue_what_follows(model):
    request = WriterRequest([], 1, 0, after=["Nobody knew!"])
    prompt = model.backbone.tokenizer.decode(plain_prompt(model.backbone.tokenizer, request, 999).tokens)
    assert "Later in the story: Nobody knew!" in prompt and prompt.endswith("The story begins:")


class Scripted(Writer):
    def __init__(self, *answers):
        self.answers, self.requests = list(answers), []

    def write(self, request):
        self.requests.append(request)
        return self.answers.pop(0)


def test_a_writer_of_ones_own_is_told_all_that_the_search_knows(model):
    writer = Scripted(["Ben ran."], ["Ben hid."])
    result = model.generate(STORY, 2, seed=0, premise="A key", after="Nobody knew!", temperature=2, writer=writer)
    first, second = writer.requests
    assert result.sentences == ["Ben ran.", "Ben hid."] and first.seed != second.seed
    assert second == WriterRequest(
        [*STORY, "Ben ran."], 8, second.seed, Sampling(temperature=2), ["A key"], ["Nobody knew!"], 1
    )


def test_the_search_cleans_what_a_writer_offers_and_asks_again(model):
    writer = Scripted(["and so on.", "It never end", "See www.example.org now."], ["\n“It is late.” She went on and"])
    assert model.generate(STORY, 1, writer=writer).sentences == ['"It is late."']
    assert writer.requests[0].seed != writer.requests[1].seed


def test_a_writer_of_ones_own_is_given_a_flashbacks_first_words(model):
    class Obliging(Writer):
        def write(self, request):
            return [f"{request.first_words} Ada had lost it."]

    (sentence,) = model.generate(STORY, 1, flashback=True, writer=Obliging()).sentences
    assert sentence.endswith(" Ada had lost it.")


@pytest.mark.parametrize("writer", [Scripted, torch.nn.Linear(1, 1), 7])
def test_what_is_no_writer_is_refused(writer, model):
    with pytest.raises(TypeError, match="a Writer object"):
        model.generate(STORY, writer=writer)


def test_both_samplers_follow_the_same_rules(model, gpt2):
    sampling = Sampling(top_p=1e-6, temperature=0.5, no_repeat=3, guidance=2, presence_penalty=1)
    requests = [WriterRequest(tiny.sentences(seed, seed + 1), 1, 0, sampling) for seed in range(7)]
    slow, fast = (
        [
            first_sentence(text)
            for texts in LocalWriter(sampler, model.backbone.tokenizer).write_many(requests)
            for text in texts
        ]
        for sampler in (
            GenerateSampler(AutoModelForCausalLM.from_pretrained(gpt2)),
            FastSampler(model.backbone.packed_lm),
        )
    )
    assert slow == fast and any(fast)


def test_the_papers_preset_is_the_papers():
    sampling, ranking, search = WritingSettings.of("paper")
    assert (search.beam, search.candidates, sampling.top_p, ranking.score) == (10, 100, 0.925, "cosine")
    assert {name: getattr(sampling, name) for name in tiny.PLAIN} == tiny.PLAIN


def test_threads_load_a_writer_as_one_caller_does_and_agree(model, gpt2, monkeypatch):
    model.sample(STORY, 1, seed=0)
    loaders = {name: Mock(wraps=getattr(Hub, name).__get__(HUB)) for name in ("load_model", "load_tokenizer")}
    for name, loader in loaders.items():
        monkeypatch.setattr(Hub, name, loader)
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda writer: model.sample(STORY, 4, seed=0, writer=writer), [gpt2, None] * 4))
    assert answers == answers[:1] * 8
    assert [loader.call_count for loader in loaders.values()] == [2, 1]  # the model is mapped again once it is packed


def test_a_writer_by_name_draws_as_the_same_model_in_hand_in_each_precision(model, build, gpt2):
    in_hand = HUB.load_model(str(gpt2)), HUB.load_tokenizer(str(gpt2))
    for precision in ("int8", "float32", "int8"):
        model.config.backbone.precision = precision
        expected = build(f"backbone.precision={precision}").sample(STORY, 6, seed=0, writer=in_hand)
        assert model.sample(STORY, 6, seed=0, writer=gpt2) == expected


def test_every_end_token_ends_a_sample(model, gpt2):
    other, tokenizer = AutoModelForCausalLM.from_pretrained(gpt2), model.backbone.tokenizer
    other.generation_config.eos_token_id = [tokenizer.eos_token_id, tokenise(tokenizer, ["So"])[0][0]]
    sample = tokenise(tokenizer, ["Nobody knew! So Ada"])[0]
    assert (
        LocalWriter(GenerateSampler(other), tokenizer)._text(WriterRequest(STORY, 1, 0), [5], sample)
        == " Nobody knew!\n"
    )


def test_a_sliding_window_limits_only_the_fast_sampler_wherever_the_config_has_it(gpt2):
    nested = AutoConfig.for_model("gemma3", text_config={"sliding_window": 64})
    assert window_size(nested, is_hooked=True) == 64 and window_size(nested) == 2048
    assert GenerateSampler(tiny.other_writer("gpt_oss", gpt2)[0]).window == 2048
