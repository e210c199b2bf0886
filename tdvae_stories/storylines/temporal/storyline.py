"""A story's plan: one event for each sentence, and the time order between each event and the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Event:
    trigger: str
    first: str = ""
    second: str = ""
    """The first and second arguments. Either may be empty."""
    start: int | None = field(default=None, compare=False, repr=False)
    """The character offset of the trigger in its sentence."""

    @property
    def fields(self) -> list[str]:
        return [self.trigger, self.first, self.second]

    def __str__(self) -> str:
        return " ; ".join(self.fields)


@dataclass(frozen=True)
class Storyline(Sequence[Event]):
    """A sequence of events."""

    events: list[Event]
    order: list[str]
    """For each event but the last, whether it starts "before" the next, "after" it (a flashback), or is "vague"."""

    def __post_init__(self) -> None:
        if len(self.events) != len(self.order) + 1:
            raise ValueError(f"{len(self.events)} events do not go with an order of {len(self.order)} labels")

    @property
    def flashbacks(self) -> list[int]:
        """The indices of the events that go back in time."""
        return [index for index, label in enumerate(self.order, 1) if label == "after"]

    def __getitem__(self, index: int) -> Event:  # type: ignore[override]
        return self.events[index]

    def __len__(self) -> int:
        return len(self.events)

    def __str__(self) -> str:
        return "".join(f"{event}<{label}>" for event, label in zip(self.events, [*self.order, "eoe"], strict=True))
