"""The ranges that `search` and `certify` cover, and the settings in them."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from mcverify.errors import InputError, brief, option
from mcverify.model.experiment import Experiment
from mcverify.model.parameters import field_for, leaf_types, plain
from mcverify.util import formatting

MAX_COORDINATES = 200
_DIGITS = 6  # of a point's distance from the nearer end of its range

Values = dict[str, Any]  # of parameters, by name
Over = Mapping[str, "Sequence[float] | Sequence[Sequence[float]] | np.ndarray | Simplex"]


@dataclass(frozen=True)
class Simplex:
    size: int


def simplex(k: int) -> Simplex:
    """The weights of a law on k points, as a range for `search`: k numbers that are at least 0 and sum to 1.

    Parameters
    ----------
    k
        The number of weights, at least 2.

    Returns
    -------
    Simplex
        A value for `over`, as in over={"weights": simplex(3)}.

    Examples
    --------
    >>> simplex(3).size
    3
    """
    if not isinstance(k, Integral) or not 2 <= k <= MAX_COORDINATES:
        raise InputError(f"simplex({brief(k)}): give the number of weights, from 2 to {MAX_COORDINATES}")
    return Simplex(int(k))


class Coordinate(NamedTuple):
    """A number that varies: a parameter, or one position of a vector."""

    name: str
    position: int | None
    low: float
    high: float
    is_whole: bool = False
    is_weight: bool = False

    @property
    def label(self) -> str:
        return self.name if self.position is None else f"{self.name}[{self.position}]"

    def at(self, share: float) -> float:
        """The value this far along the range, rounded so that it can be printed in full."""
        if self.is_whole:
            return min(int(self.low) + int(share * (self.high - self.low + 1)), int(self.high))
        if share <= 0 or share >= 1:
            return self.low if share <= 0 else self.high
        distance = float(f"{min(share, 1 - share) * (self.high - self.low):.{_DIGITS}g}")
        places = _DIGITS - 1 - math.floor(math.log10(distance)) if distance else 0
        value = round(self.low + distance if share < 0.5 else self.high - distance, places) + 0.0
        return min(max(value, self.low), self.high)


class Box:
    """The settings that `over` describes. A point of the unit cube, with an axis for each free coordinate, is one."""

    def __init__(self, over: Over, experiment: Experiment) -> None:
        if not isinstance(over, Mapping) or not over:
            raise InputError(f"{option('over')} gives a range for each parameter that varies, as in {_example()}")
        self.names = list(over)
        self.coordinates = [part for name, given in over.items() for part in _coordinates(name, given, experiment)]
        self.free = [coordinate for coordinate in self.coordinates if coordinate.low < coordinate.high]
        if not self.free:
            raise InputError("each range is one point: to check one setting, use run")
        if len(self.coordinates) > MAX_COORDINATES:
            raise InputError(f"the ranges have {len(self.coordinates):,} coordinates; the limit is {MAX_COORDINATES}")

    def values_from(self, numbers: Sequence[float]) -> Values:
        """The parameters, from a number for each free coordinate."""
        given, values = dict(zip(self.free, numbers, strict=True)), Values()
        for coordinate in self.coordinates:
            value = given.get(coordinate, int(coordinate.low) if coordinate.is_whole else coordinate.low)
            if coordinate.position is None:
                values[coordinate.name] = value
            else:
                values.setdefault(coordinate.name, []).append(value)
        return values

    def numbers_at(self, point: np.ndarray) -> tuple[float, ...]:
        numbers: list[float] = []
        for _, group in itertools.groupby(zip(self.free, point.tolist(), strict=True), lambda pair: pair[0].name):
            pairs = list(group)
            if pairs[0][0].is_weight:
                numbers += _weights([share for _, share in pairs])
            else:
                numbers += [coordinate.at(share) for coordinate, share in pairs]
        return tuple(numbers)

    def values_at(self, point: np.ndarray) -> Values:
        return self.values_from(self.numbers_at(point))

    def size(self) -> float:
        """The number of settings."""
        return math.prod(c.high - c.low + 1 if c.is_whole else math.inf for c in self.free)

    def every_point(self) -> np.ndarray:
        """For a box of whole numbers."""
        counts = [int(c.high - c.low) + 1 for c in self.free]
        return np.array(list(itertools.product(*((np.arange(count) + 0.5) / count for count in counts))))

    def __str__(self) -> str:
        return ", ".join(_in_words(list(group)) for _, group in itertools.groupby(self.coordinates, lambda c: c.name))


def _in_words(coordinates: list[Coordinate]) -> str:
    first = coordinates[0]
    if first.is_weight:
        return f"all {len(coordinates)} weights {first.name}"
    ranges = [f"[{formatting.setting(c.low)}, {formatting.setting(c.high)}]" for c in coordinates]
    product = f"{ranges[0]}^{len(ranges)}" if len(ranges) > 1 and len(set(ranges)) == 1 else " × ".join(ranges)
    return f"{'whole ' if first.is_whole else ''}{first.name} in {product}"


def _weights(shares: list[float]) -> list[float]:
    """Exponential variables over their sum are uniform on the simplex, and a face of the cube gives a weight of 0."""
    sizes = [-math.log1p(-min(share, 1 - 1e-9)) for share in shares]
    total = sum(sizes)
    weights = [float(f"{size / total if total else 1 / len(sizes):.{_DIGITS}g}") for size in sizes]
    weights = [round(weight, 14) for weight in weights]
    largest = weights.index(max(weights))
    weights[largest] = round(1 - math.fsum(weights[:largest] + weights[largest + 1 :]), 14)
    return weights


def _example() -> str:
    return "--over p=0..1" if option("over") != "over" else "over={'p': (0, 1)}"


def _annotation(name: str, experiment: Experiment) -> Any:
    """A name that the experiment does not know may be one that a study's formulas read. The plan decides that."""
    if name in experiment.parameters.model_fields:
        return experiment.parameters.model_fields[name].annotation
    argument = experiment.claim_parameters().get(name)
    return None if argument is None else field_for(argument)[0]


def _item_types(annotation: Any) -> set[Any]:
    """The types of the items, where the annotation is that of a vector."""
    arguments: Any = getattr(annotation, "__args__", ())
    if getattr(annotation, "__origin__", None) in (tuple, list):
        return leaf_types(arguments[0])
    return set().union(*map(_item_types, arguments))


def _coordinates(name: str, given: Any, experiment: Experiment) -> Iterator[Coordinate]:
    annotation = _annotation(name, experiment)
    kinds = {float, tuple} if annotation is None else leaf_types(annotation)
    items = [] if isinstance(given, Simplex) else plain(given.tolist() if isinstance(given, np.ndarray) else given)
    is_vector = isinstance(items, list) and not (items and all(isinstance(item, Real) for item in items))
    if not kinds & {int, float, tuple, list}:
        raise InputError(f"{name} is not a number, so it has no range: give its values in a grid")
    if is_vector and not kinds & {tuple, list}:
        raise InputError(f"{name} is one number, not a vector: give it one range, as in {_example()}")
    if isinstance(given, Simplex):
        yield from (Coordinate(name, position, 0.0, 1.0, is_weight=True) for position in range(given.size))
    elif is_vector and items:
        is_whole = _item_types(annotation) == {int}
        for position, item in enumerate(items):
            yield Coordinate(name, position, *_ends(name, item, is_whole), is_whole=is_whole)
    else:
        is_whole = (kinds & {int, float} or _item_types(annotation)) == {int}
        yield Coordinate(name, None, *_ends(name, given, is_whole), is_whole=is_whole)


def _ends(name: str, given: Any, is_whole: bool) -> tuple[float, float]:
    if isinstance(given, range) and given.step == 1 and given:
        given = (given[0], given[-1])
    ends = None if isinstance(given, range) else plain(given)
    is_pair = isinstance(ends, list) and len(ends) == 2 and all(isinstance(end, Real) for end in ends)
    if not (ends and is_pair and all(abs(end) <= 1e300 for end in ends) and ends[0] <= ends[1]):
        raise InputError(
            f"{brief(given)} is not a range for {name}: give two finite numbers, the lower first, as in {_example()}"
        )
    low, high = map(float, ends)
    if is_whole and not (low.is_integer() and high.is_integer()):
        raise InputError(
            f"{name} is a whole number, but its range is {low:g} to {high:g}: "
            f"give whole ends, or write `{name}: float` in the function"
        )
    if is_whole and high - low == 1:  # a default of 0 makes a parameter whole, which is rarely meant
        raise InputError(
            f"{name} is a whole number, so only {low:g} and {high:g} are in its range: "
            f"write `{name}: float` in the function, or put the two values in a grid"
        )
    return low, high
