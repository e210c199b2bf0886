"""Merge YAML and `key=value` overrides over a dataclass's defaults, and check the result."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, cast

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from tdvae_stories.storage.versions import SETTINGS

_MAY_BE_ZERO = ("seed", "dropout", "weight", "weights", "decay", "warmup_steps", "validation_batches")

Settings = TypeVar("Settings")
"""A dataclass with a `check` method."""


def read_layers(path: str | Path | None, overrides: Sequence[str]) -> list[dict[str, Any]]:
    """What a user wrote: the YAML file's settings, and then the overrides. Either may hold `${...}`."""
    if malformed := [override for override in overrides if "=" not in override]:
        raise ValueError(f"an override looks like trainer.max_epochs=2, not {malformed[0]!r}")
    try:
        from_file = OmegaConf.load(Path(path).expanduser()) if path else OmegaConf.create()
        from_overrides = OmegaConf.from_dotlist(list(overrides))
    except (yaml.YAMLError, UnicodeError, OmegaConfBaseException) as error:
        raise ValueError(f"the settings are not valid UTF-8 YAML: {' '.join(str(error).split())}") from None
    if not isinstance(from_file, DictConfig):
        raise ValueError(f"{path} should map settings to values")
    return [_upgraded(OmegaConf.to_container(layer)) for layer in (from_file, from_overrides)]


def load_settings(schema: type[Settings], path: str | Path | None, overrides: Sequence[str]) -> Settings:
    return merge_layers(schema, read_layers(path, overrides))


def settings_from(schema: type[Settings], values: Any) -> Settings:
    """From a dataclass or a stored mapping. These are plain data: `${...}` in them is only text."""
    return merge_layers(schema, [_escaped(_upgraded(values if isinstance(values, Mapping) else asdict(values)))])


def settings_as_yaml(settings: Any) -> str:
    return OmegaConf.to_yaml(OmegaConf.create(_escaped(asdict(settings))))


def merge_layers(schema: type[Settings], layers: Sequence[Mapping[str, Any]]) -> Settings:
    """Each layer overrides the defaults and the layers before it."""
    try:
        settings: Any = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), *layers))
    except OmegaConfBaseException as error:
        if not isinstance(error, KeyError | AttributeError):
            raise ValueError(f"bad setting {error.full_key or 'section'}: {str(error).splitlines()[0]}") from None
        close = get_close_matches(str(error.full_key), dict(flatten(asdict(cast(Any, schema())))), n=1)
        hint = f"; did you mean {close[0]}?" if close else ""
        raise ValueError(f"unknown setting {error.full_key}{hint}") from None
    settings.check()
    return settings


def _upgraded(layer: Any) -> dict[str, Any]:
    upgraded = SETTINGS.upgraded(dict(layer), layer.get("format_version", 1), "the file of settings")
    return {name: value for name, value in upgraded.items() if name != "format_version"}


def _escaped(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _escaped(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_escaped, value))
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def check_values(
    settings: Any, choices: Mapping[str, Sequence[str]], least: Mapping[str, float], sections: tuple[str, ...] = ("",)
) -> None:
    """A number should be above 0, unless `least` or its name allows another value. `sections` are checked."""
    for key, setting in flatten(asdict(settings)):
        if not key.startswith(sections) or key.startswith("trainer.") or ".options." in key:
            continue
        for value in setting if isinstance(setting, list) else [setting]:
            if key in choices and value not in choices[key]:
                raise ValueError(f"{key} should be one of {', '.join(choices[key])}, not {value!r}")
            if isinstance(value, int | float) and not isinstance(value, bool):
                lowest = least.get(key, 0 if key.endswith(_MAY_BE_ZERO) else None)
                if not math.isfinite(value) or (value <= 0 if lowest is None else value < lowest):
                    bound = "above 0" if lowest is None else f"at least {lowest}"
                    raise ValueError(f"{key} should be {bound}, not {value}")
            if key.endswith(("dropout", "momentum")) and (value or 0) >= 1:
                raise ValueError(f"{key} should be below 1, not {value}")
            if key.endswith("share") and (value or 0) > 1:
                raise ValueError(f"{key} should be at most 1, not {value}")
