"""Numba's type for `rng`, which is the address of a buffered state, and the types of its methods."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import errors, typing
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, intrinsic, lower_builtin, lower_getattr_generic, models, register_model, unbox

from mcverify.kernels.library.emitting.values import (
    NotCovered,
    NumbaType,
    Operand,
    Value,
    as_operand,
    emit,
    result_type,
)
from mcverify.kernels.random.generator.emitter import Emitter, realised
from mcverify.kernels.random.generator.methods import METHODS


class RngType(types.Type):
    def __init__(self, name: str, emitter: type[Emitter]) -> None:
        self.emitter = emitter
        super().__init__(name)


RNG = RngType("rng", Emitter)


class _Call(types.Type):
    """The receiver of one call. It tells the lowering which method is meant, and which arguments are keywords."""

    def __init__(self, owner: RngType, method: str, keywords: tuple[str, ...]) -> None:
        self.owner, self.method, self.keywords = owner, method, keywords
        super().__init__(f"{owner}.{method}({', '.join(keywords)})")

    def write(self, address: Value, *values: Value) -> Operand:
        operands, split = list(map(as_operand, values)), len(values) - len(self.keywords)
        emitter = self.owner.emitter(Value(types.int64, address.llvm))
        named = dict(zip(self.keywords, operands[split:], strict=True))
        return realised(getattr(emitter, self.method)(*operands[:split], **named))


@functools.cache
def _signature(call: _Call, kinds: tuple[NumbaType, ...]) -> Any:
    try:
        returned = result_type(call.write, (call, *kinds))
    except (NotCovered, TypeError, ValueError) as error:
        raise errors.TypingError(f"rng.{call.method} does not compile here: {error}") from None
    labels = [f"_{index}" for index in range(len(kinds) - len(call.keywords))] + list(call.keywords)
    parameters = [inspect.Parameter(label, inspect.Parameter.POSITIONAL_OR_KEYWORD) for label in labels]
    return typing.signature(returned, *kinds, recvr=call).replace(pysig=inspect.Signature(parameters))


class _Method(types.Callable):
    def __init__(self, owner: RngType, method: str) -> None:
        self.owner, self.method = owner, method
        super().__init__(f"{owner}.{method}")

    def get_call_type(self, context: Any, positional: Sequence[NumbaType], keywords: Any) -> Any:
        keywords = dict(keywords)
        return _signature(_Call(self.owner, self.method, tuple(keywords)), (*positional, *keywords.values()))

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> type:
        return _Method


@register_model(RngType)
@register_model(_Method)
@register_model(_Call)
class _AddressModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: NumbaType) -> None:
        super().__init__(manager, kind, ir.IntType(64))


@infer_getattr
class _Attributes(AttributeTemplate):
    key = RngType

    def generic_resolve(self, kind: NumbaType, name: str) -> NumbaType:
        if name == "address":
            return types.int64
        return _Method(kind, name) if name in METHODS else None


@lower_getattr_generic(RngType)
def _attribute(context: Any, builder: Any, kind: NumbaType, address: Any, name: str) -> Any:
    return address


@lower_builtin(_Method, _Call, types.VarArg(types.Any))
def _lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return emit(context, builder, signature.args[0].write, signature.args, arguments).llvm


@unbox(RngType)
def _unbox(kind: NumbaType, rng: Any, context: Any) -> Any:
    number = context.pyapi.object_getattr_string(rng, "address")
    address = context.pyapi.long_as_longlong(number)
    context.pyapi.decref(number)
    return NativeValue(address)


@intrinsic
def rng_at(typing_context: Any, address: Any) -> Any:
    """The `rng` that draws from the buffered state at this address."""
    return RNG(types.int64), lambda context, builder, signature, arguments: arguments[0]
