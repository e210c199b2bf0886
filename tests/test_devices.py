"""Every tensor is on the model's device. test_gpu.py checks a real one, where there is one."""

import copy

import pytest
import tiny
import tiny_flashback
import torch
from pretend_gpu import GPU, pretend_gpu, strategy

from tdvae_stories import CriticModule, StoryDataModule, StoryModule
from tdvae_stories.flashback import FlashbackDataModule, FlashbackModule

STORY = tiny.sentences(0, 12)
KINDS = ["tdvae", "lstm", "transformer"]


def test_the_pretend_device_refuses_what_cuda_refuses():
    with pretend_gpu():
        there, here = torch.ones(3).to(GPU), torch.ones(3)
        assert (there * 2).device == there[here.long()].device == GPU and there.cpu().is_cpu
        for mistake in (lambda: there + here, lambda: here[there.long()], there.numpy):
            with pytest.raises(RuntimeError, match="cuda:0"):
                mistake()


@pytest.mark.parametrize("kind", KINDS)
def test_scoring_and_writing(kind, build):
    def results(model):
        written = model.generate(STORY, 2, beam=2, seed=0, mode="both", after="Nobody knew!").sentences
        return model.score(STORY).misfit, model.rank(STORY[:4], STORY[4:8]), model.plan(STORY, 7).tolist()[0], written

    model = build(f"planner.kind={kind}", "memory.enabled=true", "critic.enabled=true", "critic.width=8")
    moved = copy.deepcopy(model)
    *expected, sentences = results(model)
    with pretend_gpu():
        *found, written = results(moved.to(GPU))
        assert moved.device == GPU and written == sentences
    assert found == [pytest.approx(values, abs=0.01) for values in expected]


def test_a_token_costs_few_transfers_however_many_samples_there_are(model):
    with pretend_gpu() as device:
        model.to(GPU).backbone.packed_lm  # noqa: B018
        device.transfers = 0
        model.sample(STORY, 40, max_tokens=20, seed=0)
        assert 0 < device.transfers < 10 * 24


@pytest.mark.parametrize(
    ("module_class", "overrides"),
    [
        *((StoryModule, [f"planner.kind={kind}"]) for kind in KINDS),
        (StoryModule, ["backbone.tuning=full", "memory.enabled=true", "encoder.standardises_states=true"]),
        (StoryModule, ["backbone.tuning=lora", "encoder.shortcuts=true", "encoder.reads_embeddings=true"]),
        (CriticModule, ["critic.enabled=true", "critic.width=8", "training.parts=[critic]", "data.forgers=[]"]),
    ],
)
def test_training(module_class, overrides, gpt2, corpus, request):
    if module_class is CriticModule:
        request.getfixturevalue("parser")
    config = tiny.config(gpt2, *overrides, "training.batches_per_epoch=3", "data.max_stories=60")
    module = module_class(config)
    before = copy.deepcopy(module.model.stored_weights())
    devices = set()
    module.on_train_batch_start = lambda *_: devices.add(module.model.device)
    with pretend_gpu():
        tiny.trainer(accelerator="auto", strategy=strategy()).fit(module, StoryDataModule(config, [corpus]))
    assert devices == {GPU} and module.figures
    assert any(not weight.equal(before[name]) for name, weight in module.model.stored_weights().items())


def test_flashbacks_train_and_write(bart, storylines):
    config = tiny_flashback.config(bart, "training.batches_per_epoch=2", "training.reward=reinforce")
    module = FlashbackModule(config)
    with pretend_gpu():
        tiny.trainer(accelerator="auto", strategy=strategy()).fit(module, FlashbackDataModule(config, [storylines]))
        story = module.model.to(GPU).generate("Ada found a key.", ["after", "before"], story_temperature=1, seed=0)
    assert len(story.sentences) == 3
