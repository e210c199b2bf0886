"""Start a run from an earlier one's model."""

import logging
from copy import deepcopy

from tdvae_stories.config import Config
from tdvae_stories.models.stack import PARTS
from tdvae_stories.story_model import StoryModel

_log = logging.getLogger(__name__)


def starting_model(config: Config) -> tuple[StoryModel, Config]:
    """The model to train, and settings that describe it without reference to `training.start_from`."""
    config = deepcopy(config)
    source, config.training.start_from = config.training.start_from, None
    if source is None:
        return StoryModel(config), config

    saved = StoryModel.from_pretrained(source, trust_planner_code=":" in config.planner.kind)
    untouched = {
        part for part in ("backbone", "encoder", "planner") if getattr(config, part) == getattr(Config(), part)
    }
    if config.planner.kind != saved.config.planner.kind:
        untouched.discard("planner")
    for part in PARTS:
        if part in untouched or part not in config.training.parts:
            setattr(config, part, getattr(saved.config, part))
    same = {part for part in PARTS if getattr(config, part) == getattr(saved.config, part)}
    # Weights mean nothing over another encoder, or over another GPT-2's states.
    reads = [(backbone.name, backbone.layer) for backbone in (config.backbone, saved.config.backbone)]
    if reads[0] != reads[1] or "encoder" not in same:
        same &= {"backbone"}
    if saved.config.backbone.tuning != "frozen" and "backbone" not in same:
        raise ValueError(
            f"{source} has a tuned backbone: keep its backbone settings, or leave it out of training.parts"
        )

    model = StoryModel(config, saved.backbone if "backbone" in same else None)
    for part in PARTS[1:]:
        if (layer := getattr(model, part)) is None:
            continue
        if part in same:
            layer.load_state_dict(getattr(saved, part).state_dict())
        elif part in config.training.parts:
            _log.warning("The %s starts afresh: its settings, or those below it, differ from %s.", part, source)
        else:
            raise ValueError(f"the {part} of {source} does not fit the new layers below it; add it to training.parts")
    return model, config
