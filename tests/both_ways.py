"""Runs a function both as machine code and as Python, on the same draws."""

import inspect

import numpy as np

from mcverify.kernels.random import buffered
from mcverify.kernels.random.rng import Rng
from mcverify.model.compiling.frames import Returns
from mcverify.model.functions.runner import Case, Runner

KEY = np.uint64(2024)


def program_of(function, **arguments):
    """For a function that returns one array."""
    defaults = {name: item.default for name, item in list(inspect.signature(function).parameters.items())[1:]}
    arguments = defaults | arguments
    length = next(
        len(values) for replicate in range(100) if (values := in_python(function, replicate, arguments)) is not None
    )
    runner = Runner(function, Returns(("value",), (True,)), compile=True)
    return runner.program(Case(arguments, {"value": length}))


def in_python(function, replicate, arguments):
    try:
        with np.errstate(all="ignore"):
            return np.asarray(function(Rng(KEY, replicate), **arguments), float)
    except Exception:
        return None


def share_compiled(function, replicates=60, **arguments):
    """The share of replicates that machine code finishes. Each of those must be one where Python gives the same."""
    program, finished = program_of(function, **arguments), 0
    for replicate in range(replicates):
        out = np.empty((len(program.rows), 1))
        if program.fill_compiled(buffered.new_state(KEY, replicate), replicate, 1, out):
            expected = in_python(function, replicate, program.arguments)
            assert expected is not None, f"Python raises in replicate {replicate}"
            np.testing.assert_allclose(out[:, 0], expected, rtol=1e-12, atol=1e-13, err_msg=f"replicate {replicate}")
            finished += 1
    return finished / replicates
