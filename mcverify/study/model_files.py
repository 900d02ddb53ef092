"""Loads a user's model file so that the modules which it imports from beside it are its own.

Python keeps one module of each name, so a second model's `import helpers` would get the first model's. Here each model
and its helpers live in a private package, and their `import` statements, wherever and whenever they run, look there
first. All are compiled from their text at each load: Python's own cache can miss an edit made within the second.
"""

import builtins
import hashlib
import importlib
import importlib.machinery
import importlib.util
import os
import sys
import types
from collections.abc import Mapping, Sequence
from pathlib import Path

from mcverify.model import reading
from mcverify.model.libraries import PRIVATE_PACKAGE, is_installed


class ModelPackage(types.ModuleType):
    """The package of one model file."""

    def __init__(self, file: Path) -> None:
        super().__init__(PRIVATE_PACKAGE + hashlib.sha256(os.fsencode(file)).hexdigest()[:8])
        self.__path__ = [str(file.parent)]
        self.__spec__ = importlib.machinery.ModuleSpec(self.__name__, None, is_package=True)
        self._file = file
        self._builtins = vars(builtins) | {"__import__": self._import}
        self._path_before: list[str] | None = None  # Python's search path, while the model loads
        self._is_own: dict[str, bool] = {}
        self.model = types.ModuleType(f"{self.__name__}.{file.stem.replace('.', '_')}")
        self.model.__file__, self.model.__package__ = str(file), ""

    def load(self) -> None:
        """Run the model file afresh. If it raises, `model` has what it had defined until then."""
        for name in [name for name in sys.modules if name.partition(".")[0] == self.__name__]:
            del sys.modules[name]
        sys.modules[self.__name__] = self
        sys.modules[self.model.__name__] = self.model
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
        importlib.invalidate_caches()
        self._path_before, modules_before = list(sys.path), set(sys.modules)
        sys.path.insert(0, str(self._file.parent))  # for importlib, which does not ask `_import`
        try:
            _Loader(self.model.__name__, str(self._file)).exec_module(self.model)
        finally:
            self._note_search_path()
            for name in set(sys.modules) - modules_before:
                if self._owns(name.partition(".")[0]):
                    del sys.modules[name]
            sys.path[:] = [place for place in sys.path if place in self._path_before or _holds_libraries(place)]
            if sys.path.count(str(self._file.parent)) > self._path_before.count(str(self._file.parent)):
                sys.path.remove(str(self._file.parent))
            self._path_before = None

    def _note_search_path(self) -> None:
        """The folders that the model adds to `sys.path` hold helpers too."""
        if self._path_before is not None:
            added = [p for p in sys.path if p not in self._path_before and not _holds_libraries(p)]
            folders = list(dict.fromkeys([*map(os.path.abspath, added), str(self._file.parent)]))
            if folders != self.__path__:
                self.__path__, self._is_own = folders, {}

    def _owns(self, name: str) -> bool:
        if name not in self._is_own:
            spec = importlib.machinery.PathFinder.find_spec(name, self.__path__)
            is_library = name in sys.modules and is_installed(name)
            if spec is None or is_library or name.startswith(PRIVATE_PACKAGE):
                self._is_own[name] = False
            else:  # a folder with no __init__.py yields to a module of its name anywhere
                self._is_own[name] = spec.origin is not None or _is_only_a_folder(name)
        return self._is_own[name]

    def _import(
        self,
        name: str,
        scope: Mapping[str, object] | None = None,
        local_scope: Mapping[str, object] | None = None,
        members: Sequence[str] | None = (),
        level: int = 0,
    ) -> types.ModuleType:
        self._note_search_path()
        outermost = name.partition(".")[0]
        if level or not self._owns(outermost):
            return builtins.__import__(name, scope, local_scope, members or (), level)
        try:
            found = builtins.__import__(f"{self.__name__}.{name}", scope, local_scope, members or ())
        except ImportError as error:
            error.msg = error.msg.replace(f"{self.__name__}.", "")
            raise
        if members == []:  # the caller is written in C, as pickle is, and will look in sys.modules
            earlier = sys.modules.get(name)
            if earlier is None or earlier.__name__.startswith(PRIVATE_PACKAGE):
                sys.modules[name] = sys.modules[f"{self.__name__}.{name}"]
        return found if members else sys.modules[f"{self.__name__}.{outermost}"]


def _holds_libraries(folder: str) -> bool:
    return any(Path(folder).glob("*.dist-info"))


def _is_only_a_folder(name: str) -> bool:
    spec = importlib.machinery.PathFinder.find_spec(name)
    return spec is None or (spec.origin is None and not is_installed(name))


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: types.ModuleType) -> None:
        text = importlib.util.decode_source(self.get_data(self.path))
        reading.remember(self.path, text)
        vars(module)["__builtins__"] = sys.modules[self.name.partition(".")[0]]._builtins
        exec(compile(text, self.path, "exec", dont_inherit=True), vars(module))


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not name.startswith(PRIVATE_PACKAGE) or path is None:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec
