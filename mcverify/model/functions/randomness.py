"""Finds random numbers that do not come from `rng`. Shards and extensions of a run would repeat them."""

import ast
import contextlib
import pickle
import random
import types
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from mcverify.errors import InputError
from mcverify.model import reading
from mcverify.model.compiling.hoisting import effects
from mcverify.model.compiling.jitted import twin_of
from mcverify.model.compiling.obstacles import quoted
from mcverify.model.compiling.references import Function, Place, Reference, python_of, reached, references
from mcverify.model.libraries import is_installed

CURE = (
    "Take every random number from `rng`: write rng.normal(...) for np.random.normal(...), pass `rng` to your helpers, "
    "and give SciPy random_state=rng and scikit-learn random_state=rng.integers(2**32)."
)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
# Not `Generator`, which helpers name in `isinstance`: it is made from one of these.
_MAKERS = (np.random.default_rng, np.random.RandomState, random.Random, np.random.PCG64, np.random.PCG64DXSM)
_MAKERS += (np.random.MT19937, np.random.Philox, np.random.SFC64)  # type: ignore[assignment]
_RESEEDING = {"seed", "set_state", "setstate"}
_HARMLESS = {"get_state", "getstate"}


def _references(starts: Iterable[object], home: str) -> Iterator[Reference]:
    for item in reached(starts, home):
        yield from references(python_of(item))


def refuse_other_generators(starts: Iterable[object], home: str) -> None:
    """Those that the user's own code names, in any branch."""
    for reference in _references(starts, home):
        last = reference.values[-1]
        name = getattr(last, "__name__", "")
        is_legacy = getattr(last, "__module__", "") in ("numpy.random", "numpy.random.mtrand") and name in _RESEEDING
        if is_legacy or (isinstance(getattr(last, "__self__", None), _GENERATORS) and name not in _HARMLESS):
            action = "reseeds" if name in _RESEEDING else "draws from"
            raise InputError(
                f"{quoted(reference.place)}\n`{reference.text}` {action} a generator that all replicates share, so "
                f"they would be neither independent nor repeatable. {CURE}"
            )


def refuse_unseeded_generator(function: Function) -> None:
    """For a function that is run once, so that it cannot be compared with itself."""
    definition = reading.read(function.__code__).definition
    for call in effects.nodes_in(definition, ast.Call) if definition else ():
        is_shared = effects.name_of(call.func) == "rvs" and "random_state" not in [item.arg for item in call.keywords]
        if effects.is_unseeded(call) or is_shared:
            raise InputError(
                f"{quoted(Place(function.__code__.co_filename, call.lineno))}\nThis gives other numbers in each "
                "process. For a design that is drawn once, give a seed, as in np.random.default_rng(1)."
            )


class SeedWatch:
    """Finds a helper that makes the same generator in two replicates, and so gives them the same data."""

    def __init__(self, home: str) -> None:
        self.home = home
        self.replicate = 0
        self.is_needed = False
        self._first_made: dict[tuple[Place, bytes], int] = {}  # in which replicate
        self._repeated: Place | None = None

    def watched(self, item: Any) -> Any:
        """A twin of a function, whose helpers report the generators that they make. A cached one is left alone."""
        return twin_of(item, self.home, self._reporting) if isinstance(item, Function) else item

    def _reporting(self, reference: Reference) -> Callable[..., Any] | None:
        maker = reference.values[-1]
        if not any(maker is item for item in _MAKERS):
            return None
        self.is_needed = True

        def make(*arguments: Any, **keywords: Any) -> Any:
            made = maker(*arguments, **keywords)
            if not any(made is item for item in (*arguments, *keywords.values())):  # default_rng(rng) is rng
                state = pickle.dumps(made.state) if isinstance(made, np.random.BitGenerator) else state_of(made)
                if self._first_made.setdefault((reference.place, state), self.replicate) != self.replicate:
                    self._repeated = reference.place
            return made

        return make

    def refuse_a_repeat(self) -> None:
        if self._repeated:
            raise InputError(
                f"{quoted(self._repeated)}\nThis helper makes a generator with the same seed in every replicate, so "
                "they all get the same numbers from it. Pass it `rng`, and draw from that. If it makes a design that "
                "is meant to be fixed, call it from @experiment.prepare."
            )


def held_generators(starts: Iterable[object], home: str) -> list[tuple[Reference, Any]]:
    """The generators in the globals that the code reads, or in the user's own objects among those."""

    def within(item: object, depth: int) -> Iterator[Any]:
        if isinstance(item, _GENERATORS):
            yield from [] if isinstance(item, random.SystemRandom) or item is _numpys() else [item]
        elif depth and not isinstance(item, types.ModuleType | types.FunctionType):
            is_open = not is_installed(type(item).__module__) or hasattr(item, "random_state")
            members = getattr(item, "__dict__", {}) if is_open else item if isinstance(item, dict) else {}
            for member in list(members.values())[:100]:
                yield from within(member, depth - 1)

    return [
        (reference, generator)
        for reference in _references(starts, home)
        for value in reference.values
        for generator in within(value, 3)
    ]


def _numpys() -> Any:
    return np.random.normal.__self__  # type: ignore[attr-defined]


def state_of(generator: Any) -> bytes:
    if isinstance(generator, random.Random):
        return pickle.dumps(generator.getstate())
    is_legacy = isinstance(generator, np.random.RandomState)
    return pickle.dumps(generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state)


def global_states() -> tuple[bytes, bytes]:
    return state_of(_numpys()), pickle.dumps(random.getstate())


@contextlib.contextmanager
def globals_seeded(seed: int) -> Iterator[None]:
    """NumPy's and Python's global generators are put back afterwards."""
    before = np.random.get_state(legacy=False), random.getstate()
    np.random.seed(seed)
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(before[0])
        random.setstate(before[1])


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """For trials, whose warnings and global draws are not the run's."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"), globals_seeded(1):
        yield
