"""The paper's recipe learns, and a run that does not is told so."""

import shutil
from types import SimpleNamespace

import pytest
import tiny
import torch

from tdvae_stories import StoryDataModule, StoryModel, StoryModule, load_config
from tdvae_stories.storage.versions import CHECKPOINT, SETTINGS
from tdvae_stories.training.loaders import training_loader
from tdvae_stories.training.retrieval import neighbour_retrieval, next_retrieval

SIZES = ["encoder.width=32", "encoder.layers=1", "encoder.heads=2", "planner.width=32"]
SIZES += ["planner.layers=1", "planner.latent_width=8", "data.block_sentences=8", "data.story_batch=5"]
SIZES += ["backbone.name=distilbert/distilgpt2", "backbone.tuning=frozen", "training.batches_per_epoch=200"]
THE_PAPERS_OWN = ["encoder.standardises_states=false", "encoder.scales_logits=false", "training.warmup_steps=0"]


def fitted(config, corpus, **options):
    module = StoryModule(config)
    tiny.trainer(**options).fit(module, StoryDataModule(config, [corpus]))
    return module


def test_a_tiny_copy_of_the_recipe_learns_and_with_the_papers_own_values_is_told_that_it_does_not(tmp_path):
    corpus = tiny.write_corpus(tmp_path / "stories.jsonl", 120)
    settings = [*SIZES, f"data.cache_dir={tmp_path}"]
    ours = fitted(load_config("paper/tdvae", settings), corpus).figures
    with pytest.warns(UserWarning, match="has collapsed"):
        theirs = fitted(load_config("paper/tdvae", [*settings, *THE_PAPERS_OWN]), corpus).figures
    assert ours["retrieval"] > 3 * ours["retrieval_chance"] > theirs["retrieval"]
    assert ours["planner_retrieval"] > 2 * ours["planner_retrieval_chance"] > theirs["planner_retrieval"]
    assert ours["vector_variance"] > 3 * theirs["vector_variance"] and ours["kl_layer_1"] > 0 < ours["kl_layer_2"]


@pytest.mark.filterwarnings("ignore:the .* has collapsed")
def test_collapse_improves_the_loss_and_not_the_criterion(gpt2, corpus):
    config = tiny.config(gpt2, "planner.contrastive_weight=0", "training.learning_rate=0.01", "training.warmup_steps=0")
    module = fitted(config, corpus, max_epochs=6)
    learnt = module.figures
    assert (
        module.plateau.best
        <= learnt["criterion"]
        == pytest.approx(2 - learnt["retrieval"] - learnt["planner_retrieval"])
    )
    for half in (module.model.encoder.f, module.model.encoder.g):
        half.output.requires_grad_(False)[1].weight.zero_()
    tiny.trainer(max_epochs=10).fit(module, StoryDataModule(config, [corpus]))
    assert module.figures["loss"] < learnt["loss"] and module.figures["criterion"] > learnt["criterion"]


def test_retrieval_by_hand():
    vectors, lengths = torch.eye(5), torch.tensor([3, 2])
    picks = vectors[[1, 0, 3, 4, 0]] + 9 * vectors  # two are of the other story, and none may pick itself
    figures = neighbour_retrieval(SimpleNamespace(match=lambda _: picks.clone()), vectors, lengths)
    assert list(map(float, figures.values())) == pytest.approx([3 / 5, (1 + 2 + 1 + 1 + 1) / 5 / 4])
    planner = SimpleNamespace(
        observe=lambda blocks: (blocks, None),
        predict=lambda beliefs: (beliefs @ picks)[:, None],
        match=lambda predictions, vectors: predictions @ vectors.T,
    )
    figures = next_retrieval(planner, torch.stack([vectors[:3], vectors[[3, 4, 4]]]), lengths)
    assert list(map(float, figures.values())) == pytest.approx([2 / 3, 1 / 4])


@pytest.mark.parametrize(("count", "tasks"), [(16, 1), (16, 2), (21, 2), (5, 3), (50, 4)])
@pytest.mark.parametrize("epoch", [0, 3])
def test_an_epoch_is_the_same_batches_on_one_device_and_on_eight(count, tasks, epoch):
    def dealt(rank, ranks):
        place = SimpleNamespace(ready=0)
        loop = SimpleNamespace(epoch_loop=SimpleNamespace(batch_progress=SimpleNamespace(current=place)))
        trainer = SimpleNamespace(
            world_size=ranks, global_rank=rank, current_epoch=epoch, overfit_batches=0, fit_loop=loop
        )
        for number in training_loader(trainer, count, lambda number: number, tasks):
            place.ready += 1
            yield number

    alone = list(dealt(0, 1))
    steps = list(zip(*(dealt(rank, 8) for rank in range(8)), strict=True))
    assert alone == list(range(epoch * count, (epoch + 1) * count)) == sorted(set().union(*steps))
    assert all(len({number % tasks for number in step}) == 1 for step in steps) and len(steps) < count / 8 + tasks


def test_a_stored_runs_epochs_keep_their_length_and_its_best_loss_is_forgotten():
    written = {"training": {"batches_per_epoch": 10}, "trainer": {"devices": 4, "num_nodes": 2}}
    assert SETTINGS.upgraded(written, 1) == written
    assert SETTINGS.upgraded(written | {"format_version": 2}, 2)["training"]["batches_per_epoch"] == 80
    checkpoint = {
        "tdvae_stories": {"plateau": {"best": -700.0, "epochs_without_gain": 2, "halvings": 2}},
        "hyper_parameters": {"config": {"training": {"parts": ["planner"]}}},
    }
    plateau = CHECKPOINT.upgraded(checkpoint, 2)["tdvae_stories"]["plateau"]
    assert plateau == {"best": float("inf"), "epochs_without_gain": 0, "halvings": 2}


def test_a_part_that_has_never_trained_starts_from_the_seed(gpt2, corpus, tmp_path):
    def planner(seed):
        stage = [f"training.start_from={tmp_path}", "training.parts=[planner]", f"seed={seed}"]
        return StoryModule(tiny.config(gpt2, *stage)).model.planner.decoder.weight

    model = fitted(tiny.config(gpt2, "training.parts=[encoder]"), corpus).model
    model.save_pretrained(tmp_path, half=True)
    assert planner(1).equal(planner(1)) and not planner(1).equal(planner(2))
    model.planner.decoder.weight.data += 1  # as a loop of one's own would
    model.save_pretrained(tmp_path)
    assert planner(1).equal(model.planner.decoder.weight)


def test_a_model_goes_to_a_colleague_with_a_card_and_without_editing(gpt2, corpus, tmp_path, cli):
    base = shutil.copytree(gpt2, tmp_path / "private" / "tiny")
    cli("train", corpus, *tiny.settings(base), "trainer.max_epochs=2", "-o", "run")
    cli("export", "run/last.ckpt", "exported")
    expected = StoryModel.from_pretrained("run/model").score(tiny.sentences(0))
    card = (tmp_path / "run/model/README.md").read_text()
    steps = torch.load("run/last.ckpt")["global_step"]
    assert all(fact in card for fact in (corpus.name, f"Steps: {steps}", "`retrieval` 0.", "`optimizer` adamw"))
    assert "private" not in card and card == (tmp_path / "exported/README.md").read_text()

    moved = base.rename(tmp_path / "elsewhere")
    assert "--base-model" in cli("score", "--text", "It rained.", "--model", "run/model", fails=True)
    assert StoryModel.from_pretrained("run/model", base_model=moved).score(tiny.sentences(0)) == expected
    with pytest.raises(ValueError, match="have changed"):
        StoryModel.from_pretrained("run/model", base_model=tiny.write_backbone(tmp_path / "other", "gpt2", gpt2))
