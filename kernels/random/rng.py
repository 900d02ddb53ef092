"""`mc.Rng`: NumPy's Generator on the counter-based streams."""

import copy
import functools
from typing import Any

import numpy as np
from numba.extending import typeof_impl

from mcverify.kernels.compiler.jit import Word
from mcverify.kernels.random import buffered
from mcverify.kernels.random.generator.compiled import RNG
from mcverify.kernels.random.generator.in_python import InPython, as_int64
from mcverify.kernels.random.generator.methods import METHODS

GENERATOR_NAME = "Philox4x32-10, continued by SFC64"

# What NumPy's compiled code would read if it went round our methods. No seed, so that the draws are seen not to repeat.
_UNSEEDED = np.random.PCG64DXSM()
_NUMPYS = [name for name in dir(np.random.Generator) if name[0] != "_" and name != "bit_generator"]


class Rng(InPython, np.random.Generator):
    """One replicate's random numbers, the same in compiled code as in Python.

    It is a `numpy.random.Generator`, with all of that class's methods, so SciPy takes it as `rng` or `random_state`.
    An experiment is given one. Make your own to try a function by hand.

    Parameters
    ----------
    key : int
        Chooses the streams: a whole number below 2⁶⁴.
    replicate : int
        The replicate's index.

    Examples
    --------
    >>> Rng(key=1).normal(size=3).shape
    (3,)
    """

    def __init__(self, key: Word = 0, replicate: int = 0) -> None:
        np.random.Generator.__init__(self, _UNSEEDED)
        self.state = buffered.new_state(key, replicate)
        self.address = self.state.ctypes.data
        self._key, self._replicate = int(key), replicate
        self._numpys: np.random.Generator | None = None

    def restart(self, replicate: int, key: Word | None = None) -> None:
        """Go to the start of a replicate, which costs far less than a new `Rng`."""
        self._key, self._replicate = self._key if key is None else int(key), replicate
        buffered.restart(self.address, as_int64(self._key), replicate)
        if self._numpys is not None:
            self._numpys = None
            for name in _NUMPYS:
                del self.__dict__[name]

    @property
    def has_drawn(self) -> bool:
        """Whether Python code has used it since the replicate began."""
        return bool(self.state[buffered.HAS_SPILLED]) or self._numpys is not None

    @property
    def bit_generator(self) -> np.random.BitGenerator:
        """One of NumPy's, seeded for this replicate. Every method then draws from it, so its state is all there is."""
        if self._numpys is None:
            seed = np.random.SeedSequence(self._key, spawn_key=(self._replicate,))
            self._hand_over(np.random.Generator(np.random.PCG64DXSM(seed)))
        assert self._numpys is not None
        return self._numpys.bit_generator

    _bit_generator = bit_generator  # which SciPy reads

    def _hand_over(self, generator: np.random.Generator) -> None:
        self._numpys = generator
        self.__dict__.update({name: getattr(generator, name) for name in _NUMPYS})

    def _by_numpy(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        return getattr(np.random.Generator(self.bit_generator), name)(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rng, (self._key, self._replicate), (self.state.copy(), copy.deepcopy(self._numpys))

    def __setstate__(self, saved: Any) -> None:
        state, generator = saved
        buffered.copy_progress(state, self.state)
        if generator is not None:
            self._hand_over(generator)

    def __repr__(self) -> str:
        return f"Rng(key={self._key}, replicate={self._replicate})"

    __str__ = __repr__


for _name in set(_NUMPYS) - set(METHODS):  # `bytes`, `spawn`, and whatever a later NumPy adds
    setattr(Rng, _name, functools.partialmethod(Rng._by_numpy, _name))

typeof_impl.register(Rng, lambda value, context: RNG)
