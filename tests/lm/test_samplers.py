import pytest
import tiny
import torch
from scipy import stats
from transformers import AutoModelForCausalLM, NoRepeatNGramLogitsProcessor, TopPLogitsWarper

from tdvae_stories.lm import samplers
from tdvae_stories.lm.attention import HOOKED_ATTENTION
from tdvae_stories.lm.inference_copy import inference_copy
from tdvae_stories.lm.kv_cache import DecodeBatch, prefill
from tdvae_stories.lm.logits_processor import LogitsProcessor
from tdvae_stories.lm.nucleus import draw_nucleus
from tdvae_stories.lm.outside_models import OutsideModels
from tdvae_stories.lm.samplers import FastSampler, SampleRequest
from tdvae_stories.lm.sampling import Sampling


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def hooked(lm):
    twin = inference_copy(lm)
    twin.set_attn_implementation(HOOKED_ATTENTION)
    return twin


def processor(prompt=(), spell=lambda token: "Ġword", **settings):
    return LogitsProcessor(Sampling(**tiny.PLAIN | settings), list(prompt), spell)


def request_for(prompt, count, top_p, **options):
    return SampleRequest(prompt, count, torch.Generator().manual_seed(0), processor(top_p=top_p), **options)


@pytest.fixture(params=[*tiny.BACKBONES, "distilbert/distilgpt2"])
def lm(request, gpt2):
    if request.param in tiny.BACKBONES:
        return tiny.other_writer(request.param, gpt2)[0]
    return AutoModelForCausalLM.from_pretrained(request.param)


def test_logits_are_transformers_own_as_rows_drop_and_contexts_are_reused(lm):
    twin, prompt = hooked(lm), [5, 0, 17, 42, 8, 9]

    def check(logits, rows):
        expected = lm(torch.tensor([prompt + row for row in rows])).logits[:, -1]
        torch.testing.assert_close(logits.log_softmax(-1), expected.log_softmax(-1), atol=1e-3, rtol=0)

    for known in ([], [prompt[:3]], [[5, 0, 3, 3], [1]], [prompt], [[*prompt, 1]]):
        context = prefill(twin, prompt, [prefill(twin, tokens) for tokens in known])
        check(context.logits, [[]])
    rows = DecodeBatch(twin, [context], [3], 3)
    check(rows.decode_one_token([1, 2, 3]), [[1], [2], [3]])
    rows.keep([0, 2])
    check(rows.decode_one_token([4, 5]), [[1, 4], [3, 5]])
    rows.keep([1])
    check(rows.decode_one_token([6]), [[3, 5, 6]])


def test_rows_of_different_contexts_step_together(lm):
    twin, prompts = hooked(lm), [[5, 0, 17], [9], [8, 4]]
    rows = DecodeBatch(twin, [prefill(twin, prompt) for prompt in prompts], [2, 1, 1], 2)
    rows.decode_one_token([1, 2, 3, 4])
    rows.keep([1, 3])
    expected = torch.cat([lm(torch.tensor([row])).logits[:, -1] for row in ([5, 0, 17, 2, 6], [8, 4, 4, 7])])
    torch.testing.assert_close(
        rows.decode_one_token([6, 7]).log_softmax(-1), expected.log_softmax(-1), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("architecture", [*tiny.ARCHITECTURES, *tiny.BACKBONES])
def test_any_model_draws_by_its_own_logits(architecture, gpt2):
    model, tokenizer = tiny.other_writer(architecture, gpt2)
    sampler, _ = OutsideModels().sampler((model, tokenizer), "cpu")
    prompt = [5, 0, 17, 42, 8]
    assert isinstance(sampler, FastSampler) == (architecture in ["granite", *tiny.BACKBONES])
    ((sample, twin),) = sampler.sample([request_for(prompt, 2, 1e-6)], 7)
    assert sample == twin == model(torch.tensor([prompt + sample])).logits[0, len(prompt) - 1 : -1].argmax(-1).tolist()


@pytest.mark.parametrize("top_p", [0.25, 0.5, 0.925, 1.0])
def test_draws_follow_the_exact_top_p_distribution(top_p):
    logits, count = torch.randn(2, 60) * 0.5, 40_000
    expected = TopPLogitsWarper(top_p)(None, logits.clone()).double().softmax(-1)
    drawn = draw_nucleus(logits.repeat(count, 1), top_p, torch.Generator().manual_seed(0)).view(count, 2)
    for probs, tokens in zip(expected, drawn.T, strict=True):
        seen, inside = tokens.bincount(minlength=60), probs > 0
        assert seen[~inside].sum() == 0
        assert stats.chisquare(seen[inside], probs[inside] * count).pvalue > 0.001


def test_finished_rows_cost_nothing_and_the_context_is_read_once(gpt2):
    sampler, shapes = FastSampler(hooked(AutoModelForCausalLM.from_pretrained(gpt2))), []
    sampler.model.transformer.wte.register_forward_hook(lambda _, inputs, __: shapes.append(tuple(inputs[0].shape)))
    sampler.sample([request_for([3, 4, 5], 1, 1.0)], 1)
    (samples,) = sampler.sample([request_for([3, 4, 5, 6], 200, 1.0, is_done=lambda row: row[-1] % 2 == 0)], 6)
    assert shapes[:2] == [(1, 3), (1, 1)]
    assert sum(rows * tokens for rows, tokens in shapes[2:]) == sum(len(sample) - 1 for sample in samples)
    assert len(samples) == 200 and all(token % 2 for sample in samples for token in sample[:-1])


def test_the_samples_drawn_at_once_fit_a_budget_of_memory_with_their_guidance(gpt2, monkeypatch):
    sampler, rows = FastSampler(hooked(AutoModelForCausalLM.from_pretrained(gpt2))), []
    sampler.model.transformer.wte.register_forward_hook(lambda _, inputs, __: rows.append(len(inputs[0])))
    bytes_a_row = 3 * 2 * 2 * 32 * 4  # tokens, layers, key and value, width, float32
    monkeypatch.setattr(samplers, "_CACHE_BYTES", 10 * bytes_a_row)
    (samples,) = sampler.sample([request_for([3, 4], 23, 1.0, unguided=[4])], 3)
    assert max(rows) == 10 and [len(sample) for sample in samples] == [3] * 23


def test_the_ban_on_repeats_is_transformers_own():
    prompt, samples, logits = [1, 2, 3, 4, 1, 2, 5, 1], [[2], [7, 8, 9, 7, 8], [3]], torch.randn(3, 10)
    ours = processor(prompt, no_repeat=3)(logits, samples)
    for row, sample in enumerate(samples):
        expected = NoRepeatNGramLogitsProcessor(3)(torch.tensor([prompt + sample]), logits[row : row + 1].clone())
        assert ours[row].equal(expected[0])


def test_guidance_and_temperature_in_closed_form():
    p, q = torch.tensor([[0.5, 0.3, 0.16, 0.04]]), torch.tensor([[0.7, 0.1, 0.19, 0.01]])
    scores = processor(temperature=0.5, guidance=0.5)(p.log() + 3, [[]], q.log() - 1)
    expected = (p * (p / q) ** 0.5) ** 2 * torch.tensor([1, 1, 1, 0])  # the last is under a tenth of the best
    torch.testing.assert_close(scores.softmax(-1), expected / expected.sum())


def test_the_presence_penalty_falls_on_recent_content_words_and_pairs():
    spellings, logits = ["Ġthe", "Ġknife", "s", "Ġlamp", "Ġof", "Ġrope"], torch.zeros(2, 6)
    prompt = [5] + [2] * 60 + [0, 1, 4, 0, 2]  # the rope is too long ago
    scores = processor(prompt, spellings.__getitem__, presence_penalty=2)(logits, [[0], [3, 4]])
    assert (-scores).tolist() == [[0, 3, 0, 0, 0, 0], [1, 2, 0, 2, 0, 0]]
