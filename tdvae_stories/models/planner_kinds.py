"""Build the planner that a config names."""

from pkgutil import resolve_name

from tdvae_stories.models.discriminators import LSTMPlanner, TransformerPlanner
from tdvae_stories.models.planner import Planner, PlannerConfig
from tdvae_stories.models.tdvae import TDVAE

BUILT_IN: dict[str, type[Planner]] = {"tdvae": TDVAE, "lstm": LSTMPlanner, "transformer": TransformerPlanner}


def build_planner(config: PlannerConfig, vector_width: int) -> Planner:
    if config.kind in BUILT_IN:
        return BUILT_IN[config.kind](config, vector_width)
    try:
        kind = resolve_name(config.kind)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot import planner.kind={config.kind}: {error}") from error
    if not (isinstance(kind, type) and issubclass(kind, Planner)):
        raise ValueError(f"planner.kind={config.kind} is not a subclass of tdvae_stories.models.Planner")
    return kind(config, vector_width)
