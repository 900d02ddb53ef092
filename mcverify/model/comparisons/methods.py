"""A method as its author wrote it: its name, its arguments, and the digest by which stored results are its own."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from mcverify.errors import InputError, brief
from mcverify.kernels.revisions import REVISIONS
from mcverify.model.comparisons.runners import BatchMethodRunner, MethodRunner
from mcverify.model.compiling.references import Function, references
from mcverify.model.functions import signatures
from mcverify.model.functions.arguments import Preparation
from mcverify.model.identity import digest_of
from mcverify.model.layout import Method
from mcverify.model.parameters import digest, plain


def function_behind(item: object, decorator: str) -> Function:
    function = getattr(item, "py_func", item)
    if not inspect.isfunction(function):
        raise InputError(f"{decorator} takes a function that is defined with `def`, not {type(item).__name__}")
    return function


class _Prepare:
    """The decorator that a method's function gains. The function's digest covers `function`, through this attribute."""

    def __init__(self, function: Any = None) -> None:
        self.function = function
        self.listeners: list[Callable[[], None]] = []

    def __call__(self, function: Function) -> Function:
        self.function = function
        for listener in self.listeners:
            listener()
        return function

    def __reduce__(self) -> tuple[Any, ...]:
        return _Prepare, (self.function,)


class MethodCode:
    def __init__(
        self, item: object, name: str, compile: bool | None, batch: bool, on_change: Callable[[], None]
    ) -> None:
        self.function, self.compile, self.batch = function_behind(item, "`method`"), compile, batch
        self.name = name or self.function.__name__
        if not isinstance(self.name, str) or not self.name.isprintable() or self.name == "<lambda>":
            raise InputError(f"a method cannot be called {brief(self.name)}: give it a line of text as `name`")
        arguments = inspect.signature(self.function).parameters
        data = next((name for name in arguments if name != "rng"), None)
        if data is None or any(a.kind not in (a.POSITIONAL_OR_KEYWORD, a.KEYWORD_ONLY) for a in arguments.values()):
            raise InputError(
                f"the method {self.name} must take the data and then named arguments, as in f(data, rng, n)"
            )
        self.varying = [data, "rng"] if "rng" in arguments else [data]
        named = signatures.named_arguments(self.function)
        self.arguments = {name: argument for name, argument in named.items() if name not in self.varying}
        if not isinstance(vars(self.function).get("prepare"), _Prepare):
            vars(self.function)["prepare"] = _Prepare()
        self._prepare: _Prepare = vars(self.function)["prepare"]
        self._prepare.listeners.append(on_change)
        vars(item)["prepare"] = self._prepare
        self._read_at_first = self._outer_variables()

    def _outer_variables(self) -> dict[str, object]:
        return {item.text.partition(".")[0]: item.values[0] for item in references(self.function)}

    def refuse_late_binding(self, earlier: "MethodCode") -> None:
        """Functions that one `def` makes in a loop all read the last value of the loop's variable."""
        if earlier.function.__code__ is not self.function.__code__ or earlier.name == self.name:
            return
        for name, value in earlier._outer_variables().items():
            if earlier._read_at_first.get(name, value) is not value:
                raise InputError(
                    f"the methods {earlier.name} and {self.name} would both use the last value of `{name}`, since "
                    f"Python looks it up only when they run. Add `{name}={name}` to their arguments"
                )

    @property
    def preparation(self) -> Any:
        return self._prepare.function

    def preparations(self) -> list[Preparation]:
        return [Preparation(self.preparation, self.function)] if self.preparation else []

    def runner(self) -> MethodRunner:
        if self.batch:
            return BatchMethodRunner(self.function, self.name, self.varying)
        return MethodRunner(self.function, self.name, self.varying, self.compile)

    def reads(self) -> set[str]:
        return {*self.arguments, *(signatures.named_arguments(self.preparation) if self.preparation else ())}

    def inputs(self, taken: set[str], shared: Function | None) -> dict[str, inspect.Parameter]:
        """Its arguments that no preparation fills, and those of its own preparation. `taken` are the data's."""
        found = {name: argument for name, argument in self.arguments.items() if name not in taken}
        if shared is not None:
            prepared = signatures.spelled_in(shared)
            found = {name: argument for name, argument in found.items() if name not in prepared}
        if self.preparation is None:
            return found
        prepared = signatures.prepared_names(self.preparation, found)
        own = {name: argument for name, argument in found.items() if name not in prepared}
        return signatures.merged(own, signatures.named_arguments(self.preparation), self.name)

    def identified(self, of_methods: Mapping[str, inspect.Parameter]) -> Method:
        """A default that it takes from another method is part of it."""
        own = self.arguments | (signatures.named_arguments(self.preparation) if self.preparation else {})
        borrowed = [name for name, argument in own.items() if argument.default is argument.empty and name in of_methods]
        defaults = [repr(plain(of_methods[name].default)) for name in borrowed]
        return Method(
            self.name, digest(digest_of(self.function), self.batch and REVISIONS["batches"], defaults).hex()[:32]
        )
