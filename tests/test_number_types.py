"""Results stay right in 16 bits, on devices with fewer operators, and from several threads."""

import copy
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import pytest
import tiny
import torch
import yaml
from torch.utils._python_dispatch import TorchDispatchMode

from tdvae_stories import StoryModel, StoryModule
from tdvae_stories.lm.kv_cache import prefill
from tdvae_stories.lm.reading import read_branches
from tdvae_stories.models.standardiser import Standardiser

STORY = tiny.sentences(0)


def test_the_bundled_vectors_survive_a_cast_to_16_bits():
    model = StoryModel.from_pretrained(precision="float32")
    exact = model.encode(STORY[:3])
    assert torch.cosine_similarity(model.bfloat16().encode(STORY[:3]).float(), exact).min() > 0.98
    assert model.critic.fitted.dtype == model.critic.standardise.moments.dtype == torch.float32


def test_a_16_bit_standardiser_follows_a_slow_drift():
    exact, cast = Standardiser(1), Standardiser(1).bfloat16()
    for step in range(200):
        batch = (100 + step / 100 + torch.randn(64, 1)).bfloat16()
        for standardise in (exact, cast):
            standardise.update(batch)
    assert cast.moments.equal(exact.moments) and cast(batch).std() == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize("way", ["weights", "autocast"])
@torch.no_grad()
def test_16_bit_logits_lose_nothing_to_their_shared_offset(way, build):
    backbone, tokens = build().backbone, [4, 8, 15, 16, 23, 42]
    # As in GPT-2, every logit is near -100. These values are exact in 16 bits.
    backbone.lm.lm_head.weight = torch.nn.Parameter(backbone.lm.lm_head.weight.bfloat16().float())
    backbone.lm.lm_head.weight[:, 0] = -1
    backbone.lm.transformer.ln_f.weight[0], backbone.lm.transformer.ln_f.bias[0] = 0, 128

    def log_probs(backbone):
        sampled = prefill(backbone.packed_lm, tokens).logits.log_softmax(-1)[0]
        return torch.cat([read_branches(backbone, tokens, [])[0].log_probs, sampled])

    exact = log_probs(backbone)
    with torch.autocast("cpu", enabled=way == "autocast"):
        rough = log_probs(copy.deepcopy(backbone).to(torch.bfloat16 if way == "weights" else torch.float32))
    errors = (rough - exact).abs()
    assert errors[:6].mean() < 0.07 and errors[6:].mean() < 0.07


def test_a_planner_matches_in_float32_under_autocast(model):
    predictions, vectors = torch.randn(3, 16), torch.randn(5, 16)
    exact = model.planner.match(predictions, vectors)
    with torch.autocast("cpu"):
        assert model.planner.match(predictions, vectors).equal(exact)


def test_seeded_calls_agree_across_threads_and_leave_the_global_generator_alone(model, gpt2):
    slow_writer = tiny.other_writer("bloom", gpt2)

    def draw(_):
        return model.plan(STORY, 40, samples=20, seed=7)

    state, expected = torch.get_rng_state(), draw(0)
    with ThreadPoolExecutor(4) as threads:
        assert all(futures.equal(expected) for futures in threads.map(draw, range(16)))
    with pytest.warns(UserWarning, match="whole sentences"):
        model.sample(STORY, 1, max_tokens=1, seed=0, writer=slow_writer)
    assert torch.get_rng_state().equal(state)


def test_seeding_a_batch_leaves_other_gpus_alone(gpt2, monkeypatch):
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda seed: pytest.fail("every GPU was seeded"))
    first, second = (StoryModule(tiny.config(gpt2)).state_dict() for _ in range(2))
    tiny.assert_same_weights(first, second)


@pytest.mark.parametrize("part", ["encoder.f.project", "planner.decoder", "critic.vote"])
def test_a_score_that_is_not_finite_is_an_error(part, criticised):
    torch.nn.init.constant_(criticised.get_submodule(part).bias, torch.nan)
    with pytest.raises(FloatingPointError, match="not finite"):
        criticised.score(STORY)


def test_scoring_uses_no_operator_that_apples_gpus_lack(build):
    used = set()

    class Record(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            used.add(function.name().removeprefix("aten::"))
            return function(*args, **kwargs or {})

    model = build("critic.enabled=true", "encoder.shortcuts=true")
    with Record():
        model.score(STORY)
    table = files("torchgen").joinpath("packaged/ATen/native/native_functions.yaml").read_text()
    rows = yaml.load(table, yaml.CSafeLoader)
    kernels = {row["func"].partition("(")[0]: ", ".join(row.get("dispatch", "")).split(", ") for row in rows}
    for_gpus = {name for name in used if "CUDA" in kernels.get(name, [])}
    lacking = {name for name in for_gpus if not any(key.startswith(("MPS", "Composite")) for key in kernels[name])}
    lacking -= {"_transformer_encoder_layer_fwd"}  # torch takes this fused path only where it has the kernel
    assert len(used) > 30 and not lacking
