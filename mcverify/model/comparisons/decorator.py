"""`@mc.comparison`: a function that draws data, and the methods that are compared on them."""

import inspect
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, overload

from mcverify.errors import InputError, brief, unknown
from mcverify.kernels import revisions
from mcverify.kernels.random.batched import BatchRng, RowByRow
from mcverify.model.comparisons.arguments import Truth, parameters_of_methods, truth_formula
from mcverify.model.comparisons.methods import MethodCode, function_behind
from mcverify.model.comparisons.outcomes import OUTCOMES, UNTALLIED
from mcverify.model.comparisons.readying import Readier
from mcverify.model.comparisons.runners import BatchDataRunner, DataRunner
from mcverify.model.comparisons.simulation import ComparisonSimulation, Part
from mcverify.model.experiment import Experiment, Simulation, Terms
from mcverify.model.functions import randomness, signatures
from mcverify.model.functions.arguments import Arguments, Preparation
from mcverify.model.functions.batch import FEW
from mcverify.model.functions.runner import inspect_code
from mcverify.model.identity import Identity, identify
from mcverify.model.layout import Method
from mcverify.model.parameters import Parameters

Function = TypeVar("Function", bound=Callable[..., Any])

_USUAL_REPLICATES = 2000  # which give a coverage of 0.95 a Monte Carlo error below 0.005


class _Options(NamedTuple):
    truth: str
    compile: bool | None
    batch: bool


class Comparison(Experiment):
    """An experiment whose replicates each draw one set of data, and give it to every method."""

    untallied = UNTALLIED
    terms: Terms

    def __init__(self, function: Any, options: _Options, terms: Terms, replicates: int | None) -> None:
        self.function, self.terms, self._options = function_behind(function, "mc.comparison"), terms, options
        self.preparation: Any = None
        self._methods: dict[str, MethodCode] = {}
        self._readier = Readier()
        super().__init__(self.function.__name__, *self._interface(), OUTCOMES, replicates or _USUAL_REPLICATES)

    def __call__(self, rng: Any, *arguments: Any, **keywords: Any) -> Any:
        """The function that draws the data, in plain Python: try it with numpy.random.default_rng()."""
        if self._options.batch and not isinstance(rng, BatchRng):
            return self.function(RowByRow(lambda index, call: rng, FEW), *arguments, **keywords)
        return self.function(rng, *arguments, **keywords)

    @overload
    def method(
        self, function: Function, /, *, name: str = ..., compile: bool | None = ..., batch: bool = ...
    ) -> Function: ...
    @overload
    def method(
        self, /, *, name: str = ..., compile: bool | None = ..., batch: bool = ...
    ) -> Callable[[Function], Function]: ...
    def method(
        self, function: Any = None, /, *, name: str = "", compile: bool | None = None, batch: bool = False
    ) -> Any:
        """Register a method, in place of any other of its name.

        Parameters
        ----------
        function
            It takes the data, and returns an `mc.Estimate`. By name it may also take `rng`, which is a stream of its
            own, parameters, and values that `prepare` returns. Any other argument becomes a parameter.
        name
            By default, the function's.
        compile, batch
            As for `mc.experiment`. With `compile=False` on the comparison, methods are plain Python by default too.

        Returns
        -------
        The function. It gains the decorator `prepare`, for work that this method alone needs once in each cell.

        Examples
        --------
        >>> import mcverify as mc
        >>> sample = mc.comparison(truth=0)(lambda rng, n=10: rng.normal(size=n))
        >>> @sample.method
        ... def mean(data, n):
        ...     return mc.Estimate(data.mean(), se=data.std(ddof=1) / n**0.5, df=n - 1)
        """
        if function is None:
            return lambda function: self.method(function, name=name, compile=compile, batch=batch)
        _require_one_mode(compile, batch)
        if compile is None and self._options.compile is False:
            compile = False
        code = MethodCode(function, name, compile, batch, on_change=self._renew)
        for earlier in self._methods.values():
            code.refuse_late_binding(earlier)
        self._methods[code.name] = code
        self._renew()
        return function

    def prepare(self, function: Function) -> Function:
        """Register a plain Python function that runs once for each cell.

        Parameters
        ----------
        function
            Its arguments are parameters, which it may add to the comparison's. It returns a dict, whose values go to
            the arguments of those names in the function that draws and in the methods. `truth` may name them too.

        Returns
        -------
        The function, unchanged.

        Examples
        --------
        >>> skewed = comparison(truth="centre")(lambda rng, sigma=1.0: rng.lognormal(0, sigma, size=20))
        >>> @skewed.prepare
        ... def exact(sigma):
        ...     return {"centre": math.exp(sigma**2 / 2)}
        """
        self.preparation = function
        self._renew()
        return function

    def _renew(self) -> None:
        self.parameters, self.simulation = self._interface()

    def _of_data(self) -> tuple[dict[str, inspect.Parameter], set[str]]:
        """The parameters of the data, and those of them that leave the draws alone."""
        return signatures.parameters_of(self.function, self.preparation)

    def _of_methods(self) -> dict[str, inspect.Parameter]:
        taken = {*self._of_data()[0], *signatures.named_arguments(self.function, 1)}
        return parameters_of_methods((code.inputs(taken, self.preparation) for code in self._methods.values()), taken)

    def _interface(self) -> tuple[type[Parameters], type[ComparisonSimulation]]:
        name, (of_data, unread), of_methods = self.function.__name__, self._of_data(), self._of_methods()
        read = truth_formula(self._options.truth).names.union(*(code.reads() for code in self._methods.values()))
        members = {
            "__doc__": self.function.__doc__,
            "__module__": self.function.__module__,
            "read_only_for": dict.fromkeys((unread & of_data.keys()) - read, ()),
        }
        parameters = signatures.parameters_model(name, of_data | of_methods, unread | of_methods.keys())
        return parameters, type(name, (ComparisonSimulation,), members)

    def identity(self) -> Identity:
        """Of the data and of how they are measured. Each method has a digest of its own."""
        parameters = signatures.parameters_model(self.name, *self._of_data())
        terms = self._options.truth, self.terms["level"], self.terms["null"], self._options.batch
        parts = (*revisions.FUNCTIONS, "batches") if self._options.batch else revisions.FUNCTIONS
        code = [self.function, self.preparation, parameters, terms]
        return identify(code, self.function.__module__ or "__main__", parts)

    def methods(self) -> tuple[Method, ...]:
        if not self._methods:
            raise InputError(f"{self.name} has no methods to compare: mark each one with @{self.name}.method")
        if (reference := self.terms["reference"]) is not None and reference not in self._methods:
            raise unknown("reference", reference, self._methods)
        own = self._of_methods()
        return tuple(code.identified(own) for code in self._methods.values())

    def method_descriptions(self) -> dict[str, str]:
        return {name: " ".join((code.function.__doc__ or "").split()) for name, code in self._methods.items()}

    def ready(self, cells: Sequence[Parameters], mode: str | None) -> type[Simulation]:
        methods, codes, optional = self.methods(), list(self._methods.values()), self._of_methods()
        preparations = [self.preparation, *(code.preparation for code in codes)]
        inspect_code([self.function, *(code.function for code in codes), *preparations], self.function.__module__)
        for preparation in filter(None, preparations):
            randomness.refuse_unseeded_generator(preparation)
        shared = [Preparation(self.preparation)] if self.preparation else []
        data_part = Part(
            BatchDataRunner(self.function) if self._options.batch else DataRunner(self.function, self._options.compile),
            Arguments(self.name, signatures.named_arguments(self.function, 1), shared),
        )
        method_parts = tuple(
            Part(code.runner(), Arguments(code.name, code.arguments, [*shared, *code.preparations()], optional))
            for code in codes
        )
        members = {
            "__module__": self.simulation.__module__,
            "read_only_for": self.simulation.read_only_for,
            "terms": self.terms,
            "truth": Truth(self._options.truth, list(self._of_data()[0]), shared),
            "methods": methods,
            "data_part": data_part,
            "method_parts": method_parts,
        }
        simulation: type[ComparisonSimulation] = type(self.name, (ComparisonSimulation,), members)
        self._readier.ready(simulation, self.identity().digest, cells, mode)
        return simulation

    def __repr__(self) -> str:
        return f"<comparison {self.name}: methods {', '.join(self._methods)}; claims {', '.join(self.claims)}>"


def _require_one_mode(compile: bool | None, batch: bool) -> None:
    if compile and batch:
        raise InputError("a function with batch=True runs as plain NumPy: leave out compile=True")


def comparison(
    function: None = None,
    /,
    *,
    truth: float | str | None = None,
    level: float = 0.95,
    null: float = 0.0,
    reference: str | None = None,
    compile: bool | None = None,
    batch: bool = False,
    replicates: int | None = None,
) -> Callable[[Callable[..., Any]], Comparison]:
    """Make a comparison of methods from a function that draws one replicate's data.

    The function takes a random generator and then named parameters. It may return anything, but only arrays and
    numbers, and tuples of those, can be compiled. Every method gets its own copy of the same data.

    Parameters
    ----------
    truth
        What the methods estimate: a number, a parameter's name, or a formula of parameters and of prepared values.
    level
        Of the intervals that are made from standard errors. Tests have the size 1 − level.
    null
        A method that gives no p-value rejects when its interval excludes this.
    reference
        The method that the others are compared with, unless `measures` is given another.
    compile, batch
        As for `mc.experiment`. Each method has its own.
    replicates
        The number of replicates of each cell, for studies that give none; by default, 2,000.

    Returns
    -------
    A decorator. The comparison that it makes is an experiment, whose decorators `method`, `prepare` and `claim` add to
    it. A method's outcomes are `estimate`, `error`, `se`, `covers`, `rejects` and `width`.

    Examples
    --------
    >>> import mcverify as mc
    >>> @mc.comparison(truth="mu", compile=False)
    ... def sample(rng, mu: float = 1.0):
    ...     return rng.normal(mu, size=25)
    >>> @sample.method
    ... def mean(data):
    ...     return mc.Estimate(data.mean(), se=0.2)
    >>> mc.run(sample).measures(measures="width")["estimate"].to_numpy().round(3)
    array([0.784])
    """
    if function is not None or truth is None:
        raise InputError('a comparison must say what its methods estimate, as in @mc.comparison(truth="effect")')
    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise InputError(f"level = {brief(level)} must be a number between 0 and 1, as 0.95 is")
    if not (isinstance(null, numbers.Real) and math.isfinite(null)):
        raise InputError(f"null = {brief(null)} must be a finite number")
    _require_one_mode(compile, batch)
    options = _Options(truth_formula(truth).text, compile, batch)
    terms = Terms(level=float(level), null=float(null), reference=reference)
    return lambda function: Comparison(function, options, terms, replicates)
