import random
import signal
import threading
import time

import numba
import pytest
from numba.core.compiler_lock import global_compiler_lock

from mcverify.util import interruption


@pytest.fixture(autouse=True)
def _pythons_own_handler():
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread gets signals")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def compile_afresh():
    return numba.njit(lambda x: x * 2 + 1)(1.0)


@pytest.mark.parametrize("seed", range(10))
def test_ctrl_c_at_any_moment_of_compiling_stops_it(seed):
    compile_afresh()
    timer = threading.Timer(random.Random(seed).uniform(0, 0.03), signal.raise_signal, [signal.SIGINT])
    deadline = time.monotonic() + 30
    with pytest.raises(KeyboardInterrupt), interruption.reliable():
        timer.start()
        while time.monotonic() < deadline:
            compile_afresh()
    assert time.monotonic() < deadline
    assert not global_compiler_lock.is_locked()
    assert compile_afresh() == 3


def test_ctrl_c_just_after_the_compilers_lock_is_taken_does_not_leave_it_held():
    with pytest.raises(KeyboardInterrupt), interruption.reliable():
        global_compiler_lock.acquire()
        signal.raise_signal(signal.SIGINT)
    assert not global_compiler_lock.is_locked()


def test_ctrl_c_in_a_finalizer_is_not_lost():
    class Pressing:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    deadline = time.monotonic() + 30
    with pytest.raises(KeyboardInterrupt), interruption.reliable():
        Pressing()
        while time.monotonic() < deadline:
            time.sleep(0.01)
    assert time.monotonic() < deadline


def test_ctrl_c_that_was_turned_into_another_error_is_still_ctrl_c():
    with pytest.raises(KeyboardInterrupt), interruption.reliable():
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise TypeError("cannot compile") from None
