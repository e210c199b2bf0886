"""Find the class that a setting names: a built-in one, or a user's `package.module:Class`."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from tdvae_stories.models.encoders.quick_thoughts import QuickThoughts
from tdvae_stories.models.planners.discriminators import LSTMPlanner, TransformerPlanner
from tdvae_stories.models.planners.tdvae import TDVAE

ENCODERS = {"quick_thoughts": QuickThoughts}
PLANNERS = {"tdvae": TDVAE, "lstm": LSTMPlanner, "transformer": TransformerPlanner}


def class_of(setting: str, kind: str, built_in: Mapping[str, Any], interface: type) -> Any:
    """Return the subclass of `interface` that `kind` names. `setting` is for the error message."""
    if ":" not in kind:
        if kind not in built_in:
            raise ValueError(f"{setting} should be {', '.join(built_in)} or module:Class, not {kind!r}")
        return built_in[kind]
    try:
        found = resolve_name(kind)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot import {setting}={kind}: {error}. Is its folder on PYTHONPATH?") from error
    if not (isinstance(found, type) and issubclass(found, interface)):
        raise ValueError(f"{setting}={kind} is not a subclass of {interface.__name__}")
    return found
