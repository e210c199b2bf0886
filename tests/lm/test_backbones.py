"""Every architecture that can stand under the stack, beside transformers' own output."""

import shutil

import pytest
import tiny
import torch
from transformers import AutoModelForCausalLM

from tdvae_stories import StoryDataModule, StoryModel, StoryModule
from tdvae_stories.lm.architectures import ARCHITECTURES
from tdvae_stories.lm.backbone import Backbone, BackboneConfig
from tdvae_stories.lm.kv_cache import DecodeBatch, prefill, with_memory
from tdvae_stories.lm.reading import read_branches
from tdvae_stories.lm.tokens import tokenise

STORY = tiny.sentences(0)


@pytest.fixture(scope="module", params=ARCHITECTURES)
def folder(request, gpt2, tmp_path_factory):
    torch.manual_seed(0)
    return tiny.write_backbone(tmp_path_factory.mktemp(request.param) / "base", request.param, gpt2)


@pytest.fixture
def stack(folder):
    model = StoryModel(tiny.config(folder, "memory.enabled=true", "critic.enabled=true", "critic.width=8")).eval()
    torch.nn.init.normal_(model.memory.widen.weight, std=0.1)
    return model


def close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=2e-4, rtol=1e-4)


@torch.no_grad()
def test_a_sentences_states_are_transformers_own_in_any_company(stack, folder):
    backbone, reference = stack.backbone, AutoModelForCausalLM.from_pretrained(folder)
    for layer, index in ((0, 0), (1, 1), (None, -1)):
        for tokens, states in zip(tokenise(backbone.tokenizer, STORY), backbone.states(STORY, layer), strict=True):
            expected = reference(torch.tensor([[backbone.start, *tokens]]), output_hidden_states=True).hidden_states
            close(states, expected[index][0, 1:])


@torch.no_grad()
def test_branches_and_losses_have_transformers_own_logits(stack, folder):
    backbone, reference = stack.backbone, AutoModelForCausalLM.from_pretrained(folder)
    context, branches = [4, 8, 15], [[23, 42, 0], [7]]
    stem, *readings = read_branches(backbone, context, branches, stack.critic)
    for branch, reading in zip(branches, readings, strict=True):
        tokens = torch.tensor([[backbone.start, *context, *branch]])
        output = reference(tokens, output_hidden_states=True)
        expected = output.logits[0, :-1].log_softmax(-1).gather(1, tokens[0, 1:, None])[:, 0]
        close(torch.cat([stem.log_probs, reading.log_probs]), expected)
        close(reading.states[:, :32], output.hidden_states[1][0, -len(branch) :])
        close(backbone.loss(tokens.tolist(), [[True] * tokens.shape[1]]), -expected.mean())


@torch.no_grad()
def test_the_memory_trains_on_what_generation_computes(stack):
    lm, start = stack.backbone.lm, stack.backbone.start
    sentences, vectors = [[4, 8], [15, 16, 23], [42, 0, 7]], torch.randn(3, 16)
    context = with_memory(lm, prefill(lm, [start, 4, 8, 15, 16, 23]), stack.memory(vectors[2:]))
    rows = DecodeBatch(lm, [context], [1], 2)
    logits = torch.cat([context.logits, rows.decode_one_token([42]), rows.decode_one_token([0])])
    trained = stack.memory.log_probs(lm, start, sentences, vectors)
    close(trained[-3:], logits.log_softmax(-1)[range(3), [42, 0, 7]])
    assert not trained.allclose(stack.memory.log_probs(lm, start, sentences, -vectors), atol=1e-2)


@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_it_fine_tunes_and_the_saved_model_scores_the_same(tuning, folder, corpus, tmp_path):
    base = shutil.copytree(folder, tmp_path / "base")
    recipe = (f"backbone.tuning={tuning}", "backbone.lora_skips=1", "training.backbone_learning_rate=0.02")
    config = tiny.config(base, *recipe, "memory.enabled=true", "training.validation_batches=1")
    module, data, trainer = StoryModule(config), StoryDataModule(config, [corpus]), tiny.trainer(limit_train_batches=9)
    before = trainer.validate(module, datamodule=data, verbose=False)[0]["val/language_model"]
    trainer.fit(module, datamodule=data)
    assert trainer.callback_metrics["val/language_model"] < before
    module.model.save_pretrained(tmp_path / "model")
    if tuning == "full":
        shutil.rmtree(base)
    else:
        assert all(".1." in name for name in module.model.backbone.stored_weights())
    loaded = StoryModel.from_pretrained(tmp_path / "model")
    assert loaded.score(STORY) == module.model.score(STORY) and loaded.rank(STORY, STORY) == module.model.rank(
        STORY, STORY
    )


def test_the_critic_scores_alike_in_eight_bits(stack):
    exact = stack.score(STORY).misfit
    stack.config.backbone.precision = "int8"
    assert stack.score(STORY).misfit == pytest.approx(exact, abs=1)


@pytest.mark.parametrize("architecture", ["bloom", "mamba", "gemma2"])
@pytest.mark.parametrize("overrides", [[], ["backbone.tuning=lora"], ["encoder.kind=own_encoder:Letters"]])
def test_an_architecture_that_does_not_fit_is_refused_by_name_before_training(architecture, overrides, gpt2, tmp_path):
    base = tiny.write_backbone(tmp_path / "base", architecture, gpt2)
    with pytest.raises(ValueError, match=f"a {architecture} model cannot be the backbone.*llama"):
        StoryModule(tiny.config(base, *overrides))


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_training_through_packed_layers_has_nearly_the_exact_gradient(architecture, gpt2, tmp_path):
    base = str(tiny.write_backbone(tmp_path, architecture, gpt2))
    backbone = Backbone(BackboneConfig(base, "lora", dropout=0, precision="int8"))
    if backbone.precision != "int8":
        pytest.skip("this processor has no 8-bit kernel")
    adapters = [weight for weight in backbone.parameters() if weight.requires_grad]
    for weight in adapters:
        torch.nn.init.normal_(weight, std=0.05)
    gradients = []
    for backbone.config.trains_packed in (False, True):
        loss = backbone.loss([list(range(40))], [[True] * 40])
        gradients.append(torch.cat([gradient.flatten() for gradient in torch.autograd.grad(loss, adapters)]))
    assert 0.95 < torch.cosine_similarity(*gradients, 0) < 0.99999
