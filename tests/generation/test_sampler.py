import pytest
import torch
from scipy import stats
from transformers import AutoModelForCausalLM, LlamaConfig, TopPLogitsWarper

from tdvae_stories.generation.writers.kv_cache import DecodeBatch, Decoder
from tdvae_stories.generation.writers.nucleus import draw_nucleus
from tdvae_stories.generation.writers.sampler import SampleRequest, sample_tokens
from tdvae_stories.models.attention import HOOKED_ATTENTION
from tdvae_stories.models.inference_copy import inference_copy


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def hooked(lm):
    twin = inference_copy(lm)
    twin.set_attn_implementation(HOOKED_ATTENTION)
    return twin


@pytest.fixture(params=["tiny gpt2", "tiny llama", "distilbert/distilgpt2"])
def lm(request, gpt2):
    if request.param == "tiny llama":  # rotary positions and grouped queries
        sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2}
        return AutoModelForCausalLM.from_config(
            LlamaConfig(vocab_size=99, num_hidden_layers=2, initializer_range=0.3, **sizes)
        )
    return AutoModelForCausalLM.from_pretrained(gpt2 if request.param == "tiny gpt2" else request.param)


def test_logits_are_transformers_own_as_rows_drop_and_contexts_are_reused(lm):
    decoder, prompt = Decoder(hooked(lm)), [5, 0, 17, 42, 8, 9]

    def check(logits, rows):
        expected = lm(torch.tensor([prompt + row for row in rows])).logits[:, -1]
        torch.testing.assert_close(logits.log_softmax(-1), expected.log_softmax(-1), atol=1e-3, rtol=0)

    for known in ([], [prompt[:3]], [[5, 0, 3, 3], [1]], [prompt], [[*prompt, 1]]):
        context = decoder.prefill(prompt, map(decoder.prefill, known))
        check(context.logits, [[]])
    rows = DecodeBatch(decoder, [context], [3], 3)
    check(rows.decode_one_token(torch.tensor([1, 2, 3])), [[1], [2], [3]])
    rows.keep([0, 2])
    check(rows.decode_one_token(torch.tensor([4, 5])), [[1, 4], [3, 5]])
    rows.keep([1])
    check(rows.decode_one_token(torch.tensor([6])), [[3, 5, 6]])


def test_rows_of_different_contexts_step_together(lm):
    decoder, prompts = Decoder(hooked(lm)), [[5, 0, 17], [9], [8, 4]]
    rows = DecodeBatch(decoder, [decoder.prefill(prompt) for prompt in prompts], [2, 1, 1], 2)
    rows.decode_one_token(torch.tensor([1, 2, 3, 4]))
    rows.keep([1, 3])
    expected = torch.cat([lm(torch.tensor([row])).logits[:, -1] for row in ([5, 0, 17, 2, 6], [8, 4, 4, 7])])
    torch.testing.assert_close(
        rows.decode_one_token(torch.tensor([6, 7])).log_softmax(-1), expected.log_softmax(-1), atol=1e-3, rtol=0
    )


def test_a_tiny_top_p_is_transformers_greedy_search(lm):
    decoder, prompt = Decoder(hooked(lm)), torch.tensor([[5, 0, 17]])
    greedy = lm.generate(prompt, do_sample=False, max_new_tokens=6, eos_token_id=None, pad_token_id=1)[0, 3:].tolist()
    assert sample_tokens(decoder, [SampleRequest(decoder.prefill([5, 0, 17]), 2, torch.Generator())], 6, 1e-6) == [
        [greedy] * 2
    ]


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
    decoder, shapes = Decoder(hooked(AutoModelForCausalLM.from_pretrained(gpt2))), []
    decoder.model.transformer.wte.register_forward_hook(lambda _, inputs, __: shapes.append(tuple(inputs[0].shape)))
    context = decoder.prefill([3, 4, 5, 6], [decoder.prefill([3, 4, 5])])
    (samples,) = sample_tokens(
        decoder, [SampleRequest(context, 200, torch.Generator().manual_seed(0), lambda row: row[-1] % 2 == 0)], 6, 1.0
    )
    assert shapes[:2] == [(1, 3), (1, 1)]
    assert sum(rows * tokens for rows, tokens in shapes[2:]) == sum(len(sample) - 1 for sample in samples)
    assert len(samples) == 200 and all(token % 2 for sample in samples for token in sample[:-1])
