"""Check statistical bounds by Monte Carlo, with a stated error rate."""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

from mcverify.version import __version__ as __version__

# In a clone's root this folder hides an installed copy, which alone holds `kernels` and `experiments`.
__path__ = pkgutil.extend_path(__path__, __name__)

# Imported on first use, so that `mcverify --help` does not wait for Numba.
_EXPORTS = {
    "model.claims": ("Claim", "always", "mean", "probability", "ratio", "variance"),
    "model.comparisons.decorator": ("comparison",),
    "model.comparisons.estimates": ("Estimate",),
    "model.decorator": ("experiment",),
    "errors": ("InputError", "RunError"),
    "model.experiment": ("Cell", "Experiment", "Outcome", "Simulation"),
    "kernels.random.batched": ("each",),
    "kernels.random.rng": ("Rng",),
    "api.merge": ("merge",),
    "model.parameters": ("Level", "NoDraws", "Parameters", "Vector", "stream_key"),
    "api.measures": ("measures",),
    "api.replay": ("replay",),
    "results.result": ("Result", "Results", "load"),
    "api.run": ("run",),
    "api.certify": ("certify",),
    "model.declarations": ("BernoulliRate", "NormalMean"),
    "api.search": ("search",),
    "api.solve": ("solve",),
    "study.ranges": ("simplex",),
    "inputs.tables": ("Table",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)

if TYPE_CHECKING:
    from mcverify.api.certify import certify as certify
    from mcverify.api.measures import measures as measures
    from mcverify.api.merge import merge as merge
    from mcverify.api.replay import replay as replay
    from mcverify.api.run import run as run
    from mcverify.api.search import search as search
    from mcverify.api.solve import solve as solve
    from mcverify.errors import InputError as InputError
    from mcverify.errors import RunError as RunError
    from mcverify.inputs.tables import Table as Table
    from mcverify.kernels.random.batched import each as each
    from mcverify.kernels.random.rng import Rng as Rng
    from mcverify.model.claims import Claim as Claim
    from mcverify.model.claims import always as always
    from mcverify.model.claims import mean as mean
    from mcverify.model.claims import probability as probability
    from mcverify.model.claims import ratio as ratio
    from mcverify.model.claims import variance as variance
    from mcverify.model.comparisons.decorator import comparison as comparison
    from mcverify.model.comparisons.estimates import Estimate as Estimate
    from mcverify.model.declarations import BernoulliRate as BernoulliRate
    from mcverify.model.declarations import NormalMean as NormalMean
    from mcverify.model.decorator import experiment as experiment
    from mcverify.model.experiment import Cell as Cell
    from mcverify.model.experiment import Experiment as Experiment
    from mcverify.model.experiment import Outcome as Outcome
    from mcverify.model.experiment import Simulation as Simulation
    from mcverify.model.parameters import Level as Level
    from mcverify.model.parameters import NoDraws as NoDraws
    from mcverify.model.parameters import Parameters as Parameters
    from mcverify.model.parameters import Vector as Vector
    from mcverify.model.parameters import stream_key as stream_key
    from mcverify.results.result import Result as Result
    from mcverify.results.result import Results as Results
    from mcverify.results.result import load as load
    from mcverify.study.ranges import simplex as simplex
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
