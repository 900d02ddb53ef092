"""A model and its helpers, written in ways that are hard to send to another process."""

from pathlib import Path

_HELPER = """
import functools, threading

LOCK = threading.Lock()
TABLE = {}

@functools.lru_cache(maxsize=4)
def scale(n):
    with LOCK:
        return 10.0 * n

def remember(value):
    TABLE["value"] = value

def recall():
    return TABLE["value"]
"""

_MODEL = """
import dataclasses, enum, functools, typing
import numpy as np
import helper
import mcverify as mc

@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

class Side(enum.Enum):
    UP = 1

@dataclasses.dataclass
class Design:
    n: int

    @functools.cached_property
    def root(self):
        from late import square_root
        return square_root(self.n)

double = np.vectorize(lambda x: 2 * x)
double(1.0)

class Found(typing.NamedTuple):
    draw: float
    known: float

@mc.experiment(compile=False)
def awkward(rng, n: int = 9) -> Found:
    import late
    from tools.shifts import shift
    helper.remember(3)
    known = fibonacci(n) + helper.scale(n) + Design(n).root + late.OFFSET + shift() + helper.recall()
    return rng.random(), known + double(Side.UP.value)
"""

KNOWN = 34 + 90 + 3 + 1000 + 20000 + 3 + 2


def write():
    """Returns the experiment's name. It is in a folder that is on nobody's search path."""
    Path("study/tools").mkdir(parents=True)
    Path("study/helper.py").write_text(_HELPER)
    Path("study/late.py").write_text("OFFSET = 1000\ndef square_root(x):\n    return x ** 0.5\n")
    Path("study/tools/shifts.py").write_text("def shift():\n    return 20000\n")
    Path("study/model.py").write_text(_MODEL)
    return "study/model.py:awkward"
