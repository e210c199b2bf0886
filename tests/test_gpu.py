import copy
import math

import pytest
import tiny
import torch

from tdvae_stories import StoryDataModule, StoryModel, StoryModule
from tdvae_stories.lm.kv_cache import DecodeBatch, prefill, with_memory

pytestmark = pytest.mark.gpu
STORY = tiny.sentences(0, 30)
KINDS = ["tdvae", "lstm", "transformer"]


@pytest.mark.parametrize("kind", KINDS)
def test_cuda_scores_are_the_cpus(kind, build):
    on_cpu = build(f"planner.kind={kind}")
    on_gpu = copy.deepcopy(on_cpu).cuda()
    assert on_gpu.score(STORY).misfit == pytest.approx(on_cpu.score(STORY).misfit, abs=5e-3)
    assert on_gpu.rank(STORY[:4], STORY[4:9]) == pytest.approx(on_cpu.rank(STORY[:4], STORY[4:9]), abs=5e-3)
    torch.testing.assert_close(on_gpu.plan(STORY, 7).cpu(), on_cpu.plan(STORY, 7), atol=5e-3, rtol=0)


@torch.no_grad()
def test_the_cuda_sampler_is_the_cpus_with_memory_too(model):
    vector, results = torch.randn(1, 16), []
    for device in ("cpu", "cuda"):
        lm, memory = model.to(device).backbone.lm, model.memory(vector.to(device))
        context = with_memory(lm, prefill(lm, [5, 0, 17]), memory)
        logits = DecodeBatch(lm, [context], [2], 1).decode_one_token([3, 4])
        samples = model.sample(STORY, 6, seed=0)
        results.append((logits.cpu(), samples))
    torch.testing.assert_close(results[0][0], results[1][0], atol=1e-3, rtol=0)
    assert results[0][1] == results[1][1]


def test_cuda_writes_the_cpus_story(model):
    pytest.importorskip("spacy")
    expected = model.generate(STORY, 3, beam=2, seed=0, mode="both").sentences
    assert model.cuda().generate(STORY, 3, beam=2, seed=0, mode="both").sentences == expected


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("tuning", ["frozen", "full"])
def test_bf16_training_learns_and_saves_after_lstm_use(kind, tuning, gpt2, corpus, tmp_path):
    overrides = (f"planner.kind={kind}", f"backbone.tuning={tuning}", "memory.enabled=true", "planner.layers=2")
    config = tiny.config(gpt2, *overrides, "training.learning_rate=0.01", "backbone.activation_checkpointing=true")
    module, data = StoryModule(config), StoryDataModule(config, [corpus])
    trainer = tiny.trainer(accelerator="cuda", devices=1, precision="bf16-mixed", max_epochs=2)
    before = trainer.validate(module, datamodule=data, verbose=False)[0]["val/loss"]
    trainer.fit(module, datamodule=data)
    assert trainer.callback_metrics["val/loss"] < before < math.inf

    expected = module.model.cuda().score(STORY)
    module.model.save_pretrained(tmp_path)
    assert StoryModel.from_pretrained(tmp_path).cuda().score(STORY) == expected
