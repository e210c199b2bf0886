"""Read settings from YAML files and `key=value` overrides, and validate them against their dataclasses."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from difflib import get_close_matches
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from tdvae_stories.storage.versions import SETTINGS

SHIPPED_CONFIGS = Path(__file__).parents[1] / "configs"
Share = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
Layer = dict[str, Any]
"""Some settings, nested by section."""

_adapter: Any = cache(TypeAdapter)


class Settings:
    """The base of every dataclass of settings. A field's type states its range, and its docstring is its help."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    __pydantic_config__ = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    def check(self) -> None:
        """Raise a ValueError if the settings contradict each other."""

    @classmethod
    def validated(cls, values: Any) -> Self:
        """Build the settings from a mapping or another instance. These are plain data: `${...}` is only text."""
        try:
            settings = _adapter(cls).validate_python(
                _upgraded(values if isinstance(values, Mapping) else asdict(values))
            )
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(part for part in problem["loc"] if isinstance(part, str))
            if problem["type"] != "unexpected_keyword_argument":
                raise ValueError(f"{key} {problem['msg'].removeprefix('Input ')}, not {problem['input']!r}") from None
            close = get_close_matches(key, dict(flatten(asdict(cls()))), n=1)
            raise ValueError(f"unknown setting {key}" + (f"; did you mean {close[0]}?" if close else "")) from None
        settings.check()
        return settings

    @classmethod
    def merged(cls, layers: Sequence[Layer]) -> Self:
        """Build the settings from layers, each of which overrides the defaults and the layers before it."""
        try:
            return cls.validated(OmegaConf.to_container(OmegaConf.merge(asdict(cls()), *layers), resolve=True))
        except (OmegaConfBaseException, TypeError) as error:
            raise ValueError(f"bad setting: {' '.join(str(error).split())}") from None

    @classmethod
    def descriptions(cls) -> dict[str, str]:
        """Return the docstring of each field that has one."""
        # pydantic reads only a class's own source, so its bases are asked too.
        schemas = [_adapter(base).json_schema() for base in cls.__mro__ if is_dataclass(base)]
        fields = chain.from_iterable(schema["properties"].items() for schema in schemas)
        return {name: field["description"] for name, field in fields if "description" in field}

    def to_yaml(self) -> str:
        return OmegaConf.to_yaml(OmegaConf.create(_escaped(asdict(self))))


def read_layers(source: str | Path | None, overrides: Sequence[str]) -> list[Layer]:
    """Read what a user wrote: a YAML file or a shipped config by name, and then the overrides."""
    if malformed := [override for override in overrides if "=" not in override]:
        raise ValueError(f"an override looks like trainer.max_epochs=2, not {malformed[0]!r}")
    try:
        from_file = OmegaConf.load(_config_file(source)) if source else OmegaConf.create()
        from_overrides = OmegaConf.from_dotlist(list(overrides))
    except (yaml.YAMLError, UnicodeError, OmegaConfBaseException) as error:
        raise ValueError(f"the settings are not valid UTF-8 YAML: {' '.join(str(error).split())}") from None
    if not isinstance(from_file, DictConfig):
        raise ValueError(f"{source} should map settings to values")
    return [_upgraded(OmegaConf.to_container(layer)) for layer in (from_file, from_overrides)]


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each setting with its dotted name."""
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _config_file(source: str | Path) -> Path:
    shipped = {
        path.relative_to(SHIPPED_CONFIGS).with_suffix("").as_posix(): path for path in SHIPPED_CONFIGS.rglob("*.yaml")
    }
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if str(source) not in shipped:
        raise FileNotFoundError(f"{source} is neither a file nor a shipped config: {', '.join(sorted(shipped))}")
    return shipped[str(source)]


def _upgraded(layer: Any) -> Layer:
    upgraded = SETTINGS.upgraded(dict(layer), layer.get("format_version", 1), "the file of settings")
    return {name: value for name, value in upgraded.items() if name != "format_version"}


def _escaped(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _escaped(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_escaped, value))
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
