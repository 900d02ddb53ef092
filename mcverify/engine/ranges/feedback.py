"""Tests declarations: records what `rng` returned in a replicate, and feeds that back at another setting.

With the same data, the calls' arguments may change only as declared, and an outcome by at most its slope.
"""

import functools
import inspect
import math
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mcverify.errors import InputError, describe_exception
from mcverify.evidence.ranges.bounds import Law
from mcverify.kernels.random.generator.methods import METHODS
from mcverify.kernels.random.rng import Rng
from mcverify.model.experiment import InPython
from mcverify.study.certifiable import Declared
from mcverify.study.plan import describe
from mcverify.study.ranges import Box, Values

_MOST_REPLICATES, _SECONDS = 400, 1.0
_STRETCHES = (1.0, 2.0, 4.0)  # of the recorded noise, so that the claim's rare failures are among the cases
_ROUNDING = 1e-6
_MEANS = {"normal": ("loc", "scale"), "lognormal": ("mean", "sigma"), "multivariate_normal": ("mean", "cov")}
_IN_PLACE = {"shuffle": "x"}  # the argument that such a method changes; others may have `out`
_signature = functools.cache(lambda name: inspect.signature(METHODS[name]))


class Call(NamedTuple):
    method: str
    arguments: dict[str, Any]
    value: Any
    line: str

    def __str__(self) -> str:
        return f"rng.{self.method} ({self.line})"


class _Diverged(BaseException):
    """The replicate has made a call that was not recorded. No `except Exception` in the function may hide that."""


def _copied(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray | list) else value


class _Tape(np.random.Generator):
    """Draws afresh, or returns what an earlier tape drew. What goes round its methods has the same bits on both."""

    def __init__(self, replicate: int, recorded: list[Call] | None = None) -> None:
        super().__init__(np.random.PCG64DXSM(replicate))
        self.calls: list[Call] = []
        self._recorded, self._source = recorded, Rng(np.uint64(0), replicate)
        self._stretch = _STRETCHES[replicate % len(_STRETCHES)]

    def _call(self, method: str, *given: Any, **keywords: Any) -> Any:
        bound = _signature(method).bind(None, *given, **keywords)
        bound.apply_defaults()
        arguments = dict(list(bound.arguments.items())[1:])
        target = arguments.get(_IN_PLACE.get(method, "out"))
        before = {name: _copied(value) for name, value in arguments.items() if name != "out"}
        caller = sys._getframe(1)
        while caller.f_back and caller.f_globals.get("__name__", "").startswith(("mcverify.", "scipy.")):
            caller = caller.f_back
        call = Call(method, before, None, f"{Path(caller.f_code.co_filename).name}, line {caller.f_lineno}")
        if self._recorded is None:
            value = self._draw(method, arguments)
            value = value if target is None else target
        elif len(self.calls) < len(self._recorded) and self._recorded[len(self.calls)].method == method:
            value = _copied(self._recorded[len(self.calls)].value)
        else:
            raise _Diverged(call)
        self.calls.append(call._replace(value=_copied(value)))
        if target is None:
            return value
        target[:] = value
        return None if method in _IN_PLACE else target

    def _draw(self, method: str, arguments: dict[str, Any]) -> Any:
        source, stretch = self._source, self._stretch
        if method == "binomial" and stretch > 1:
            trials, rate = np.asarray(arguments["n"]), np.asarray(arguments["p"], float)
            count = max(float(np.mean(trials) * np.size(source.binomial(**arguments))), 1.0)
            angle = np.arcsin(np.sqrt(rate)) + source.normal() * (stretch - 1) / (2 * math.sqrt(count))
            arguments = arguments | {"p": np.where((rate > 0) & (rate < 1), np.sin(angle) ** 2, rate)[()]}
        value = getattr(source, method)(**arguments)
        if method in ("normal", "standard_normal", "multivariate_normal") and arguments.get("out") is None:
            mean = arguments.get("loc", arguments.get("mean", 0.0))
            return value + (stretch - 1) * (value - mean)
        return value


def _taped(method: str) -> Callable[..., Any]:
    return functools.partialmethod(_Tape._call, method)  # type: ignore[return-value]


for _method in METHODS:
    setattr(_Tape, _method, _taped(_method))


class _Replicate(NamedTuple):
    point: np.ndarray
    calls: list[Call]
    outcomes: Mapping[str, Any] | Exception


def _is_same(old: Any, new: Any) -> bool:
    if np.shape(old) != np.shape(new):
        return False
    try:
        return bool(np.allclose(old, new, rtol=1e-12, atol=0, equal_nan=True))
    except TypeError:
        return bool(np.all(old == new))


class DeclarationTest:
    """`function_at` gives the experiment's function with the box's parameters at these values."""

    def __init__(self, function_at: Callable[[Values], InPython], box: Box, declared: Declared) -> None:
        self._function_at, self._box, self._declared = function_at, box, declared
        self._low, self._high = np.array([(c.low, c.high) for c in box.free]).T
        self._governing: set[str] = set()  # the parameters that were seen to change a call
        normals = [column for law in declared.laws if law.is_normal for column in law.columns]
        # Rates move one at a time, as in the bound. Means move together too, since two may shift the same draw.
        self._moves = [[column] for column in range(len(box.free))] + ([normals] if len(normals) > 1 else [])

    def run(self) -> None:
        """Raise InputError if the function contradicts a declaration."""
        rng, deadline, error = np.random.default_rng(0), time.monotonic() + _SECONDS, None
        has_succeeded = False
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            for index in range(max(_MOST_REPLICATES, len(self._moves))):
                if index >= max(len(self._moves), len(_STRETCHES)) and time.monotonic() > deadline:
                    break
                first = self._replicate(self._somewhere(rng), index, None)
                error = first.outcomes if isinstance(first.outcomes, Exception) else error
                has_succeeded |= not isinstance(first.outcomes, Exception)
                for columns in (
                    self._moves[index // len(_STRETCHES) % len(self._moves)],
                    self._moves[-1 - index % len(self._moves)],
                ):
                    point = first.point.copy()
                    point[columns] += rng.choice([1.0, 1.0, 0.03]) * (self._somewhere(rng) - point)[columns]
                    if not np.array_equal(point, first.point):
                        self._compare(first, point, index)
        if not has_succeeded and error is not None:
            raise InputError(
                f"the declarations cannot be tested, as every replicate fails: {describe_exception(error, '')}"
            )
        for law in self._declared.laws:
            if law.name not in self._governing and not law.slope:
                raise InputError(f"{law.name} is declared to govern draws, but changed none. {_advice(law)}")

    def _somewhere(self, rng: np.random.Generator) -> np.ndarray:
        """Often all but on a face."""
        shares = np.clip(rng.uniform(-0.15, 1.15, len(self._low)), 1e-4, 1 - 1e-4)
        return np.asarray(self._low + (self._high - self._low) * shares)

    def _replicate(self, point: np.ndarray, index: int, recorded: list[Call] | None) -> _Replicate:
        function, tape = self._function_at(self._box.values_from(point.tolist())), _Tape(index, recorded)
        try:
            return _Replicate(point, tape.calls, function(tape))
        except Exception as error:
            return _Replicate(point, tape.calls, error)

    def _compare(self, old: _Replicate, point: np.ndarray, index: int) -> None:
        shift = point - old.point
        laws = [law for law in self._declared.laws if shift[law.columns].any()]
        ends = (describe({law.name: self._shown(at)[law.name] for law in laws}) for at in (old.point, point))
        move = "When {} becomes {}".format(*ends)
        try:
            new = self._replicate(point, index, old.calls)
        except _Diverged as diverged:
            raise _other_draws(laws, move, f"the function goes on to call {diverged.args[0]}") from None
        if len(new.calls) < len(old.calls) and not isinstance(new.outcomes, Exception):
            raise _other_draws(laws, move, f"the function does not call {old.calls[len(new.calls)]}")
        used = 0.0
        for before, after in zip(old.calls, new.calls, strict=False):
            changed = [name for name, value in before.arguments.items() if not _is_same(value, after.arguments[name])]
            if changed:
                used += _draws_used(before, after, changed, laws, old.point, shift, move)
                self._governing.update([laws[0].name] if len(laws) == 1 else [])
        _require_few_enough(used, laws, shift, move)
        self._require_slopes(old, new, laws, move)

    def _shown(self, point: np.ndarray) -> Values:
        return self._box.values_from([float(f"{number:.6g}") for number in point])

    def _require_slopes(self, old: _Replicate, new: _Replicate, laws: list[Law], move: str) -> None:
        shift, names = np.abs(new.point - old.point), " and ".join(law.name for law in laws)
        for outcome in self._declared.outcomes:
            before, after = (
                np.asarray(math.nan if isinstance(one.outcomes, Exception) else one.outcomes[outcome], float)
                for one in (old, new)
            )
            reach = sum(self._declared.slopes[law.name][outcome] * shift[law.columns].max() for law in laws)
            agrees = np.isclose(after, before, rtol=1e-9, atol=reach * (1 + _ROUNDING), equal_nan=True)
            if agrees.all():
                continue
            at = np.argmin(agrees)
            change = " to ".join(f"{np.broadcast_to(one, agrees.shape).flat[at]:.6g}" for one in (before, after))
            advice = [_advice(law) for law in laws if law.name not in self._governing]
            raise InputError(
                f"the declared slope of {outcome} in {names} is too small. {move}, on the same draws, {outcome} goes "
                f"from {change}, and the slope allows a change of {reach:.6g}. "
                + (f"{advice[0]} " if advice else "")
                + "An outcome that reads the parameter needs slope=. A flag that reads it can have none: return the "
                "distance that it compares, and claim a bound on that."
            )


def _advice(law: Law) -> str:
    name = law.name
    if law.is_normal:
        return (
            f"The data must come from rng with that mean: write rng.normal({name}, sd, n), not {name} + rng.normal()."
        )
    return f"The data must come from rng with that rate: write rng.binomial(1, {name}, n), not rng.random(n) < {name}."


def _other_draws(laws: list[Law], move: str, change: str) -> InputError:
    names = " and ".join(law.name for law in laws)
    allowed = "the mean of rng.normal or rng.multivariate_normal" if laws[0].is_normal else "the p of rng.binomial"
    return InputError(
        f"the draws do not depend on {names} as declared. {move}, on the same data, {change}. "
        f"It may set only {allowed}."
    )


def _draws_used(
    old: Call, new: Call, changed: list[str], laws: list[Law], point: np.ndarray, shift: np.ndarray, move: str
) -> float:
    """The squared distance between the two normal laws, or the number of Bernoulli trials whose rate has moved."""
    is_normal, shape = laws[0].is_normal, np.shape(old.value)
    free = _MEANS.get(old.method, (None,))[0] if is_normal else "p" if old.method == "binomial" else None
    strange = [
        name for name in changed if name != free or np.shape(old.arguments[name]) != np.shape(new.arguments[name])
    ]
    if strange:
        raise _other_draws(laws, move, f"the argument {strange[0]} of {old} changes")
    before = np.asarray(old.arguments[changed[0]], float)
    change = np.asarray(new.arguments[changed[0]], float) - before
    if not is_normal:
        # A draw at the rate a + b·p can be made from one at the rate p, if a and a + b are probabilities.
        gain = change / shift.sum()
        at_zero = before - gain * point[shift != 0]
        if np.max(np.abs([at_zero - 0.5, at_zero + gain - 0.5])) > 0.5 + _ROUNDING:
            raise _other_draws(laws, move, f"the p of {old} changes more than a draw at the rate {laws[0].name} can")
        return float(np.broadcast_to(np.where(change != 0, old.arguments["n"], 0), shape).sum())
    spread = np.asarray(old.arguments[_MEANS[old.method][1]], float)
    if old.method != "multivariate_normal":
        return float(np.broadcast_to(np.where(change != 0, (change / spread) ** 2, 0.0), shape).sum())
    solved = (np.linalg.pinv(spread, hermitian=True) @ change[..., None])[..., 0]
    is_reachable = np.allclose((spread @ solved[..., None])[..., 0], change, atol=_ROUNDING * np.abs(change).max())
    return float(np.broadcast_to((solved * change).sum(axis=-1), shape[:-1]).sum()) if is_reachable else math.inf


def _require_few_enough(used: float, laws: list[Law], shift: np.ndarray, move: str) -> None:
    if laws[0].is_normal:
        allowed = sum(
            float(law.squared_distance((shift[law.columns] ** 2).sum(), shift[law.columns].sum())) for law in laws
        )
    else:
        allowed = laws[0].draws
    if not used <= allowed * (1 + _ROUNDING):
        names = " and ".join(law.name for law in laws)
        cure = "raise draws, or lower sd" if laws[0].is_normal else "raise draws"
        raise InputError(
            f"the declared draws of {names} are too few. {move}, the law of one replicate's data changes as much as "
            f"that of {used / allowed:.4g} times the declared number would: {cure}."
        )
