"""Options that several commands share are declared once, as the fields of a dataclass."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Spread each of the command's dataclass arguments into its fields, which typer then takes for options."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: it.annotation for name, it in own.items() if is_dataclass(it.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def run(**values: Any) -> None:
        built = {name: group(**{field: values.pop(field) for field in members[name]}) for name, group in groups.items()}
        command(**built, **values)

    spread = [it.replace(kind=it.KEYWORD_ONLY) for name in own for it in members.get(name, {name: own[name]}).values()]
    vars(run)["__signature__"] = inspect.Signature(spread)
    run.__annotations__ = {it.name: it.annotation for it in spread}
    return run
