import math
import platform
import subprocess
import sys

import pytest
import tiny
import torch
from transformers import AutoModelForCausalLM

from tdvae_stories.lm.likelihood import token_log_probs
from tdvae_stories.lm.packed_linear import available_precision, pack
from tdvae_stories.lm.reading import fixed_windows, read_branches, read_window
from tdvae_stories.lm.tokens import tokenise
from tdvae_stories.models import EncoderConfig, LSTMPlanner, QuickThoughts
from tdvae_stories.models.kinds import PLANNERS
from tdvae_stories.models.planners.base import PlannerConfig, time_pairs
from tdvae_stories.models.standardiser import Standardiser


@pytest.fixture(params=PLANNERS)
def planner(request):
    config = PlannerConfig(request.param, width=8, layers=2, heads=2, latent_width=3, attention_window=5)
    return PLANNERS[request.param](config, 6).eval()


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


def test_a_head_per_jump_learns_each_jump():
    planner = LSTMPlanner(PlannerConfig("lstm", width=4, max_jump=3, head_per_jump=True), 8)
    cycle, optimizer = 3 * torch.eye(8), torch.optim.Adam(planner.parameters(), 0.05)
    for _ in range(60):
        optimizer.zero_grad()
        planner.loss(cycle[None], torch.tensor([8]))["contrastive"].backward()
        optimizer.step()
    belief = planner.observe(cycle[None, :2])[0][0, -1]
    assert planner.match(planner.predict(belief), cycle).argmax(-1).tolist() == [2, 3, 4]


def test_the_layers_import_neither_lightning_nor_spacy():
    code = "import sys, tdvae_stories.models; sys.exit(len({'pytorch_lightning', 'spacy'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("given", "spins"), [({}, "1000"), ({"GOMP_SPINCOUNT": "5"}, "5"), ({"OMP_WAIT_POLICY": "active"}, "None")]
)
def test_threads_spin_briefly_unless_the_user_says_how_they_wait(given, spins):
    code = "import os, tdvae_stories; print(os.environ.get('GOMP_SPINCOUNT'))"
    assert subprocess.check_output([sys.executable, "-c", code], env=given, text=True).strip() == spins


def test_time_pairs_stay_inside_their_blocks():
    now, then = time_pairs(torch.tensor([4, 1, 2]), 2)
    assert list(zip(now.tolist(), then.tolist(), strict=True)) == [(0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (5, 6)]


@pytest.mark.parametrize(("directed", "scaled"), [(False, False), (False, True), (True, True)])
def test_quick_thoughts_against_a_loop(directed, scaled, model):
    encoder = QuickThoughts(EncoderConfig(output_width=4, directed=directed, scales_logits=scaled), model.backbone)
    vectors, stories = torch.randn(8, 8), [0, 0, 0, 0, 0, 1, 1, 2]
    logits = (vectors[:, :4] @ vectors[:, 4:].T / (2 if scaled else 1)).tolist()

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
    assert encoder.loss(vectors, torch.tensor([5, 2, 1]))["quick_thoughts"].item() == pytest.approx(expected, rel=1e-5)


def test_eight_bits_are_near_and_the_same_before_and_after_the_weights_are_rearranged():
    if not hasattr(torch.ops.onednn, "qlinear_pointwise") or platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("needs oneDNN's eight-bit kernel")
    weight, bias, inputs = torch.randn(96, 5000).T, torch.randn(5000), torch.randn(7, 96)
    product, exact = pack(weight, bias, available_precision("int8")), inputs @ weight.T + bias
    first, *_, last = (product(inputs) for _ in range(40))
    assert 0.001 * exact.norm() < (first - exact).norm() < 0.03 * exact.norm()
    torch.testing.assert_close(first, last)


def test_the_standardiser_finds_the_moments():
    standardise, vectors = Standardiser(2), torch.randn(20, 100, 2) * 3 + 7
    for batch in vectors:
        standardise.update(batch)
    result = standardise(vectors.flatten(0, 1))
    torch.testing.assert_close(
        torch.stack([result.mean(0), result.std(0)]), torch.tensor([[0.0, 0], [1, 1]]), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("paths", [[], ["encoder.shortcuts=true", "encoder.reads_embeddings=true"]])
def test_a_sentence_has_the_same_vector_in_any_company(paths, build):
    model = build(*paths)
    sentences = ["!", "Nobody knew!!!", *tiny.sentences(0), "The lamp " * 200]
    alone = torch.cat([model.encode([sentence]) for sentence in sentences])
    torch.testing.assert_close(model.encode(sentences), alone, atol=1e-5, rtol=1e-4)


def test_token_zero_is_not_padding(model):
    assert tokenise(model.backbone.tokenizer, ["knew!"])[0][-1] == 0
    assert not torch.allclose(model.encode(["Nobody knew!"]), model.encode(["Nobody knew"]), atol=1e-3)


@pytest.mark.parametrize(("layer", "index"), [(0, 0), (1, 1), ("null", -1)])
def test_cut_states_are_transformers_hidden_states(layer, index, build, gpt2):
    backbone = build(f"backbone.layer={layer}").backbone
    tokens = torch.tensor([[backbone.tokenizer.eos_token_id, *tokenise(backbone.tokenizer, ["Nobody knew!"])[0]]])
    expected = AutoModelForCausalLM.from_pretrained(gpt2)(tokens, output_hidden_states=True).hidden_states[index]
    torch.testing.assert_close(
        backbone.states(["Rain fell all night.", "Nobody knew!", "Ada found it."], backbone.config.layer)[1],
        expected[0, 1:],
        atol=1e-5,
        rtol=1e-4,
    )


def test_the_language_model_loss_is_transformers_own(model, gpt2):
    end = model.backbone.tokenizer.eos_token_id
    texts, reference = [[end, 5, 0, 0, 7, end], [end, 0, 3]], AutoModelForCausalLM.from_pretrained(gpt2)
    total = sum(reference(t := torch.tensor([text]), labels=t).loss * (len(text) - 1) for text in texts)
    torch.testing.assert_close(model.backbone.loss(texts, [[True] * len(text) for text in texts]), total / 7)


@pytest.mark.parametrize("context", [[], [4, 8, 15, 16]])
def test_branches_read_as_each_would_alone(context, model):
    backbone, branches = model.backbone, [[23, 42, 0], [7], [1, 2]]
    separate = token_log_probs(backbone.lm, [[backbone.tokenizer.eos_token_id, *context]] * 3, branches)
    together = [reading.log_probs for reading in read_branches(backbone, context, branches)[1:]]
    torch.testing.assert_close(together, separate, atol=1e-4, rtol=0)


def test_windows_cover_a_long_text_once_and_give_each_token_some_context(model):
    backbone, tokens = model.backbone, tokenise(model.backbone.tokenizer, [" ".join(tiny.sentences(0, 60))])[0]
    first, second, *rest = (read_window(backbone, window) for window in fixed_windows(backbone, tokens))
    assert torch.cat([window.tokens for window in (first, second, *rest)]).tolist() == tokens
    prefix = [backbone.tokenizer.eos_token_id, *tokens[127 - 21 : 127]]
    (expected,) = token_log_probs(backbone.lm, [prefix], [second.tokens.tolist()])
    torch.testing.assert_close(second.log_probs, expected, atol=1e-4, rtol=0)


def test_a_vector_reaches_all_its_own_tokens_and_no_others(model):
    sentences, vectors = [[4, 8], [15, 16, 23], [42, 0]], torch.randn(3, 16)
    changed = vectors.index_fill(0, torch.tensor(1), 3.0)
    first, second = (
        model.memory.log_probs(model.backbone.lm, model.backbone.tokenizer.eos_token_id, sentences, given)
        for given in (vectors, changed)
    )
    assert (first != second).tolist() == [False, False, True, True, True, False, False]
