"""What went wrong in a method's replicates, and how long they took."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mcverify.model.layout import Method

ERROR, WARNING = "error", "warning"
MOST_TEXTS = 10  # from one line. Beyond that they quote the data, and are counted together
_NUMBERS = ("replicates", "seconds", "first_calls", "first_seconds", "failed", "warned")


class Origin(NamedTuple):
    """Where a message comes from."""

    kind: str  # ERROR or WARNING
    category: str = ""  # the class of the exception or warning
    place: str = ""  # the user's file and line
    is_of_data: bool = False  # whether it arose while the data were drawn


class Count(NamedTuple):
    """The replicates that had a message."""

    size: int
    first: int
    text: str  # in the first

    def merge(self, other: "Count") -> "Count":
        return Count(self.size + other.size, *min(self[1:], other[1:]))


class Message(NamedTuple):
    origin: Origin
    replicates: Count
    varies: bool  # whether other replicates have other words

    def headline(self, method: str | None) -> str:
        return f"{method or 'Drawing the data'} {'failed' if self.origin.kind == ERROR else 'warned'}"

    def __str__(self) -> str:
        category, place = self.origin.category, self.origin.place
        words = ": ".join(filter(None, (category, self.replicates.text)))
        return words + (", and the like" if self.varies else "") + (f" ({place})" if place else "")


@dataclass
class Log:
    """Of one method in one cell. Its counts do not depend on how the replicates were divided."""

    replicates: int = 0
    seconds: float = 0.0
    first_calls: int = 0  # the replicates that were a process's first in Python, and may have imported libraries
    first_seconds: float = 0.0
    failed: int = 0  # the replicates with an error, in the method or in the data
    warned: int = 0  # the replicates in which the method itself gave a warning
    totals: dict[Origin, Count] = field(default_factory=dict)
    texts: dict[Origin, dict[str, Count]] = field(default_factory=dict)  # an origin with too many has no entry

    def seconds_per_replicate(self) -> float | None:
        if self.replicates > self.first_calls:
            return (self.seconds - self.first_seconds) / (self.replicates - self.first_calls)
        return self.seconds / self.replicates if self.replicates else None

    def note(self, origin: Origin, texts: Collection[str], first: int, size: int = 1) -> None:
        """Count `size` replicates, of which `first` is the earliest. Each had all these distinct messages."""
        counts = {text: Count(size, first, text) for text in texts}
        self._add(origin, min(counts.values()), counts)

    def absorb(self, other: "Log") -> None:
        for name in _NUMBERS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.absorb_messages(other)

    def absorb_messages(self, other: "Log") -> None:
        for origin, total in other.totals.items():
            self._add(origin, total, other.texts.get(origin))

    def _add(self, origin: Origin, total: Count, counts: dict[str, Count] | None) -> None:
        if origin in self.totals:
            self.totals[origin] = self.totals[origin].merge(total)
        else:
            self.totals[origin], self.texts[origin] = total, {}
        known = self.texts.pop(origin, None)
        if known is None or counts is None:
            return
        for text, count in counts.items():
            known[text] = known[text].merge(count) if text in known else count
        if len(known) <= MOST_TEXTS:
            self.texts[origin] = known

    def messages(self) -> list[Message]:
        """Errors before warnings, and the most frequent first."""
        return sorted(self._messages(), key=lambda m: (m.origin.kind, -m.replicates.size, m.replicates.first, str(m)))

    def _messages(self) -> Iterator[Message]:
        for origin, total in self.totals.items():
            if origin in self.texts:
                yield from (Message(origin, count, varies=False) for count in self.texts[origin].values())
            else:
                yield Message(origin, total, varies=True)

    def to_json(self) -> dict[str, Any]:
        origins = [
            (origin, total, list(self.texts[origin].values()) if origin in self.texts else None)
            for origin, total in self.totals.items()
        ]
        return {name: getattr(self, name) for name in _NUMBERS} | {"origins": origins}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Log":
        log = cls(**{name: fields[name] for name in _NUMBERS})
        for origin, total, counts in fields["origins"]:
            by_text = None if counts is None else {text: Count(size, first, text) for size, first, text in counts}
            log._add(Origin(*origin), Count(*total), by_text)
        return log


def messages_in(logs: dict[Method, Log]) -> list[tuple[str | None, Message]]:
    """Each message with its method's name. One that arose in the data has none, and is given once."""
    logs = dict(sorted(logs.items()))
    fullest = max(logs.values(), key=lambda log: log.replicates, default=Log())
    found: list[tuple[str | None, Message]] = [(None, m) for m in fullest.messages() if m.origin.is_of_data]
    return found + [(method.name, m) for method, log in logs.items() for m in log.messages() if not m.origin.is_of_data]
