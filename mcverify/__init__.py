"""Check statistical bounds by Monte Carlo, with a stated error rate."""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# In a clone's root this folder hides an installed copy, which alone holds `kernels` and `experiments`.
__path__ = pkgutil.extend_path(__path__, __name__)

# Imported on first use, so that `mcverify --help` does not wait for Numba.
_EXPORTS = {
    "claims": ("Claim", "always", "mean", "probability"),
    "decorator": ("experiment",),
    "errors": ("InputError", "RunError"),
    "interface": ("Cell", "Experiment", "Outcome", "Simulation"),
    "kernels.rng": ("Rng",),
    "merging": ("merge",),
    "parameters": ("Level", "NoDraws", "Parameters", "Vector", "stream_key"),
    "performance": ("measures",),
    "replaying": ("replay",),
    "result": ("Result", "Results", "load"),
    "runner": ("run",),
    "sample_size": ("solve",),
    "tables": ("Table",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)

if TYPE_CHECKING:
    from mcverify.claims import Claim as Claim
    from mcverify.claims import always as always
    from mcverify.claims import mean as mean
    from mcverify.claims import probability as probability
    from mcverify.decorator import experiment as experiment
    from mcverify.errors import InputError as InputError
    from mcverify.errors import RunError as RunError
    from mcverify.interface import Cell as Cell
    from mcverify.interface import Experiment as Experiment
    from mcverify.interface import Outcome as Outcome
    from mcverify.interface import Simulation as Simulation
    from mcverify.kernels.rng import Rng as Rng
    from mcverify.merging import merge as merge
    from mcverify.parameters import Level as Level
    from mcverify.parameters import NoDraws as NoDraws
    from mcverify.parameters import Parameters as Parameters
    from mcverify.parameters import Vector as Vector
    from mcverify.parameters import stream_key as stream_key
    from mcverify.performance import measures as measures
    from mcverify.replaying import replay as replay
    from mcverify.result import Result as Result
    from mcverify.result import Results as Results
    from mcverify.result import load as load
    from mcverify.runner import run as run
    from mcverify.sample_size import solve as solve
    from mcverify.tables import Table as Table
else:

    def __getattr__(name: str) -> Any:
        if name in ("kernels", "experiments"):
            return importlib.import_module(f"mcverify.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module 'mcverify' has no attribute {name!r}")
        globals()[name] = value = getattr(importlib.import_module(f"mcverify.{_MODULES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
