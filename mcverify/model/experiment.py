"""The block interface: what an experiment tells the engine."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypedDict, TypeVar

import numpy as np

from mcverify.errors import InputError
from mcverify.model.claims import Claim
from mcverify.model.comparisons.logs import Log
from mcverify.model.identity import Identity, digest_of, identify
from mcverify.model.layout import Method
from mcverify.model.parameters import Parameters, arguments_of, digest
from mcverify.model.reading import remember_module
from mcverify.model.unions import Union

if TYPE_CHECKING:
    from mcverify.kernels.rare.tape import Tape

Function = TypeVar("Function", bound=Callable[..., Any])
Range = tuple[float, float]
InPython = Callable[[np.random.Generator], Mapping[str, Any]]  # from a generator to one replicate's outcomes
Raised = tuple[int, str]  # a replicate, and the message of its exception


@dataclass(frozen=True)
class Outcome:
    """What is known beforehand about one number, or one array of numbers, that a replicate yields.

    Parameters
    ----------
    description
        What it is, in words.
    range
        The least and the greatest value that it can take. A finite end gives guaranteed verdicts on its mean.
    costly
        Compute it only when it is asked for.
    given
        An outcome that is 0 in the replicates where this one is not defined.
    featured
        Draw its histogram in the report, beside that of any outcome named PREFIX_name.
    axis
        For an array, what its positions stand for.
    label
        Its name in figures and LaTeX, which may hold mathematics between dollar signs.

    Examples
    --------
    >>> from typing import Annotated
    >>> class Fit(NamedTuple):
    ...     loss: Annotated[float, mc.Outcome("the test loss", range=(0, 1))]
    """

    description: str = ""
    range: Range = (-math.inf, math.inf)
    costly: bool = False
    given: str | None = None
    featured: bool = False
    axis: str = ""
    label: str = ""


class Cell(NamedTuple):
    """One setting of the parameters, as a simulation sees it."""

    parameters: Any
    key: np.uint64  # of this cell's random streams
    seed: int  # the study's, for what cells share: see `stream_key`
    wanted: tuple[bool, ...]  # for each row of the block, whether it is needed


class Terms(TypedDict):
    """How the methods of a comparison are measured."""

    level: float  # of the intervals; a test has the size 1 − level
    null: float  # the value that is tested
    reference: str | None  # the method that the others are compared with


class Simulation:
    """Set up once for a cell, then asked for blocks of replicates, from several threads at once."""

    grain = 1  # the fewest replicates that are worth a call to `fill`
    generator_name = "Philox4x32-10"  # for the report
    holds_gil = False  # if so, blocks go to processes and not to threads
    mode = "block"  # how the code runs. It is stored, and a run resumes in it
    can_be_steered = False  # whether it has `steered`, which gives all its probability claims a rare mode
    row_order: tuple[str, ...] = ()  # the outcomes in the order that `fill` writes them; by default, as declared
    methods: ClassVar[tuple[Method, ...]] = ()  # that it compares, as they were when the code was readied
    # Parameters that change no draw, each with the only outcomes that read it. Cells that differ in nothing else
    # share one simulation, unless they need one of those outcomes.
    read_only_for: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self.wanted = sum(1 << row for row, is_wanted in enumerate(cell.wanted) if is_wanted)  # a bit a row

    def fill(self, first: int, count: int, out: np.ndarray) -> Raised | None:
        """Write replicates first, first + 1, ... into out[row, :count], a row for each wanted outcome.

        An outcome that is an array has consecutive rows, one for each position.
        A value must depend on the cell and the replicate's index alone. NaN marks a failure.
        Returns the first replicate that raised an exception, if any did.
        """
        raise NotImplementedError

    def fill_and_log(self, first: int, count: int, out: np.ndarray, logs: dict[Method, Log]) -> Raised | None:
        """As `fill`. A simulation that compares methods also adds each one's messages and time to `logs`."""
        return self.fill(first, count, out)

    def data(self, replicate: int) -> dict[str, np.ndarray]:
        """The arrays behind one replicate."""
        return {}

    def steered(self, tape: "Tape", out: np.ndarray) -> Callable[[], Raised | None]:
        """Optional: a function like `fill`, with no arguments. Each column's draws come from a lane of the tape."""
        raise NotImplementedError

    def steered_data(self, tape: "Tape") -> dict[str, np.ndarray]:
        """The arrays behind the tape's first lane."""
        return {}

    @staticmethod
    def union_claims(parameters: Any) -> dict[str, str]:
        """The claims that rare mode can estimate from `union` in this cell, each with its outcome."""
        return {}

    def union(self, outcome: str) -> Union:
        raise NotImplementedError

    def on_gpu(self) -> Callable[[int, int, Any], None]:
        """Optional: a function like `fill`, whose `out` is on the device."""
        raise NotImplementedError

    @classmethod
    def has_gpu_kernel(cls) -> bool:
        return cls.on_gpu is not Simulation.on_gpu

    @staticmethod
    def memory(parameters: Any) -> float:
        """The bytes that a cell needs while one thread runs it."""
        return 0.0

    @staticmethod
    def ranges(parameters: Any) -> dict[str, Range]:
        """The outcomes whose range in this cell is not the one that they declare."""
        return {}

    @classmethod
    def lengths(cls, parameters: Any) -> dict[str, int]:
        """The length in this cell of each outcome that is an array."""
        return {}

    @classmethod
    def check(cls, parameters: Any) -> None:
        """Raise InputError, before anything is written, if this cell cannot be simulated."""


class Rule(NamedTuple):
    """A function whose arguments are looked up by name."""

    function: Callable[..., Any]
    arguments: tuple[str, ...]
    costly: bool = False
    yields: tuple[str, ...] = ()


class Experiment:
    """A model: its parameters, a simulation of it, its outcomes, and claims about them.

    `experiment` makes one from a function. Call this class yourself only for a simulation that fills whole blocks.

    Parameters
    ----------
    name
        It is part of the key of the random streams.
    parameters
        A subclass of `Parameters`.
    simulation
        A subclass of `Simulation`.
    outcomes
        An `Outcome` for each name, in the order of the rows that the simulation fills.
    replicates
        The number for each cell, in studies that give none.
    """

    terms: Terms | None = None  # if it compares methods
    untallied: tuple[str, ...] = ()  # outcomes that are kept with the rows, but have none in the table of outcomes

    def __init__(
        self,
        name: str,
        parameters: type[Parameters],
        simulation: type[Simulation],
        outcomes: Mapping[str, Outcome],
        replicates: int = 100_000,
    ) -> None:
        remember_module(simulation.__module__)
        self.name = name
        self.parameters = parameters
        self.simulation = simulation
        self.outcomes = dict(outcomes)
        self.replicates = replicates
        self.description = inspect.cleandoc(simulation.__doc__ or "")
        self.claims: dict[str, Rule] = {}
        self.constants: dict[str, Rule] = {}
        self.files_read: set[str] = set()  # remembered, since code that keeps a cache opens its file only once

    def claim(self, function: Callable[..., Claim]) -> Callable[..., Claim]:
        """Register a claim under the function's name. Its docstring is the statement in words.

        Parameters
        ----------
        function
            It returns a claim, such as `probability(...)`. Its arguments are filled by name, from the constants and
            then the parameters; `parameters` gets all the parameters, and `seed` the study's seed. Any other argument
            becomes a parameter that only claims read.

        Returns
        -------
        function
            The same, unchanged.

        Examples
        --------
        >>> @mc.experiment
        ... def draw(rng) -> float:
        ...     return rng.random()
        >>> @draw.claim
        ... def uniform(alpha: float = 0.05):
        ...     return mc.probability("value", at_most=1 - alpha, failure=alpha, exact=True)
        """
        self.claims[function.__name__] = Rule(function, tuple(inspect.signature(function).parameters))
        return function

    def constant(self, *names: str, costly: bool = False) -> Callable[[Function], Function]:
        """Register a function that derives numbers from the parameters. Its arguments are filled as a claim's are.

        Parameters
        ----------
        *names
            Of the numbers, in the order in which the function returns them. Each gets a column of cells.parquet, and
            claims may take it as an argument. One that is named like a parameter fills that parameter's column.
        costly
            Compute them only if a claim needs them, and read them back when a run resumes.

        Returns
        -------
        function
            The decorator.

        Examples
        --------
        >>> @mc.experiment
        ... def average(rng, n: int = 10) -> float:
        ...     return rng.random(n).mean()
        >>> @average.constant("radius")
        ... def radius(n: int):
        ...     return n**-0.5
        """

        def register(function: Function) -> Function:
            rule = Rule(function, tuple(inspect.signature(function).parameters), costly, names)
            self.constants |= dict.fromkeys(names, rule)
            return function

        return register

    def claim_parameters(self) -> dict[str, inspect.Parameter]:
        """The parameters that only claims read."""
        taken = {"parameters", "seed", *self.parameters.model_fields, *self.constants}
        found: dict[str, inspect.Parameter] = {}
        for rule in self.claims.values():
            for name, argument in arguments_of(rule.function).items():
                if name in taken or (argument.default is argument.empty and name in found):
                    continue
                if name in found and found[name].default not in (argument.empty, argument.default):
                    raise InputError(f"the claims of {self.name} give {name!r} two defaults: use one, or two names")
                found[name] = argument
        return found

    def identity(self) -> Identity:
        """Of the code and data that make the numbers. Claims and constants are not part of it."""
        return identify([self.simulation, self.parameters, list(self.outcomes)], self.simulation.__module__)

    def constants_digest(self) -> str:
        """Of the code behind the costly constants. While it stays the same, their stored values are read back."""
        if not any(rule.costly for rule in self.constants.values()):
            return ""
        functions = dict.fromkeys(rule.function for rule in self.constants.values())
        return digest(*map(digest_of, functions)).hex()[:16]

    def methods(self) -> tuple[Method, ...]:
        """Those that the experiment compares, if it compares any. Each has its own set of the outcomes."""
        return ()

    def reset(self, identity: Identity) -> None:
        """A run of the code that has this identity begins: forget what was computed for an earlier one."""

    def in_python(self, parameters: Parameters) -> InPython | None:
        """One replicate as a plain function of its generator, on which declarations are tested, if there is one."""
        return None

    def ready(self, cells: Sequence[Parameters], mode: str | None) -> type[Simulation]:
        """Check and compile the code as it now is, before anything is written. Returns the class that runs it.

        `cells` has each cell's parameters. `mode` is that of the stored run which is being resumed or replayed, if any.
        """
        return self.simulation

    def __repr__(self) -> str:
        return f"<experiment {self.name}: outcomes {', '.join(self.outcomes)}; claims {', '.join(self.claims)}>"
