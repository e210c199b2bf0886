import json
import math

import pytest
import tiny
import torch
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import LearningRateMonitor, StochasticWeightAveraging
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.tuner import Tuner

from tdvae_stories import StoryDataModule, StoryModel, StoryModule, load_config, read_stories
from tdvae_stories.storage.settings import SHIPPED_CONFIGS
from tdvae_stories.training.batches import Batch
from tdvae_stories.training.corpus import Block

CONFIGS = SHIPPED_CONFIGS
PLANNER_CONFIGS = sorted(set(CONFIGS.rglob("*.yaml")) - {*CONFIGS.glob("flashback/*"), *CONFIGS.rglob("critic*")})
EVERYTHING = ("backbone.tuning=full", "memory.enabled=true")
BLOCKS = [Block(tiny.sentences(0, 3), label=0), Block(tiny.sentences(1, 2), label=5)]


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
    batches = [Batch(kind, pairs if kind == "pairs" else BLOCKS, 0) for kind in module.tasks]
    assert {name: reached(module, loss) for batch in batches for name, loss in module.losses(batch).items()} == {
        "language_model": {"backbone"},
        "memory": {"backbone", "memory", "encoder"} if trains_encoder else {"backbone", "memory"},
        "quick_thoughts": {"encoder"},
        "pairs": {"encoder", "tasks"},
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


@pytest.mark.filterwarnings("ignore:the planner starts afresh")
def test_stages_share_one_encoder(fit, tmp_path):
    first, metrics = fit("training.parts=[encoder]", "encoder.feedforward_ratio=3")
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
    with pytest.raises(ValueError, match=r"add it to training\.parts"), pytest.warns(match="encoder starts afresh"):
        fit(f"training.start_from={tmp_path}", "training.parts=[encoder]", "encoder.output_width=4")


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
    monkeypatch.setattr(StoryModule, "_log_totals", lambda self, prefix: {"criterion": next(losses)})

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


@pytest.mark.parametrize("apart", [True, False])
def test_clipped_apart_the_scale_of_the_planners_loss_does_not_reach_the_encoder(fit, apart):
    recipe = "training.optimizer=sgd", "training.clip_norm=0.01", f"training.clips_planner_apart={apart}"

    def encoder_after_training(weight):
        module, _ = fit(*recipe, f"planner.variational_weight={weight}")
        return torch.nn.utils.parameters_to_vector(module.model.encoder.parameters())

    assert torch.equal(encoder_after_training(1), encoder_after_training(1024)) == apart


@pytest.fixture(scope="module")
def deep_gpt2(tmp_path_factory):
    return tiny.write_gpt2(tmp_path_factory.mktemp("deep") / "gpt2", layers=21)


@pytest.mark.parametrize("path", PLANNER_CONFIGS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_shipped_config_steps_at_its_own_layer(path, deep_gpt2, corpus):
    shrunk = [setting for setting in tiny.settings(deep_gpt2) if not setting.startswith("backbone.layer")]
    config = load_config(
        path, [*shrunk, "training.batches_per_epoch=4", "data.sampled_share=null", "data.weights=null"]
    )
    module, trainer = StoryModule(config), tiny.trainer()
    trainer.fit(module, datamodule=StoryDataModule(config, [corpus]))
    metrics = trainer.callback_metrics
    assert module.config.backbone.layer == load_config(path).backbone.layer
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


@pytest.mark.parametrize("precision", ["bf16-true", "64-true"])
@pytest.mark.parametrize("kind", ["tdvae", "transformer"])
def test_it_trains_in_other_number_types(precision, kind, fit):
    module, metrics = fit(*EVERYTHING, f"planner.kind={kind}", precision=precision, limit_train_batches=6)
    assert module.model.encoder.f.project.weight.dtype != torch.float32
    assert metrics["val/loss"] == pytest.approx(
        fit(*EVERYTHING, f"planner.kind={kind}", limit_train_batches=6)[1]["val/loss"], rel=0.1
    )


class RatesUsed(Callback):
    def __init__(self):
        self.rates = []

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.rates.append([group["lr"] for group in optimizer.param_groups])


def test_the_rate_monitor_reports_the_rates_that_are_used(fit, tmp_path):
    monitor, used = LearningRateMonitor("step"), RatesUsed()
    options = {"logger": CSVLogger(tmp_path), "log_every_n_steps": 1, "limit_train_batches": 30}
    fit("backbone.tuning=lora", callbacks=[monitor, used], **options)
    assert list(map(list, zip(*monitor.lrs.values(), strict=True))) == used.rates
    assert used.rates[0][0] < used.rates[3][0] > used.rates[-1][0] and used.rates[0][1] < used.rates[0][0]


@pytest.mark.filterwarnings("ignore:SWA is currently only")
def test_weight_averaging_trains_at_its_own_rate(fit):
    used, averaging = RatesUsed(), StochasticWeightAveraging(0.0123, swa_epoch_start=2, annealing_epochs=1)
    fit(callbacks=[averaging, used], max_epochs=4, limit_train_batches=2)
    assert used.rates[-1][0] == pytest.approx(0.0123)


def test_the_rate_finder_tries_its_rates_and_sets_the_best(gpt2, corpus, tmp_path):
    config, rates = tiny.config(gpt2), []
    module, trainer = StoryModule(config), tiny.trainer(default_root_dir=tmp_path)
    module.on_before_optimizer_step = lambda optimizer: rates.append(optimizer.param_groups[0]["lr"])
    found = Tuner(trainer).lr_find(
        module, datamodule=StoryDataModule(config, [corpus]), min_lr=1e-5, max_lr=0.1, num_training=20
    )
    assert rates == sorted(rates) and rates[0] < 1e-4 and rates[-1] > 0.01
    assert module.config.training.learning_rate == found.suggestion()


def test_overfitting_sees_the_same_batches_in_every_epoch(fit):
    seen = []

    class Watch(Callback):
        def on_train_batch_start(self, trainer, module, batch, _):
            seen.append(batch.blocks)

    fit(callbacks=[Watch()], overfit_batches=2, max_epochs=3)
    assert seen == seen[:2] * 3 and seen[0] != seen[1]


def test_predicting_points_to_the_model(gpt2):
    with pytest.raises(TypeError, match=r"module\.model\.score"):
        tiny.trainer().predict(StoryModule(tiny.config(gpt2)), [0])


@pytest.mark.filterwarnings("ignore:The .grad attribute")
def test_a_compiled_module_trains(gpt2, corpus):
    config, trainer = (
        tiny.config(gpt2, "planner.kind=lstm", "training.parts=[planner]"),
        tiny.trainer(limit_train_batches=1, limit_val_batches=0),
    )
    trainer.fit(torch.compile(StoryModule(config), backend="eager"), datamodule=StoryDataModule(config, [corpus]))
    assert math.isfinite(trainer.callback_metrics["contrastive"])


def test_stories_in_memory_train_as_their_file_does(gpt2, corpus):
    config, weights = tiny.config(gpt2), []
    for corpora in ([corpus], list(read_stories(corpus))):
        module = StoryModule(config)
        tiny.trainer(limit_train_batches=3).fit(module, datamodule=StoryDataModule(config, corpora))
        weights.append(module.state_dict())
    tiny.assert_same_weights(*weights)


def test_an_encoder_from_outside_trains_a_planner_and_never_loads_gpt2(fit):
    module, metrics = fit("encoder.kind=own_encoder:Letters", "training.parts=[planner]")
    assert math.isfinite(metrics["val/contrastive"]) and module.model.encode(["One.", "Two."]).shape == (2, 12)
    assert len(module.model.score(tiny.sentences(0)).misfit) == 7 and not list(module.model.backbone.parameters())


def test_quick_thoughts_learns_over_another_encoders_states(fit, bart, tmp_path):
    module, metrics = fit(f"encoder.source={bart.parent / 'bert'}", "training.learning_rate=0.01", max_epochs=3)
    assert (
        metrics["val/quick_thoughts"]
        < fit(f"encoder.source={bart.parent / 'bert'}", limit_train_batches=1)[1]["val/quick_thoughts"] - 0.3
    )
    module.model.save_pretrained(tmp_path)
    assert StoryModel.from_pretrained(tmp_path).score(tiny.sentences(0)) == module.model.score(tiny.sentences(0))
    assert not any("source" in name for name in module.model.stored_weights())


def test_an_encoder_that_learnt_from_embeddings_takes_up_the_states_without_a_jolt(fit, tmp_path):
    first, _ = fit("encoder.reads_embeddings=true", "encoder.skips_states=true")
    first.model.save_pretrained(tmp_path)
    stage, story = (f"training.start_from={tmp_path}", "encoder.skips_states=false"), tiny.sentences(0)
    torch.testing.assert_close(StoryModule(load_config(None, stage)).model.encode(story), first.model.encode(story))
    trained = fit(*stage)[0].model
    with_states, trained.config.encoder.skips_states = trained.encode(story), True
    assert not torch.allclose(trained.encode(story), with_states, atol=0.01)
