"""The command's last words, when the main thread cannot say them: at a crash, or at a Ctrl-C that gets no answer."""

import ctypes
import os
import signal
import socket
import sys
import threading
import time
from typing import NoReturn

from mcverify.util import position
from mcverify.util.formatting import printable

_GRACE_SECONDS = 3  # for a run to save its work
_CRASHES = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT")
_kept_alive: list[object] = []

farewell: object = ""  # how to resume the command that is running


def exit_now(message: str, status: int) -> NoReturn:
    """Without waiting for threads: one that is inside a kernel or the compiler cannot be told to stop."""
    print(printable(message), file=sys.stderr, flush=True)
    os._exit(status)


def insist_on_ctrl_c(status: int) -> None:
    """Python's handler waits for the main thread, which may be inside compiled code for good."""
    listener, bell = socket.socketpair()
    bell.setblocking(False)
    _kept_alive.append(bell)
    signal.set_wakeup_fd(bell.fileno(), warn_on_full_buffer=False)

    def listen() -> None:
        while number := listener.recv(1):
            if ord(number) == signal.SIGINT:
                time.sleep(_GRACE_SECONDS)
                exit_now(f"Interrupted.{farewell}", status)

    threading.Thread(target=listen, daemon=True).start()


def report_crashes(status: int) -> None:
    """Say what crashed, from the thread that did. Python's own handlers would never get to run."""
    if os.name != "posix":
        return

    def handle(number: int) -> None:
        signal.alarm(_GRACE_SECONDS)  # ends the process if the damage is such that this hangs
        culprit = position.current().place() or "the program"
        exit_now(f"error: {culprit} crashed: {signal.strsignal(number)}.{farewell}", status)

    handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(handle)
    _kept_alive.append(handler)
    for name in _CRASHES:
        ctypes.CDLL(None).signal(int(getattr(signal, name)), handler)
