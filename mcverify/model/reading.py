"""What a function's code says, apart from comments, docstrings, annotations and layout, and the names that it uses.

A function is read from its source, which is the same on every version of Python, but only from a text that compiles
to the very code that will run. With no such text, as after an edit to an imported file, its bytecode is read.
"""

import __future__

import ast
import contextlib
import dis
import functools
import hashlib
import itertools
import linecache
import os
import sys
import tokenize
import types
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

Chain = tuple[str, ...]  # a name and its attributes: helpers.laws.draw
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_UNREAD_FIELDS = {"ctx", "kind", "type_comment", "type_params", "returns", "annotation", "simple"}
_texts: defaultdict[str, list[str]] = defaultdict(list)  # the versions of each file that were seen, the last first


def builtins_of(function: Any) -> dict[str, Any]:
    """A model file has its own, through which it imports its helpers."""
    names: dict[str, Any] = function.__builtins__
    return names


class Import(NamedTuple):
    module: str
    level: int = 0  # the dots of a relative import
    members: tuple[str, ...] = ()  # after `from module import`

    def load(self, function: types.FunctionType) -> types.ModuleType:
        """What the statement gets inside the function: without members, the outermost package."""
        importer = builtins_of(function)["__import__"]
        module: types.ModuleType = importer(self.module, function.__globals__, None, self.members, self.level)
        return module


@dataclass
class Reading:
    digest: str
    global_names: set[str]
    chains: set[Chain] = field(default_factory=set)
    written: set[Chain] = field(default_factory=set)  # assigned to, as a whole or in part
    imports: dict[str, list[tuple[Import, Chain]]] = field(default_factory=dict)  # the way to each name that they bind
    module: ast.Module | None = None
    definition: Definition | None = None  # if its source was found

    @property
    def looks_up_globals(self) -> bool:
        """Whether it may take any variable of its module, by a name that it computes."""
        return ("globals",) in self.chains or {("sys", "modules"), ("__name__",)} <= self.chains


def remember(file: str, text: str | None = None) -> None:
    """Keep a file's text, so that its functions can still be read after it is edited."""
    if text is None and os.path.isfile(file):
        with contextlib.suppress(OSError, SyntaxError, UnicodeError), tokenize.open(file) as stream:
            text = stream.read()
    if text is None and file == "<string>" and sys.argv[:1] == ["-c"]:
        text = sys.orig_argv[-len(sys.argv)]
    text = text or "".join(linecache.getlines(file))  # a notebook's cell
    if text:
        _texts[file] = [text, *(older for older in _texts[file] if older != text)]


def remember_module(name: str) -> None:
    file = getattr(sys.modules.get(name), "__file__", None)
    if file and not name.startswith("mcverify."):
        remember(file)


def read(code: types.CodeType) -> Reading:
    return _read(code, id(code))  # equal code objects may come from different texts


def _candidates(file: str) -> Iterator[tuple[str, bool]]:
    """The texts that are known first: the file may have been edited since."""
    yield from itertools.product(_texts[file], (False, True))
    remember(file)
    yield from itertools.product(_texts[file][:1], (False, True))


@functools.lru_cache(maxsize=4096)
def _read(code: types.CodeType, address: int) -> Reading:
    bytecode, flags = _bytecode_digest(code), code.co_flags & __future__.annotations.compiler_flag
    global_names = {step.argval for step in _steps(code) if step.opname.endswith(("_GLOBAL", "LOAD_NAME"))}
    for text, is_piecewise in _candidates(code.co_filename):
        module, definitions = _definitions(text, flags, is_piecewise)
        twins = [pair for pair in definitions.get(code.co_name, ()) if _bytecode_digest(pair[0]) == bytecode]
        if twins:
            _, node = min(twins, key=lambda pair: abs(pair[0].co_firstlineno - code.co_firstlineno))
            body = node.body if isinstance(node.body, list) else [node.body]
            return replace(_read_nodes(body, _signature(code), global_names, module), definition=node)
    return _read_bytecode(code, bytecode, global_names)


def first_value(reading: Reading, name: str) -> Reading:
    """The statements at the top of the function's module that give a variable its value."""
    statements = [
        statement
        for statement in (reading.module.body if reading.module else ())
        if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign)
        and (name,) in _read_nodes([statement], (), set(), None).written
    ]
    names = {node.id for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Name)}
    return _read_nodes(statements, (), names - {name}, None)


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for item in code.co_consts:
        if isinstance(item, types.CodeType):
            yield from _nested(item)


def _steps(code: types.CodeType) -> list[dis.Instruction]:
    return [step for nested in _nested(code) for step in dis.get_instructions(nested) if step.opname != "EXTENDED_ARG"]


def _hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _signature(code: types.CodeType) -> tuple[object, ...]:
    starred = code.co_flags & 0b1100
    count = code.co_argcount + code.co_kwonlyargcount + starred.bit_count()
    return code.co_varnames[:count], code.co_posonlyargcount, code.co_kwonlyargcount, starred


def _bytecode_digest(code: types.CodeType) -> str:
    def operand(value: object) -> object:
        if isinstance(value, types.CodeType):
            return _bytecode_digest(value)
        return sorted(map(repr, value)) if isinstance(value, frozenset) else value

    steps = [(step.opname, operand(step.argval)) for step in dis.get_instructions(code)]
    return _hash((_signature(code), steps, code.co_exceptiontable))


@functools.lru_cache(maxsize=128)
def _definitions(
    text: str, flags: int, is_piecewise: bool
) -> tuple[ast.Module | None, dict[str, list[tuple[types.CodeType, Definition]]]]:
    """A text's functions by name. A notebook compiles each statement alone, which gives other bytecode."""
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text)
            pieces = [ast.Module([statement], []) for statement in module.body] if is_piecewise else [module]
            compiled = [compile(piece, "", "exec", flags, dont_inherit=True) for piece in pieces]
    except (SyntaxError, ValueError):
        return None, {}
    nodes: dict[tuple[str, int], list[ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef]] = defaultdict(list)
    for node in ast.walk(module):
        if isinstance(node, ast.Lambda):
            nodes["<lambda>", node.lineno].append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            nodes[node.name, min(part.lineno for part in [node, *node.decorator_list])].append(node)
    definitions = defaultdict(list)
    for code in (nested for whole in compiled for nested in _nested(whole)):
        if candidates := nodes.get((code.co_name, code.co_firstlineno)):
            definitions[code.co_name].append((code, _innermost(candidates, code)))
    return module, definitions


def _innermost(candidates: Sequence[Definition], code: types.CodeType) -> Definition:
    """Of the lambdas on one line, the last of those whose body holds the most of the code."""
    starts = [(line, column) for line, _, column, _ in code.co_positions() if line and column is not None]

    def fit(node: Definition) -> tuple[int, int]:
        body = node.body if isinstance(node, ast.Lambda) else node
        first, last = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        return sum(first <= start < last for start in starts), node.col_offset

    return max(candidates, key=fit)


def _says_nothing(node: object) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _canonical(node: object) -> object:
    """Like `ast.dump`, whose text differs between versions of Python."""
    match node:
        case list():
            return [_canonical(item) for item in node if not _says_nothing(item)]
        case ast.Constant(value):
            return ascii(value)
        case ast.AnnAssign(target, _, ast.expr() as value):
            return _canonical(ast.Assign([target], value))
        case ast.JoinedStr(parts):  # Python 3.12 adds empty parts
            return ["text", *(_canonical(part) for part in parts if getattr(part, "value", None) != "")]
        case ast.AST():
            fields = [(name, value) for name, value in ast.iter_fields(node) if name not in _UNREAD_FIELDS]
            return type(node).__name__, [(name, _canonical(value)) for name, value in fields if value not in (None, [])]
    return node


def _chain(node: ast.AST) -> Chain:
    """`a.b[i].c` is the chain a.b, which holds all that the rest can reach."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute | ast.Subscript):
        attributes = [node.attr, *attributes] if isinstance(node, ast.Attribute) else []
        node = node.value
    return (node.id, *attributes) if isinstance(node, ast.Name) else ()


def _read_nodes(
    nodes: Sequence[ast.AST], signature: object, global_names: set[str], module: ast.Module | None
) -> Reading:
    reading = Reading(_hash((signature, _canonical(list(nodes)))), global_names, module=module)

    def bind(name: str, statement: Import, path: Chain) -> None:
        reading.imports.setdefault(name, []).append((statement, path))

    def scan(node: ast.AST, is_owner: bool = False) -> None:
        if isinstance(node, ast.Name | ast.Attribute) and not is_owner:
            reading.chains.add(_chain(node))
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            reading.written.add(_chain(node))
        match node:
            case ast.keyword("out", value):
                reading.written.add(_chain(value))
            case ast.Import(aliases):
                for alias in aliases:
                    package, *inner = alias.name.split(".")
                    bind(alias.asname or package, Import(alias.name), tuple(inner) if alias.asname else ())
            case ast.ImportFrom(origin, aliases, level):
                for alias in aliases:
                    bind(alias.asname or alias.name, Import(origin or "", level, (alias.name,)), (alias.name,))
        for name, value in ast.iter_fields(node):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST) and name not in _UNREAD_FIELDS:
                    scan(child, is_owner=isinstance(node, ast.Attribute))

    for node in nodes:
        scan(node)
    reading.chains.discard(())
    reading.written.discard(())
    return reading


def _read_bytecode(code: types.CodeType, digest: str, global_names: set[str]) -> Reading:
    reading, steps = Reading(digest, global_names), _steps(code)
    starts: dict[object, Chain] = {}  # the chain that begins at each line and column
    for i, step in enumerate(steps):
        place = step.positions and (step.positions.lineno, step.positions.col_offset)
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FAST"):
            end = next(j for j in range(i + 1, len(steps)) if steps[j].opname not in ("LOAD_ATTR", "LOAD_METHOD"))
            starts[place] = tuple(link.argval for link in steps[i:end])
            reading.chains.add(starts[place])
        elif step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
            reading.written.add((step.argval,))
        elif step.opname in ("STORE_SUBSCR", "STORE_SLICE") and place in starts:
            reading.written.add(starts[place])
        elif step.opname == "IMPORT_NAME":
            statement = Import(step.argval, steps[i - 2].argval, steps[i - 1].argval or ())
            reading.imports.setdefault(f"import {step.argval}", []).append((statement, ()))
            reading.chains.add((f"import {step.argval}",))
    return reading
