"""On a first run, other cores compile the kernels that this process will need later.

Numba compiles on one thread. So helper processes rehearse a few replicates, which leaves the kernels in the disk cache.
Nothing waits for a helper, except where both want the same kernel, and nothing depends on one.
"""

import contextlib
import functools
import multiprocessing
import sys
import threading
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

import cloudpickle
import numpy as np

from mcverify.engine.backends import child
from mcverify.engine.jobs import JobMaker
from mcverify.engine.worker import Job, Worker
from mcverify.evidence.probes import Series
from mcverify.kernels.compiler import cache
from mcverify.kernels.reduce import counting
from mcverify.model.experiment import Cell, Simulation
from mcverify.model.layout import Layout
from mcverify.study.plan import Plan
from mcverify.util import spans

Rehearsal = tuple[type[Simulation], Job]
_REPLICATES = 2
_MOST_BYTES = 1 << 27  # a larger cell is not set up twice


class _Zeros(Simulation):
    def fill(self, first: int, count: int, out: np.ndarray) -> None:
        out[:, :count] = 0.0


def _tallying() -> Rehearsal:
    job = Job(
        name="tallies",
        cell=Cell(None, np.uint64(0), 0, (True,)),
        layout=Layout(["value"], {}),
        start=0,
        stop=_REPLICATES,
        probes=(Series("value"),),
        keep=(),
        outcomes=("value",),
        methods=(None,),
    )
    return _Zeros, job


def _is_a_built_in_class(simulation: type[Simulation]) -> bool:
    """A helper can import it. A function's simulation is made as the run starts, and compiles quickly."""
    module = simulation.__module__
    return (
        module.startswith("mcverify.experiments.")
        and getattr(sys.modules[module], simulation.__name__, None) is simulation
    )


def rehearsals_for(plans: Sequence[Plan]) -> list[Rehearsal]:
    """The tallies, and then the built-in studies from the last back, while this process starts from the first."""
    rehearsals = []
    for plan in plans[:0:-1]:
        simulation = plan.experiment.simulation
        is_first = simulation is plans[0].experiment.simulation
        if _is_a_built_in_class(simulation) and not is_first and plan.settings and plan.memory < _MOST_BYTES:
            maker, setting = JobMaker(plan.experiment, simulation, plan.study.seed), next(iter(plan.settings.values()))
            outcomes = tuple(name for name, outcome in plan.experiment.outcomes.items() if not outcome.costly)
            rehearsals.append(
                (simulation, maker.job(plan.name, setting, outcomes, (None,), spans.span(0, _REPLICATES)))
            )
    return rehearsals if cache.has_entries(counting.tally_block) else [_tallying(), *rehearsals]


def rehearse(rehearsals: list[Rehearsal]) -> None:
    for simulation, job in rehearsals:
        with contextlib.suppress(Exception):  # the run itself will meet the error, and report it
            Worker(simulation, slots=1).run([job], budget=0.0)


class _Helpers:
    def __init__(self, plans: Sequence[Plan], most: int) -> None:
        self.plans, self.most = plans, most
        self._processes: list[tuple[BaseProcess, Connection]] = []
        self._is_too_late = False
        self._lock = threading.Lock()

    def start(self) -> None:
        with self._lock:
            if self._is_too_late:
                return
            self._is_too_late = True
            # This is called in the middle of a compilation, which must not fail for want of help.
            with contextlib.suppress(Exception):
                rehearsals = rehearsals_for(self.plans)
                count = min(self.most, len(rehearsals))
                for helper in range(count):
                    self._processes.append(_started(rehearsals[helper::count]))

    def stop(self) -> None:
        with self._lock:
            self._is_too_late = True
        for process, lifeline in self._processes:
            process.terminate()
            lifeline.close()
            process.join(1)


def _started(rehearsals: list[Rehearsal]) -> tuple[BaseProcess, Connection]:
    from mcverify.engine.backends import workforce  # a warm start needs none

    their_lifeline, lifeline = multiprocessing.Pipe(duplex=False)
    with their_lifeline, workforce.ctrl_c_held_back():
        task = cloudpickle.dumps(functools.partial(rehearse, rehearsals))
        return workforce.started(child.do_once, their_lifeline, task), lifeline


@contextlib.contextmanager
def compiling_ahead(plans: Sequence[Plan], cores: int) -> Iterator[None]:
    """The helpers start only if a kernel turns out not to be cached."""
    helpers = _Helpers(plans, most=0 if multiprocessing.current_process().daemon else cores - 1)
    try:
        with cache.on_miss(helpers.start):
            yield
    finally:
        helpers.stop()
