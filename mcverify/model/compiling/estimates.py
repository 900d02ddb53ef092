"""`mc.Estimate` in machine code, where a field that is None in one place may be a number in another."""

import operator

from numba import types

from mcverify.kernels.library.emitting.values import Operand, Value, Variable, as_operand, as_value, call, cast, when
from mcverify.kernels.library.language.numbers import leave_to_python_unless
from mcverify.kernels.library.language.operations import Operation
from mcverify.model.comparisons.estimates import IN_PLACE_OF_NONE, Estimate

_FIELD = types.Optional(types.float64)


def _is_estimate(value: Value) -> bool:
    return getattr(value.type, "instance_class", None) is Estimate


def _fields(estimate: Estimate) -> list[Operand]:
    """If one is not a number, Python will say so."""
    values = list(map(as_value, estimate))
    kinds = [value.type.type if isinstance(value.type, types.Optional) else value.type for value in values]
    if not all(isinstance(kind, types.Integer | types.Float | types.Boolean | types.NoneType) for kind in kinds):
        leave_to_python_unless(False)
        values = list(IN_PLACE_OF_NONE)
    return [cast(value, _FIELD) for value in values]


def _in_one_type(returned: Value) -> Operand:
    return Estimate(*_fields(Estimate(*as_operand(returned)))) if _is_estimate(returned) else returned


IN_ONE_TYPE = Operation("<estimate>", _in_one_type)


def as_stated(returned: Value) -> Operand:
    """The same numbers as `estimates.stated_by`."""
    if isinstance(returned.type, types.Optional):
        returned = cast(returned, returned.type.type)
    leave_to_python_unless(not isinstance(returned.type, types.NoneType))
    fields = _fields(Estimate(*as_operand(returned)) if _is_estimate(returned) else Estimate(returned))
    given, values = Estimate(*(call(operator.is_not, field, None) for field in fields)), []
    for field, is_given, absent in zip(fields, given, IN_PLACE_OF_NONE, strict=True):
        value = Variable(absent)
        with when(is_given):
            value.value = cast(field, types.float64)
        values.append(value.value)
    return *values, *(cast(flag, types.float64) for flag in (given.se, given.lower | given.upper, given.p_value))
