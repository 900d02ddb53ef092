"""The elementary functions that have vector loops."""

from collections.abc import Callable

import numpy as np
from numba import types

from mcverify.kernels.library.emitting.arrays import as_array, as_reals, contiguous, elementwise, empty
from mcverify.kernels.library.emitting.items import loop_types
from mcverify.kernels.library.emitting.stubs import replaces
from mcverify.kernels.library.emitting.symbols import Native
from mcverify.kernels.library.emitting.values import Operand
from mcverify.kernels.library.native import elementary


def _version(formula: elementary.Formula, loop: Native) -> Callable[[Operand], Operand]:
    def version(x: Operand, /) -> Operand:
        values = as_array(x)
        if hasattr(np, formula.name):
            loop_types(getattr(np, formula.name), [values.dtype])  # refuses those that give narrow floats
        if formula is elementary.LOG and isinstance(values.dtype, types.Integer):
            return elementwise(formula.otherwise, values)  # for a counter in a loop, the C library's is quicker
        values = as_reals(values)
        if not values.ndim:
            return formula.of_number(values)
        out = empty(values.shape)
        loop(contiguous(values).data, out.size, out.data)
        return out

    return version


exp = replaces("numpy.exp")(_version(elementary.EXP, elementary.exp))
log = replaces("numpy.log")(_version(elementary.LOG, elementary.log))
log1p = replaces("numpy.log1p")(_version(elementary.LOG1P, elementary.log1p))
expit = replaces("scipy.special.expit")(_version(elementary.EXPIT, elementary.expit))
ndtr = replaces("scipy.special.ndtr")(_version(elementary.NDTR, elementary.ndtr))
ndtri = replaces("scipy.special.ndtri")(_version(elementary.NDTRI, elementary.ndtri))
