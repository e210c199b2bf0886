"""Find the class that a `kind` setting names: a built-in one, or a user's `package.module:Class`."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from tdvae_stories.models.encoders.quick_thoughts import QuickThoughts
from tdvae_stories.models.planners.discriminators import LSTMPlanner, TransformerPlanner
from tdvae_stories.models.planners.tdvae import TDVAE

BUILT_IN: Mapping[str, Mapping[str, Any]] = {
    "encoder": {"quick_thoughts": QuickThoughts},
    "planner": {"tdvae": TDVAE, "lstm": LSTMPlanner, "transformer": TransformerPlanner},
}


def class_of(part: str, kind: str, interface: type) -> Any:
    """`part` is encoder or planner."""
    if kind in BUILT_IN[part]:
        return BUILT_IN[part][kind]
    try:
        found = resolve_name(kind)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot import {part}.kind={kind}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, interface)):
        raise ValueError(f"{part}.kind={kind} is not a subclass of tdvae_stories.models.{interface.__name__}")
    return found
