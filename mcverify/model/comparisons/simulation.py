"""Draws a cell's data once, and gives them to each method that is wanted."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from mcverify.kernels.random.rng import GENERATOR_NAME, Rng
from mcverify.model.comparisons import estimates, forms
from mcverify.model.comparisons.arguments import Truth
from mcverify.model.comparisons.listener import FILTERS_LOCK, Listener
from mcverify.model.comparisons.logs import ERROR, Log
from mcverify.model.comparisons.programs import DataProgram, MethodProgram
from mcverify.model.comparisons.runners import MethodCase
from mcverify.model.experiment import Cell, Raised, Simulation, Terms
from mcverify.model.functions.arguments import Arguments
from mcverify.model.functions.runner import Case, Runner
from mcverify.model.layout import Method
from mcverify.model.parameters import stream_key

_SAMPLE_BYTES = 1 << 20  # few enough to stay in the cache while the methods read them


class Part(NamedTuple):
    """The function that draws the data, or a method."""

    runner: Runner
    arguments: Arguments


class _Wanted(NamedTuple):
    method: Method
    program: MethodProgram
    key: np.uint64
    rows: slice


class ComparisonSimulation(Simulation):
    """Each run has a subclass of its own, which `Comparison.ready` makes."""

    generator_name = GENERATOR_NAME
    row_order = estimates.ROWS
    terms: ClassVar[Terms]
    truth: ClassVar[Truth]
    data_part: ClassVar[Part]
    method_parts: ClassVar[tuple[Part, ...]]

    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        self._truth, self._wanted, width = self.truth.of(cell.parameters), [], len(estimates.ROWS)
        with FILTERS_LOCK:
            self._source = self.source(cell.parameters)
            for place, (method, part) in enumerate(zip(self.methods, self.method_parts, strict=True)):
                rows = slice(place * width, (place + 1) * width)
                if any(cell.wanted[rows]):
                    program = part.runner.program(MethodCase(part.arguments.of(cell.parameters), {}, self._source))
                    assert isinstance(program, MethodProgram)
                    self._wanted.append(_Wanted(method, program, stream_key(int(cell.key), method.name), rows))
        self.grain = max([self._source.grain, *(wanted.program.grain for wanted in self._wanted)])
        self._step = self.grain  # the replicates in a sample; no number depends on it

    @classmethod
    def source(cls, parameters: Any) -> DataProgram:
        program = cls.data_part.runner.program(Case(cls.data_part.arguments.of(parameters), {}))
        assert isinstance(program, DataProgram)
        return program

    @classmethod
    def check(cls, parameters: Any) -> None:
        cls.truth.of(parameters)

    def fill(self, first: int, count: int, out: np.ndarray) -> Raised | None:
        return self.fill_and_log(first, count, out, {})

    def fill_and_log(self, first: int, count: int, out: np.ndarray, logs: dict[Method, Log]) -> Raised | None:
        of_data, own = Log(), [Log(replicates=count) for _ in self._wanted]
        is_lost, at = np.empty((len(own), count), bool), first
        while at < first + count:
            drawn = self._next_sample(at, first + count)
            counted = range(at, min(drawn.stop, first + count))
            sample = self._source.draw(
                self.cell.key, drawn, Listener(of_data, self._source.function, counted, is_of_data=True)
            )
            places = slice(counted.start - first, counted.stop - first)
            for wanted, log, lost in zip(self._wanted, own, is_lost, strict=True):
                listener = Listener(log, wanted.program.function, counted)
                lost[places] = wanted.program.apply(sample, wanted.key, out[wanted.rows, places], listener)
            at = counted.stop
            if size := sample.size():
                self._step = max(int(_SAMPLE_BYTES / size), 1)
        errors = []
        for wanted, log, lost in zip(self._wanted, own, is_lost, strict=True):
            estimates.complete(out[wanted.rows, :count], lost, self._truth, self.terms, first, log)
            log.absorb_messages(of_data)
            logs.setdefault(wanted.method, Log()).absorb(log)
            errors += [
                (
                    message.replicates.first,
                    f"{message}, in {'the data' if message.origin.is_of_data else wanted.method.name}",
                )
                for message in log.messages()
                if message.origin.kind == ERROR and message.origin != estimates.INVALID
            ]
        return min(errors, default=None)

    def _next_sample(self, start: int, stop: int) -> range:
        """The replicates to draw, from this one on. Batches are whole, and at fixed places."""
        stop = min(stop, start + self._step)
        return range(start - start % self.grain, stop + -stop % self.grain)

    def data(self, replicate: int) -> dict[str, np.ndarray]:
        sample = self._source.draw(self.cell.key, self._next_sample(replicate, replicate + 1), self._source.silent())
        has_data = sample.has_data(range(replicate, replicate + 1))[0]
        return (
            forms.named_arrays(sample.one(replicate)) if has_data else self._source.trace(Rng(self.cell.key, replicate))
        )
