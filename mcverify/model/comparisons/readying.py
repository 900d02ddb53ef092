"""Before a comparison runs: compiles and checks each of its functions, and settles the mode of each."""

from collections.abc import Sequence

from mcverify.model.comparisons.runners import MethodCase
from mcverify.model.comparisons.simulation import ComparisonSimulation
from mcverify.model.functions.runner import Case, Memory, some_of
from mcverify.model.layout import Method
from mcverify.model.parameters import Parameters


def _mark(method: Method) -> str:
    return f"method {method.digest[:12]}"


class Readier:
    """Remembers, from one run of a comparison to the next, what has been checked and which notices have been given."""

    def __init__(self) -> None:
        self._memory = Memory()

    def ready(
        self, simulation: type[ComparisonSimulation], digest: str, cells: Sequence[Parameters], mode: str | None
    ) -> None:
        """A mode is the data's and then each method's, as in "compiled; method 0a1b2c3d4e5f: python"."""
        of_data, *others = (mode or "").split("; ")
        stored = dict(entry.split(": ") for entry in others)
        chosen = some_of(cells)
        for parameters in chosen:
            simulation.check(parameters)
        runner, arguments = simulation.data_part
        self._memory.ready(runner, [Case(arguments.of(cell), {}) for cell in chosen], of_data or None, (digest, chosen))
        modes, sources = [runner.mode], [simulation.source(cell) for cell in chosen]
        for method, (runner, arguments) in zip(simulation.methods, simulation.method_parts, strict=True):
            cases = [MethodCase(arguments.of(cell), {}, source) for cell, source in zip(chosen, sources, strict=True)]
            if runner.compile is None and any(source.outline.obstacle for source in sources):
                runner.stay_plain()  # one notice, about the data, is enough
            self._memory.ready(runner, cases, stored.get(_mark(method)), (digest, method, chosen))
            modes.append(f"{_mark(method)}: {runner.mode}")
        simulation.mode = "; ".join(modes)
        simulation.holds_gil = not all(
            part.runner.is_compiled for part in (simulation.data_part, *simulation.method_parts)
        )
