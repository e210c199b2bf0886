import json
import math
from pathlib import Path

import pytest
import tiny
import torch
from pytorch_lightning import Callback

from tdvae_stories import StoryDataModule, StoryModel, StoryModule, load_config
from tdvae_stories.training.batches import Batch
from tdvae_stories.training.corpus import Block

CONFIGS = Path(__file__).parents[1] / "configs"
PLANNER_CONFIGS = sorted(set(CONFIGS.rglob("*.yaml")) - set(CONFIGS.glob("flashback/*")))
EVERYTHING = ("backbone.tuning=full", "memory.enabled=true")
BLOCKS = [Block([[4, 8], [15, 0, 16], [23]], label=0), Block([[42, 5], [7]], label=5)]


@pytest.fixture
def fit(gpt2, corpus):
    def fit(*overrides, path=None, **options):
        config = tiny.config(gpt2, *overrides, path=path)
        module, trainer = StoryModule(config), tiny.trainer(**options)
        trainer.fit(module, datamodule=StoryDataModule(config, [corpus]))
        return module, {name: value.item() for name, value in trainer.callback_metrics.items()}

    return fit


def reached(module, loss):
    module.zero_grad()
    loss.backward(retain_graph=True)
    names = [name for name, weight in module.named_parameters() if weight.grad is not None and weight.grad.any()]
    return {name.removeprefix("model.").split(".")[0] for name in names}


@pytest.mark.parametrize("trains_encoder", [False, True])
def test_which_loss_reaches_which_weights(trains_encoder, gpt2):
    module = StoryModule(tiny.config(gpt2, *EVERYTHING, "data.pairs=[x]", f"memory.trains_encoder={trains_encoder}"))
    torch.nn.init.normal_(module.model.memory.widen.weight)
    pairs = [Block(block.sentences[:2], label=block.label) for block in BLOCKS]
    batches = [Batch(kind, pairs if kind == "pairs" else BLOCKS, 0) for kind in module.batch_kinds]
    assert {name: reached(module, loss) for batch in batches for name, loss in module.losses(batch).items()} == {
        "language_model": {"backbone"},
        "memory": {"backbone", "memory", "encoder"} if trains_encoder else {"backbone", "memory"},
        "quick_thoughts": {"encoder"},
        "pairs": {"encoder", "pair_classifier"},
        **{name: {"planner"} for name in ("reconstruction", "kl", "transition", "contrastive")},
    }


@pytest.mark.parametrize("kind", ["language_model", "memory"])
@pytest.mark.parametrize("tuning", ["full", "lora"])
def test_activation_checkpointing_changes_no_gradient(kind, tuning, gpt2):
    gradients, calls = [], []
    for setting in ("false", "true"):
        overrides = (f"backbone.tuning={tuning}", f"backbone.activation_checkpointing={setting}", "memory.enabled=true")
        module = StoryModule(tiny.config(gpt2, *overrides))
        module.model.backbone.lm.transformer.h[1].ln_1.register_forward_hook(lambda *_, s=setting: calls.append(s))
        module.losses(Batch(kind, BLOCKS, 0))[kind].backward()
        gradients.append({name: weight.grad for name, weight in module.named_parameters() if weight.grad is not None})
    torch.testing.assert_close(*gradients)
    assert calls.count("true") > calls.count("false")


@pytest.mark.parametrize("tuning", ["frozen", "full", "lora"])
def test_what_trains_has_dropout_and_what_is_frozen_has_none(tuning, fit, gpt2):
    modes = set()

    class Watch(Callback):
        def on_train_batch_start(self, trainer, module, *_):
            modes.add((module.model.backbone.lm.transformer.drop.training, module.model.encoder.training))

    module, _ = fit(f"backbone.tuning={tuning}", callbacks=[Watch()], max_epochs=2, limit_train_batches=4)
    assert modes == {(tuning != "frozen", True)}
    start = StoryModule(module.config).model.backbone.state_dict()
    moved = {name for name, weight in module.model.backbone.state_dict().items() if not weight.equal(start[name])}
    assert moved == {name for name in start if tuning == "full" or ".lora_" in name}


def test_a_step_leaves_the_other_kinds_weights_alone(fit):
    snapshots = []

    class Watch(Callback):
        def on_train_batch_end(self, trainer, module, _, batch, __):
            snapshots.append((batch.kind, module.model.planner.decoder.bias.clone()))

    fit("backbone.tuning=full", callbacks=[Watch()], limit_train_batches=4)
    kinds, weights = zip(*snapshots, strict=True)
    assert kinds == ("story", "language_model") * 2
    assert weights[0].equal(weights[1]) and not weights[1].equal(weights[2])


@pytest.mark.parametrize("kind", ["tdvae", "lstm", "transformer"])
def test_the_joint_stack_learns_what_comes_next(kind, fit):
    module, metrics = fit(
        f"planner.kind={kind}", "training.learning_rate=0.01", "planner.latent_width=8", max_epochs=10
    )
    assert {"quick_thoughts", "contrastive", "val/quick_thoughts", "val/contrastive", "val/loss"} <= metrics.keys()
    planner, right = module.model.planner, []
    for seed in range(10):
        story = tiny.sentences(seed)
        vectors = module.model.encode(story)
        right += [planner.match(module.model.plan(story[:at], 1), vectors[at:]).argmax() == 0 for at in range(1, 4)]
    assert sum(right) / len(right) > 0.6  # chance is 0.2


def test_cached_states_train_like_fresh_ones(fit):
    cached, fresh = (fit(f"data.cache_features={setting}", limit_train_batches=3)[1] for setting in (True, False))
    assert cached == pytest.approx(fresh, abs=0.01)


def test_stages_share_one_encoder(fit, tmp_path):
    first, metrics = fit("training.parts=[encoder]", "encoder.output_width=6")
    assert "contrastive" not in metrics
    first.model.save_pretrained(tmp_path)
    stage = (f"training.start_from={tmp_path}", "training.parts=[planner]", "planner.kind=lstm")
    second, metrics = fit(*stage)
    tiny.assert_same_weights(second.model.encoder.state_dict(), first.model.encoder.state_dict())
    assert "quick_thoughts" not in metrics
    assert metrics == pytest.approx(fit(*stage, "data.cache_features=false")[1], abs=0.01)

    second.model.save_pretrained(tmp_path)
    third, _ = fit(f"training.start_from={tmp_path}", "training.parts=[memory]", "memory.enabled=true")
    assert third.model.score(tiny.sentences(0)) == second.model.score(tiny.sentences(0))
    with pytest.raises(ValueError, match=r"add it to training\.parts"):
        fit(f"training.start_from={tmp_path}", "training.parts=[encoder]")


def test_a_saved_model_trains_on_without_its_settings_being_repeated(build, tmp_path):
    saved = build()
    saved.save_pretrained(tmp_path)
    module = StoryModule(load_config(None, [f"training.start_from={tmp_path}"]))
    assert module.parts == ["encoder", "planner"]
    tiny.assert_same_weights(module.model.state_dict(), saved.state_dict())


def test_a_planner_from_outside_trains_scores_and_writes(fit):
    module, metrics = fit("planner.kind=own_planner:LastSentence", "planner.options.scale=2")
    assert math.isfinite(metrics["val/own"])
    assert len(module.model.score(tiny.sentences(0)).misfit) == 7
    assert len(module.model.generate(tiny.sentences(0), 2, seed=0).sentences) == 2


def test_the_pair_task_is_learnt(fit, tmp_path):
    labels = {"Nobody knew!": "entailment", "Rain fell all night.": "neutral", "The key was old.": "contradiction"}
    rows = [
        {"sentence1": f"Ada found {n}.", "sentence2": s, "gold_label": g} for n in range(60) for s, g in labels.items()
    ]
    (tmp_path / "nli.jsonl").write_text("\n".join(map(json.dumps, rows)))
    _, metrics = fit(f"data.pairs=[{tmp_path / 'nli.jsonl'}]", "training.learning_rate=0.01", max_epochs=4)
    assert metrics["val/pairs"] < math.log(3) / 2


def test_bf16_with_accumulation_stays_near_float32(fit):
    options = {"accumulate_grad_batches": 3, "limit_train_batches": 6}
    module, half = fit(*EVERYTHING, precision="bf16-mixed", **options)
    assert module.trainer.global_step == 2
    full = fit(*EVERYTHING, **options)[1]
    assert half != full and half["val/loss"] == pytest.approx(full["val/loss"], rel=0.05)


def test_the_rate_halves_without_gain_and_then_the_run_stops(fit, monkeypatch):
    losses, rates = iter([5, 4, 4.5, 3, 3, 3.5, 3.1, 1]), []
    monkeypatch.setattr(StoryModule, "_log_totals", lambda self, prefix: next(losses))

    class Watch(Callback):
        def on_train_batch_end(self, trainer, *_):
            rates.append(trainer.optimizers[0].param_groups[0]["lr"])

    recipe = (
        "training.batches_per_epoch=1",
        "training.learning_rate=1",
        "training.clip_norm=0.01",
        "training.patience=3",
    )
    fit(*recipe, "training.schedule=plateau", "training.warmup_steps=0", callbacks=[Watch()], max_epochs=20)
    assert rates == [1, 1, 1, 0.5, 0.5, 0.25, 0.125]


@pytest.mark.parametrize("path", PLANNER_CONFIGS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_shipped_config_steps(path, fit):
    module, metrics = fit("training.batches_per_epoch=4", "training.start_from=null", path=path)
    assert math.isfinite(metrics["val/loss"])
    start = StoryModule(module.config).state_dict()
    moved = {name.split(".")[1] for name, weight in module.state_dict().items() if not weight.equal(start[name])}
    assert moved == set(module.parts)


def test_real_distilgpt2_fine_tunes(corpus, tmp_path):
    config = tiny.config(
        tmp_path / "x",
        "backbone.name=distilbert/distilgpt2",
        "backbone.tuning=lora",
        "training.backbone_learning_rate=2e-3",
    )
    module, data, trainer = StoryModule(config), StoryDataModule(config, [corpus]), tiny.trainer(limit_train_batches=12)
    before = trainer.validate(module, datamodule=data, verbose=False)[0]["val/perplexity"]
    trainer.fit(module, datamodule=data)
    assert trainer.callback_metrics["val/perplexity"] < 0.9 * before
    module.model.save_pretrained(tmp_path / "model")
    story = tiny.sentences(0)
    assert StoryModel.from_pretrained(tmp_path / "model").score(story) == module.model.score(story)
