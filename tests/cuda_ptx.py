"""Compiles each CUDA kernel to PTX, which needs no driver, and prints a line for each."""

import sys
from types import SimpleNamespace

import numba
import numpy as np
from numba import cuda
from numba.cuda.typing.typeof import typeof

import mcverify as mc
from mcverify.experiments.erm.finite_class import erm_finite
from mcverify.experiments.lasso.error_bounds import lasso
from mcverify.experiments.selection.winner_intervals import selection
from mcverify.kernels.cuda import erm_finite as erm_kernels
from mcverify.kernels.cuda import events, moments, sketch
from mcverify.kernels.cuda import lasso as lasso_kernels
from mcverify.kernels.cuda import selection as selection_kernels
from mcverify.kernels.random.resampling import sampler_for
from mcverify.kernels.regression.lasso.coordinate_descent import Workspace

KEY = np.uint64(1)


def floats(dimensions):
    return np.zeros((2,) * dimensions)


def integers(dimensions, dtype=np.int64):
    return np.zeros((2,) * dimensions, dtype)


def launches():
    def set_up(experiment):
        return experiment.simulation(mc.Cell(experiment.parameters(), KEY, 1, (True,) * 14))

    for name, wanted, alphas in (("selection", 1, None), ("selection_all", 2**14 - 1, (0.05, 0.04))):
        yield name, selection_kernels.kernel_for(wanted, alphas), (KEY, 0, 1, set_up(selection).model, floats(2))
    model = set_up(erm_finite).model
    yield "erm_finite", erm_kernels.kernel_for(2**11 - 1), (KEY, 0, 1, model, floats(2), floats(2), 0)
    yield "erm_picked", erm_kernels.picked_totals, (KEY, 0, 1, 1, integers(2, np.uint8), floats(2))
    yield "erm_counts", erm_kernels.count_members, (KEY, 0, 1, sampler_for(100, 2), floats(2))
    yield "erm_counted", erm_kernels.counted_totals, (1, floats(2), floats(2), floats(2))
    layout = (0, 0, 0, 0)
    for suffix, is_plain in (("", True), ("_derived", False)):
        pages = integers(3), integers(1, np.int8)
        yield f"sketch{suffix}", sketch.kernel_for(is_plain), (floats(2), 1, layout, integers(1), *pages)
        yield f"moments{suffix}", moments.kernel_for(is_plain), (floats(2), 1, 0, layout, integers(1), floats(2))
    yield "event", events.add_events, (floats(2), 1, 0, integers(2), floats(2), integers(3))
    yield "clear", sketch.clear_pages, (integers(3), integers(1, np.int8))
    yield "noise", lasso_kernels.draw_noise, (KEY, 0, 1, 0, 0.0, floats(2))
    yield "multiply", lasso_kernels.multiply, (floats(2), floats(2), 1, floats(2))
    yield "signal", lasso_kernels.add_signal, (1, 1.0, floats(1), floats(2), floats(1))
    simulation, spaces = set_up(lasso), Workspace(floats(2), integers(2), integers(3), *[floats(3)] * 3)
    arrays = floats(2), floats(1), spaces, integers(1, np.int8), floats(2), 0
    yield "solve", lasso_kernels.solve, (integers(1, np.int32), simulation.model, simulation.gram, *arrays)


if __name__ == "__main__":
    # numba-cuda asks the GPU for its generation whenever it compiles a helper.
    numba.cuda.dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=(9, 0))
    for name, kernel, arguments in launches():
        if name in sys.argv[1:] or len(sys.argv) == 1:
            ptx = cuda.compile_ptx(kernel.py_func, tuple(map(typeof, arguments)), cc=(9, 0))[0]
            print(name, ptx.count(".entry"), ptx.count("\n"))
