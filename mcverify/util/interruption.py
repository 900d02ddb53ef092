"""Makes sure that Ctrl-C stops a run.

Python raises KeyboardInterrupt wherever the main thread happens to be. It is lost if that is a finalizer, a callback
from LLVM or a bare `except`, and Numba may report it as a failure to compile. So it is raised until it gets through.
"""

import _thread
import contextlib
import signal
import sys
import threading
import traceback
import types
from collections.abc import Iterator

_REMINDER_SECONDS = 0.05


class _Interruption:
    def __init__(self) -> None:
        self.is_requested = False
        self.is_reminder = False
        self.main_thread = threading.get_ident()
        self.report = sys.unraisablehook
        self.is_over = threading.Event()
        self.reminders = threading.Thread(target=self._remind, daemon=True)

    def handle(self, number: int, frame: types.FrameType | None) -> None:
        is_reminder, self.is_reminder = self.is_reminder, False
        is_first, self.is_requested = not self.is_requested, True
        if self.is_over.is_set():
            return
        if is_first:
            self.reminders.start()
        if not _is_unsafe(frame) and not (is_reminder and _is_unwinding()):
            raise KeyboardInterrupt

    def _remind(self) -> None:
        while not self.is_over.wait(_REMINDER_SECONDS):
            self.is_reminder = True
            if hasattr(signal, "pthread_kill"):  # which also ends a sleep
                signal.pthread_kill(self.main_thread, signal.SIGINT)
            else:
                _thread.interrupt_main()

    def report_unless_ours(self, dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is not KeyboardInterrupt:
            self.report(dropped)

    def end(self) -> None:
        self.is_over.set()
        if self.reminders.is_alive():
            self.reminders.join()
        if self.is_requested:
            _free_the_compiler()


def _free_the_compiler() -> None:
    """Ctrl-C while Numba's lock is being taken or released leaves it held, and a later run would wait for ever."""
    if locking := sys.modules.get("numba.core.compiler_lock"):
        while locking.global_compiler_lock.is_locked():  # by this thread
            locking.global_compiler_lock.release()


def _is_unsafe(frame: types.FrameType | None) -> bool:
    """An exception there would be dropped, or would leave LLVM with half of a module."""
    return any(
        outer.f_code.co_name == "__del__" or str(outer.f_globals.get("__name__")).startswith("llvmlite.binding")
        for outer, _ in traceback.walk_stack(frame)
    )


def _is_unwinding() -> bool:
    error = sys.exception()
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


@contextlib.contextmanager
def reliable() -> Iterator[None]:
    """If Ctrl-C is pressed inside this block, the block soon ends, with KeyboardInterrupt."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield  # the signal goes elsewhere, or the program has its own way with it
        return
    interruption = _Interruption()
    signal.signal(signal.SIGINT, interruption.handle)
    sys.unraisablehook = interruption.report_unless_ours
    try:
        yield
    except Exception:
        if not interruption.is_requested:
            raise
    finally:
        try:
            interruption.end()
        finally:
            sys.unraisablehook = interruption.report
            signal.signal(signal.SIGINT, signal.default_int_handler)
    if interruption.is_requested:
        raise KeyboardInterrupt


def check() -> None:
    """Stop now if Ctrl-C was pressed: a replicate that caught it may have returned a value that must not be stored."""
    interruption = getattr(signal.getsignal(signal.SIGINT), "__self__", None)
    if isinstance(interruption, _Interruption) and interruption.is_requested:
        raise KeyboardInterrupt
