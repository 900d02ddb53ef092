"""All the sampling methods together."""

import inspect

from mcverify.kernels.random.generator.multivariate import Samples, Vectors
from mcverify.kernels.random.generator.univariate import Continuous, Discrete


class Methods(Continuous, Discrete, Vectors, Samples):
    """Methods have the names and arguments of numpy.random.Generator's."""


METHODS = {name: method for name, method in inspect.getmembers(Methods, inspect.isfunction) if name[0] != "_"}
