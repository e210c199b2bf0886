"""Write docs/settings.md from the definitions of the settings."""

import json
from collections.abc import Collection, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

from tdvae_stories.generation.settings import PRESETS, Ranking, Search
from tdvae_stories.lm.sampling import Sampling
from tdvae_stories.storage.settings import Settings
from tdvae_stories.training.config import Config, RunConfig
from tdvae_stories.training.flashback.config import FlashbackConfig, LabellerRunConfig

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
_FILLED_IN = {"format_version", "overridden", "provenance", "calibration"}  # by the library, and not by a user
_SHARED = {"seed", "trainer", "cache_dir", *(field.name for field in fields(RunConfig))}
_TEMPLATE = """# Settings

`scripts/settings_page.py` writes this page from the settings' definitions.

## Writing

Each is an argument of the [writing methods](generation.md), and a flag of `tdvae-stories generate`.

{writing}

| `preset` | Changes |
|---|---|
{presets}

## Story models

For `tdvae-stories train` and `load_config`: see [training](training.md#settings).

{story}

## Flashback models

For `tdvae-stories train-flashback` and `load_flashback_config`. They also have `seed`, `trainer`, `data.cache_dir`, and
the settings above from `training.optimizer` to `training.checkpoint_steps`.

{flashback}

## The temporal labeller

For `tdvae-stories train-labeller`, which has those too, but for the cache.

{labeller}
"""


def rows(settings: Any, prefix: str, left_out: Collection[str]) -> Iterator[str]:
    for name in (field.name for field in fields(settings) if field.name not in left_out):
        value = getattr(settings, name)
        if isinstance(value, Settings):
            yield from rows(value, f"{prefix}{name}.", left_out)
        else:
            meaning = " ".join(settings.descriptions()[name].split())
            yield f"| `{prefix}{name}` | `{shown(value)}` | {meaning} |"


def shown(value: Any) -> str:
    return json.dumps(value).replace('"', "")


def table(*groups: Settings, left_out: Collection[str] = _FILLED_IN) -> str:
    body = [row for group in groups for row in rows(group, "", left_out)]
    return "\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *body])


def page() -> str:
    presets = {
        name: ", ".join(f"`{setting}={shown(value)}`" for setting, value in changes.items())
        for name, changes in PRESETS.items()
    }
    return _TEMPLATE.format(
        writing=table(Search(), Sampling(), Ranking()),
        presets="\n".join(f"| `{name}` | {changes} |" for name, changes in presets.items() if changes),
        story=table(Config()),
        flashback=table(FlashbackConfig(), left_out=_FILLED_IN | _SHARED),
        labeller=table(LabellerRunConfig(), left_out=_FILLED_IN | _SHARED),
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
