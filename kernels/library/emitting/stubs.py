"""Stubs: objects of ours that compiled code calls in place of NumPy's and SciPy's, which we never alter."""

import functools
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from numba import types
from numba.core import errors, typing
from numba.extending import lower_builtin, models, register_model

from mcverify.kernels.library.emitting.arrays import refuse_narrow_floats
from mcverify.kernels.library.emitting.usage import Items, items_read
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    NumbaType,
    OnlyInPython,
    Operand,
    Value,
    as_operand,
    attribute,
    call,
    emit,
    result_type,
)

Version = Callable[..., Operand]
Function = TypeVar("Function", bound=Version)

STUBS: dict[str, "Stub"] = {}  # by the original's dotted name; ".sum" is the method of arrays
_RECEIVERS = (types.Array, types.Number, types.Boolean, types.NamedTuple)  # the last holds a frozen law
_CONVERSIONS = (".astype", "numpy.array", "numpy.asarray")


def _stub_named(name: str) -> "Stub":
    pkgutil.resolve_name("mcverify.kernels.library.catalogue")  # which fills the table, in a process that unpickles
    return STUBS[name]


class Stub:
    """Compiles to our version of a function, or to Numba's where ours does not apply. In Python it is the original."""

    def __init__(self, name: str, version: Version, gives_way: bool = False) -> None:
        self.name, self.version, self.gives_way = name, version, gives_way
        self.__name__ = name.rpartition(".")[2]
        STUBS[name] = self

    @functools.cached_property
    def original(self) -> Any:
        if self.name.startswith("."):
            return lambda receiver, *positional, **keywords: getattr(receiver, self.__name__)(*positional, **keywords)
        return pkgutil.resolve_name(self.name)

    def __call__(self, *positional: Any, **keywords: Any) -> Any:
        if not callable(self.original):  # np.r_ and np.c_
            return self.original[positional[0]]
        return self.original(*positional, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return _stub_named, (self.name,)

    def __repr__(self) -> str:
        return self.name

    @functools.cached_property
    def _numba_type_(self) -> "StubType":
        return StubType(self)

    def ours(self, positional: Sequence[Value], keywords: dict[str, Value], read: Items = None) -> Operand:
        if self.name.startswith(".") and not isinstance(positional[0].type, _RECEIVERS):
            raise NotCovered(f"it is called on {positional[0].type}")
        operands = list(map(as_operand, positional))
        named = {name: as_operand(value) for name, value in keywords.items()}
        try:
            inspect.signature(self.version).bind(*operands, **named)
        except TypeError as error:
            raise NotCovered(str(error)) from None
        return self.version(*operands, **named, **({} if read is None else {"read": read}))

    def numbas(self, positional: Sequence[Value], keywords: dict[str, Value]) -> Operand:
        if self.name not in _CONVERSIONS:
            refuse_narrow_floats(*positional, *keywords.values())
        if self.name.startswith("."):
            return call(attribute(positional[0], self.__name__), *positional[1:], **keywords)
        return call(self.original, *positional, **keywords)

    def routes(self) -> list[Callable[..., Operand]]:
        return [self.numbas, self.ours] if self.gives_way else [self.ours, self.numbas]


class Plan:
    """How one call is written: the route that took its types, and the keywords that its last arguments have."""

    def __init__(self, route: Callable[..., Operand], names: tuple[str, ...]) -> None:
        self.route, self.names = route, names

    def __call__(self, *values: Value) -> Operand:
        split = len(values) - len(self.names)
        return self.route(values[:split], dict(zip(self.names, values[split:], strict=True)))


@functools.cache
def _signature(stub: Stub, kinds: tuple[NumbaType, ...], names: tuple[str, ...], read: Items) -> Any:
    reasons = {}
    for route in stub.routes():
        plan = Plan(functools.partial(route, read=read) if route == stub.ours else route, names)
        try:
            returned = result_type(plan, kinds)
        except OnlyInPython as error:
            reasons[stub.ours] = str(error)
            break
        except (NotCovered, errors.TypingError, NotImplementedError) as error:
            reasons[route] = str(error)
            continue
        labels = [f"_{index}" for index in range(len(kinds) - len(names))] + list(names)
        parameters = [inspect.Parameter(label, inspect.Parameter.POSITIONAL_OR_KEYWORD) for label in labels]
        # Numba hands the Python signature on to the lowering, so the plan travels in it.
        return typing.signature(returned, *kinds).replace(pysig=inspect.Signature(parameters, return_annotation=plan))
    raise errors.TypingError(f"{stub.name.lstrip('.')} does not compile here: {reasons[stub.ours]}")


class StubType(types.Callable, types.Opaque):
    def __init__(self, stub: Stub) -> None:
        self.stub = stub
        super().__init__(f"library({stub.name})")

    def get_call_type(self, context: Any, positional: Sequence[NumbaType], keywords: Any) -> Any:
        keywords = dict(keywords)
        is_lazy = "read" in inspect.signature(self.stub.version).parameters
        read = items_read(context, self) if is_lazy else None
        return _signature(self.stub, (*positional, *keywords.values()), tuple(keywords), read)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> type:
        return Stub


register_model(StubType)(models.OpaqueModel)


@lower_builtin(Stub, types.VarArg(types.Any))
def _lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return emit(context, builder, signature.pysig.return_annotation, signature.args, arguments).llvm


def _registrar(names: tuple[str, ...], gives_way: bool) -> Callable[[Function], Function]:
    def register(version: Function) -> Function:
        for name in names:
            Stub(name, version, gives_way)
        return version

    return register


def replaces(*names: str) -> Callable[[Function], Function]:
    """Our version of functions that Numba has too, but slower, with fewer options, or with other values."""
    return _registrar(names, gives_way=False)


def supplies(*names: str) -> Callable[[Function], Function]:
    """Our version of functions that Numba lacks. If a later Numba takes a call, ours gives way."""
    return _registrar(names, gives_way=True)
