"""`training.start_from`."""

import pytest
import tiny

from tdvae_stories import StoryModule, load_config


@pytest.fixture
def start(build, tmp_path):
    def start(saved_with, *overrides):
        saved = build(*saved_with)
        saved.config.scoring.percentiles = [0, 1, 2, 3, 4, 5, 6, 7]
        saved.save_pretrained(tmp_path)
        return saved, StoryModule(load_config(None, [f"training.start_from={tmp_path}", *overrides])).model

    return start


pytestmark = pytest.mark.filterwarnings("ignore:the percentiles")


@pytest.mark.parametrize(
    "override",
    [
        "planner.dropout=0.1",
        "planner.contrastive_weight=2",
        "encoder.dropout=0.2",
        "backbone.activation_checkpointing=true",
    ],
)
def test_a_change_of_recipe_keeps_the_weights_and_the_other_settings(override, start):
    saved, model = start(["backbone.tuning=lora", "memory.enabled=true"], override)
    tiny.assert_same_weights(model.stored_weights(), saved.stored_weights())
    (part, name), given = override.partition("=")[0].split("."), load_config(None, [override])
    setattr(getattr(saved.config, part), name, getattr(getattr(given, part), name))
    assert getattr(model.config, part) == getattr(saved.config, part)


def test_an_override_counts_even_if_it_is_the_default(start):
    _, model = start(["encoder.dropout=0.3", "memory.enabled=true"], "encoder.dropout=0", "memory.enabled=false")
    assert model.config.encoder.dropout == 0 and model.memory is None


def test_a_change_of_meaning_starts_that_part_afresh_and_says_so(start):
    with pytest.warns(UserWarning, match="the planner starts afresh"):
        saved, model = start([], "planner.max_jump=3")
    tiny.assert_same_weights(model.encoder.state_dict(), saved.encoder.state_dict())
    assert model.planner.max_jump == 3 and model.config.planner.width == 16


def test_a_tuned_backbone_is_not_thrown_away(start):
    with pytest.raises(ValueError, match="throw away"):
        start(["backbone.tuning=lora"], "backbone.lora_rank=2")


def test_only_a_class_that_the_user_named_is_imported(start):
    with pytest.raises(ValueError, match="own_encoder:Letters"):
        start(["encoder.kind=own_encoder:Letters"], "planner.kind=own_planner:LastSentence")


@pytest.mark.parametrize("part", ["backbone", "encoder", "planner"])
def test_training_beneath_the_critic_drops_it_and_the_percentiles(part, start):
    with pytest.warns(UserWarning) as warnings:
        _, model = start(["critic.enabled=true", "backbone.tuning=lora"], f"training.parts=[{part}]")
    assert [str(warning.message).split()[1] for warning in warnings] == ["critic", "percentiles"]
    assert model.critic is None and model.config.scoring.percentiles is None


def test_training_the_memory_keeps_both(start):
    saved, model = start(["critic.enabled=true"], "training.parts=[memory]", "memory.enabled=true")
    assert model.score(tiny.sentences(0)) == saved.score(tiny.sentences(0)) and model.config.scoring.percentiles
