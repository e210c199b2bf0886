import math

import pytest
import tiny
import torch
from transformers import AutoModelForCausalLM

from tdvae_stories.generation.writers.kv_cache import Decoder, Rows
from tdvae_stories.models.causal_lm import continuation_log_probs, token_log_probs, tokenise
from tdvae_stories.models.planners.base import PlannerConfig, time_pairs
from tdvae_stories.models.planners.kinds import BUILT_IN, build_planner
from tdvae_stories.models.encoders.quick_thoughts import EncoderConfig, SentenceEncoder, Standardiser


@pytest.fixture(params=BUILT_IN)
def planner(request):
    config = PlannerConfig(request.param, width=8, layers=2, heads=2, latent_width=3, attention_window=5)
    return build_planner(config, 6).eval()


def test_no_planner_sees_the_future(planner):
    vectors = torch.randn(2, 9, 6, requires_grad=True)
    planner.predict(planner.observe(vectors)[0])[0, 4].square().sum().backward()
    reached = vectors.grad.abs().sum(-1) > 0
    assert reached.tolist() == [[True] * 5 + [False] * 4, [False] * 9]


def test_reading_in_pieces_equals_reading_at_once(planner):
    vectors, state, pieces = torch.randn(2, 300, 6), None, []
    for piece in vectors.split([1, 7, 1, 291], 1):
        beliefs, state = planner.observe(piece, state)
        pieces.append(beliefs)
    torch.testing.assert_close(torch.cat(pieces, 1), planner.observe(vectors)[0], atol=1e-5, rtol=1e-4)


def test_padding_changes_no_loss(planner):
    vectors, lengths = torch.randn(2, 7, 6), torch.tensor([7, 3])
    padded = torch.cat([vectors, torch.randn(2, 4, 6)], 1)
    padded[1, 3:] = 100
    losses = []
    for inputs in (vectors, padded):
        torch.manual_seed(1)
        losses.append(planner.loss(inputs, lengths))
    torch.testing.assert_close(*losses)


def test_a_plan_starts_with_the_predictions_and_goes_past_them(planner):
    beliefs, state = planner.observe(torch.randn(1, 4, 6))
    plan = planner.plan(beliefs[:, -1], state, 12)
    assert plan.shape == (1, 12, 6)
    torch.testing.assert_close(plan[:, : planner.max_jump], planner.predict(beliefs[:, -1]))


def test_time_pairs_stay_inside_their_blocks():
    now, then = time_pairs(torch.tensor([4, 1, 2]), 2)
    assert list(zip(now.tolist(), then.tolist(), strict=True)) == [(0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (5, 6)]


@pytest.mark.parametrize("directed", [False, True])
def test_quick_thoughts_against_a_loop(directed):
    encoder = SentenceEncoder(EncoderConfig(output_width=4, directed=directed), 8)
    vectors, stories = torch.randn(8, 8), [0, 0, 0, 0, 0, 1, 1, 2]
    logits = (vectors[:, :4] @ vectors[:, 4:].T / 2).tolist()

    def mean_loss(logit, offsets):
        losses = []
        for i in range(8):
            weights = {i + d: 3 ** (3 - abs(d)) for d in offsets if 0 <= i + d < 8 and stories[i + d] == stories[i]}
            total = math.log(sum(math.exp(logit(i, j)) for j in range(8) if j != i))
            if weights:
                losses.append(sum(w * (total - logit(i, j)) for j, w in weights.items()) / sum(weights.values()))
        return sum(losses) / len(losses)

    if directed:
        expected = (
            mean_loss(lambda i, j: logits[i][j], [1, 2, 3]) + mean_loss(lambda i, j: logits[j][i], [-1, -2, -3])
        ) / 2
    else:
        expected = mean_loss(lambda i, j: logits[i][j], [-3, -2, -1, 1, 2, 3])
    assert encoder.loss(vectors, torch.tensor([5, 2, 1])).item() == pytest.approx(expected, rel=1e-5)


def test_the_standardiser_finds_the_moments():
    standardise, vectors = Standardiser(2), torch.randn(20, 100, 2) * 3 + 7
    for batch in vectors:
        standardise.update(batch)
    result = standardise(vectors.flatten(0, 1))
    torch.testing.assert_close(
        torch.stack([result.mean(0), result.std(0)]), torch.tensor([[0.0, 0], [1, 1]]), atol=1e-3, rtol=0
    )


def test_a_sentence_has_the_same_vector_in_any_company(model):
    sentences = ["!", "Nobody knew!!!", *tiny.sentences(0), "The lamp " * 200]
    alone = torch.cat([model.encode([sentence]) for sentence in sentences])
    torch.testing.assert_close(model.encode(sentences), alone, atol=1e-5, rtol=1e-4)


def test_token_zero_is_not_padding(model):
    assert tokenise(model.backbone.tokenizer, ["knew!"])[0][-1] == 0
    assert not torch.allclose(model.encode(["Nobody knew!"]), model.encode(["Nobody knew"]), atol=1e-3)


@pytest.mark.parametrize(("layer", "index"), [(0, 0), (1, 1), ("null", -1)])
def test_cut_states_are_transformers_hidden_states(layer, index, build, gpt2):
    backbone = build(f"backbone.layer={layer}").backbone
    tokens = torch.tensor([[backbone.tokenizer.eos_token_id, 5, 0, 9]])
    expected = AutoModelForCausalLM.from_pretrained(gpt2)(tokens, output_hidden_states=True).hidden_states[index]
    torch.testing.assert_close(backbone.states([[1] * 9, [5, 0, 9]])[1], expected[0, 1:], atol=1e-5, rtol=1e-4)


def test_the_language_model_loss_is_transformers_own(model, gpt2):
    end = model.backbone.tokenizer.eos_token_id
    texts, reference = [[end, 5, 0, 0, 7, end], [end, 0, 3]], AutoModelForCausalLM.from_pretrained(gpt2)
    total = sum(reference(t := torch.tensor([text]), labels=t).loss * (len(text) - 1) for text in texts)
    torch.testing.assert_close(model.backbone.loss(texts), total / 7)


def test_a_shared_prefix_gives_the_same_log_probs(model):
    prefix, targets = [4, 8, 15, 16], [[23, 42, 0], [7], [1, 2]]
    separate = token_log_probs(model.backbone.lm, [prefix] * 3, targets)
    torch.testing.assert_close(continuation_log_probs(model.backbone.lm, prefix, targets), separate, atol=1e-4, rtol=0)


@torch.no_grad()
def test_the_memory_trains_on_what_generation_computes(model):
    sentences, vectors = [[4, 8], [15, 16, 23], [42, 0, 7]], torch.randn(3, 16)
    decoder = Decoder(model.backbone.lm)
    context = decoder.read([model.backbone.tokenizer.eos_token_id, 4, 8, 15, 16, 23])
    context = decoder.remember(context, model.memory(vectors[2:]))
    rows = Rows(decoder, [context], [1], 2)
    logits = torch.cat([context.logits, rows.step(torch.tensor([42])), rows.step(torch.tensor([0]))])
    trained = model.memory.log_probs(model.backbone, sentences, vectors)
    torch.testing.assert_close(trained[-3:], logits.log_softmax(-1)[range(3), [42, 0, 7]], atol=1e-4, rtol=0)


def test_a_vector_reaches_all_its_own_tokens_and_no_others(model):
    sentences, vectors = [[4, 8], [15, 16, 23], [42, 0]], torch.randn(3, 16)
    changed = vectors.index_fill(0, torch.tensor(1), 3.0)
    first, second = (model.memory.log_probs(model.backbone, sentences, given) for given in (vectors, changed))
    assert (first != second).tolist() == [False, False, True, True, True, False, False]
