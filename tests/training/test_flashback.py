import json
import math
from pathlib import Path

import pytest
import tiny
import tiny_flashback
import torch

from tdvae_stories.flashback import Event, FlashbackDataModule, FlashbackModel, FlashbackModule, Storyline
from tdvae_stories.storylines.storyline_file import PlannedStory, read_storylines, write_storylines
from tdvae_stories.training.examples import Examples
from tdvae_stories.training.flashback.module import gold_probability, weighted_by_share

VARIANTS = {
    "vanilla": ["model.markers=false", "training.storylines=predicted"],
    "two-stage": [],
    "end-to-end": ["training.storylines=predicted"],
    "mixture": ["training.storylines=mixture", "training.mixture_mu=1"],
    "pretraining": ["training.parts=[storyline]"],
    "reinforce": ["training.storylines=predicted", "training.reward=reinforce"],
    "weighted": ["training.storylines=predicted", "training.reward=weighted"],
}
CONFIGS = sorted(it for it in (Path(__file__).parents[2] / "configs" / "flashback").iterdir() if it.stem != "labeller")


def fit(config, storylines, **options):
    module, trainer = FlashbackModule(config), tiny.trainer(**options)
    before = {name: weight.clone() for name, weight in module.model.stored_weights().items()}
    trainer.fit(module, datamodule=FlashbackDataModule(config, storylines))
    moved = {name.split(".")[0] for name, now in module.model.stored_weights().items() if not now.equal(before[name])}
    return module, moved


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_trains_its_parts(variant, bart, storylines):
    config = tiny_flashback.config(bart, "training.batches_per_epoch=2", *VARIANTS[variant])
    assert fit(config, storylines)[1] == set(config.training.parts)


def test_the_variants_give_different_gradients(bart):
    stories, gradients = [tiny_flashback.planned(seed) for seed in range(3)], {}
    for variant, overrides in VARIANTS.items():
        module = FlashbackModule(tiny_flashback.config(bart, *overrides))
        losses = [loss for seed in range(4) for loss in module.losses(Examples(stories, seed)).values()]
        sum(losses).backward()
        gradients[variant] = sum(
            weight.grad.abs().sum().item() for weight in module.parameters() if weight.grad is not None
        )
    assert len(set(gradients.values())) == len(VARIANTS), gradients


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_every_shipped_config_steps(path, bart, storylines):
    config = tiny_flashback.config(bart, "training.batches_per_epoch=1", path=path)
    assert fit(config, storylines)[1] == {"storyline", "story"}


def test_the_papers_worked_numbers():
    assert gold_probability(6908, 1000) == pytest.approx(0.5, abs=1e-4)
    assert gold_probability(10**9, 1000) == 0
    storyline, story = torch.tensor([1.0, 3.0], requires_grad=True), torch.tensor([2.0, 6.0], requires_grad=True)
    loss = weighted_by_share(storyline, story)
    loss.backward()
    assert (loss.item(), storyline.grad.tolist(), story.grad) == (2.5, [0.25, 0.75], None)


@pytest.mark.parametrize(("storylines", "reads_gold"), [("gold", True), ("predicted", False), ("mixture", True)])
def test_what_the_story_model_reads(storylines, reads_gold, bart):
    module = FlashbackModule(tiny_flashback.config(bart, f"training.storylines={storylines}"))
    story = tiny_flashback.planned(0)
    other = PlannedStory(story.sentences, Storyline([Event("sold")] * 3, story.storyline.order))
    first, second = (module.losses(Examples([own], 0))["story"].item() for own in (story, other))
    assert (first != second) == reads_gold


@pytest.mark.parametrize("baseline", ["none", "greedy"])
def test_reinforce_alone_finds_the_storyline_with_the_best_reward(baseline, bart, monkeypatch):
    """The story is easy only after a storyline that starts with " sold", which no gold storyline shows."""
    only_reward = ("training.reward=reinforce", "training.storyline_weight=0", "training.parts=[storyline]")
    config = tiny_flashback.config(bart, *only_reward, f"training.baseline={baseline}", "model.dropout=0")
    module, story = (
        FlashbackModule(config),
        PlannedStory(["Ada ran.", "Ben hid."], Storyline([Event("ran")] * 2, ["after"])),
    )
    (best,), (second,), (third,) = module.model.tokenizer.text(["sold", "lost", "took"])
    bias = module.model.storyline.lm.final_logits_bias
    bias[0, [best, second, third, module.model.tokenizer.between_fields]] += torch.tensor([7.0, 8.0, 8.0, 10.0])

    def story_losses(requests, plans, stories):
        return [torch.tensor([0.0 if plan[0] == best else 1.0]) for plan in plans]

    def mean_reward():
        return sum(plan[0] == best for plan in module.model.plan([story.request] * 100, temperature=1.0)) / 100

    monkeypatch.setattr(module.model, "story_losses", story_losses)
    before, optimizer = mean_reward(), torch.optim.Adam(module.weights_by_rate()[0][0], 0.005)
    for step in range(30):
        optimizer.zero_grad()
        sum(module.losses(Examples([story] * 16, step)).values()).backward()
        optimizer.step()
    assert before < 0.3 and mean_reward() > 0.8


def test_a_tiny_model_learns_to_write_the_flashback_where_it_is_asked_for(bart, tmp_path):
    write_storylines((tiny_flashback.planned(seed) for seed in range(2000)), tmp_path / "many.jsonl")
    recipe = ("model.tuning=full", "model.dropout=0", "training.learning_rate=0.005", "data.batch_size=16")
    module, _ = fit(tiny_flashback.config(bart, *recipe), tmp_path / "many.jsonl")
    for order in (["after", "before"], ["before", "after"], ["before", "before"]):
        story = module.model.generate("Ada found a key.", order)
        assert [index for index, sentence in enumerate(story.sentences) if " had " in sentence] == story.flashbacks


def test_training_goes_on_from_a_pretrained_storyline_model(bart, storylines, tmp_path):
    short = "training.batches_per_epoch=2"
    pretrained, _ = fit(tiny_flashback.config(bart, short, "training.parts=[storyline]"), storylines)
    pretrained.model.save_pretrained(tmp_path)
    later, _ = fit(
        tiny_flashback.config(bart, short, "training.parts=[story]", f"training.start_from={tmp_path}"), storylines
    )
    tiny.assert_same_weights(later.model.storyline.state_dict(), pretrained.model.storyline.state_dict())


def batches(config, storylines, loader="train_dataloader"):
    data = FlashbackDataModule(config, storylines)
    data.trainer = tiny.trainer()
    data.setup("fit")
    if loader == "val_dataloader":
        return [story for batch in data.val_dataloader() for story in batch.items]
    return [data.pool.fetch(row) for row in data._plan(20, epoch=0).flatten()]


def test_flashbacks_get_their_share_and_held_out_stories_none(bart, storylines):
    drawn = batches(tiny_flashback.config(bart, "data.flashback_share=0.9"), storylines)
    assert sum("after" in story.storyline.order for story in drawn) == 0.9 * len(drawn) == 54
    assert {story.split for story in drawn} == {"train"}
    assert {story.split for story in batches(tiny_flashback.config(bart), storylines, "val_dataloader")} == {
        "validation"
    }


def test_a_story_longer_than_the_window_loses_its_last_sentences(bart):
    module, story = FlashbackModule(tiny_flashback.config(bart)), tiny_flashback.planned(0, 200)
    assert math.isfinite(sum(module.losses(Examples([story], 0)).values()).item())
    kept = module._fitted(story)
    assert kept == story.first(len(kept.sentences)) and len(kept.sentences) > 10


def test_storylines_are_read_as_they_were_written(tmp_path):
    stories = [tiny_flashback.planned(0, prompt="Café\u2028noir", split="test"), tiny_flashback.planned(1)]
    write_storylines(stories, tmp_path / "s.jsonl")
    assert list(read_storylines(tmp_path / "s.jsonl")) == stories


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "format version 2"),
        ({"order": ["before", "soon"]}, "not 'soon'"),
        ({"order": ["before"]}, "3 events"),
        ({"sentences": ["One."]}, "one event a sentence"),
        ({"events": ["ran", "hid", "sat"]}, "trigger"),
        ({"events": None}, "storylines"),
    ],
)
def test_a_bad_storyline_names_its_line(change, cause, tmp_path):
    record = {key: value for key, value in (tiny_flashback.planned(0).to_record() | change).items() if value}
    (tmp_path / "s.jsonl").write_text("\n" + json.dumps(record))
    with pytest.raises(ValueError, match=f"line 2.*{cause}"):
        list(read_storylines(tmp_path / "s.jsonl"))


@pytest.mark.gpu
@pytest.mark.parametrize("variant", ["two-stage", "reinforce"])
def test_flashbacks_train_and_write_on_cuda(variant, bart, storylines, tmp_path):
    config = tiny_flashback.config(bart, "training.batches_per_epoch=3", *VARIANTS[variant])
    module, moved = fit(config, storylines, accelerator="cuda", devices=1, precision="bf16-mixed")
    module.model.save_pretrained(tmp_path)
    on_cpu, on_cuda = (FlashbackModel.from_pretrained(tmp_path).to(device) for device in ("cpu", "cuda"))
    assert moved == {"storyline", "story"}
    requests = [tiny_flashback.planned(seed).request for seed in range(3)]
    plans = on_cpu.plan(requests, beam=2)
    assert on_cuda.plan(requests, beam=2) == plans
    assert on_cuda.write(requests, plans) == on_cpu.write(requests, plans)
