"""The life of a worker process. It imports little until it is sure to end with its parent."""

import contextlib
import gc
import mmap
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection


def serve(connection: Connection, lifeline: Connection, position_file: str) -> None:
    """Answer each order with its results, or with the exception that it raised. None ends a run."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    with open(position_file, "r+b") as file:
        memory = mmap.mmap(file.fileno(), 0)
    with contextlib.suppress(OSError):  # both have it in memory now, and the parent may never get to tidy up
        os.remove(position_file)
    _end_with(lifeline)
    multiprocessing.current_process().daemon = False  # the user's code may start processes of its own
    from mcverify.engine.backends import parcels
    from mcverify.util import position

    position.keep_in(memoryview(memory))
    with contextlib.suppress(EOFError, OSError):
        while True:
            if (message := pickle.loads(connection.recv_bytes())) is None:
                connection.send_bytes(pickle.dumps(parcels.forget_all()))
                continue
            new_parcels, order = message
            for key, parcel in new_parcels.items():
                parcels.deliver(key, parcel)
            try:
                reply = pickle.dumps(parcels.carry_out(order), pickle.HIGHEST_PROTOCOL)
            except BaseException as error:
                reply = _pickled(error)
            sys.stdout.flush()  # the process is killed in the end
            connection.send_bytes(reply)


def do_once(lifeline: Connection, task: bytes) -> None:
    """Call a pickled function, unless the parent ends first."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _end_with(lifeline)
    gc.disable()  # the process is short-lived
    pickle.loads(task)()


def _end_with(lifeline: Connection) -> None:
    """Nothing is ever written to the lifeline: it closes when the parent dies, however that happens."""

    def wait() -> None:
        with contextlib.suppress(OSError):
            lifeline.poll(None)
        os._exit(1)

    if sys.platform == "linux":  # SIGIO then ends the process, even while a replicate holds the GIL
        import fcntl

        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    threading.Thread(target=wait, daemon=True).start()


def _pickled(error: BaseException) -> bytes:
    details = "".join(traceback.format_exception(error))
    if not type(error).__module__.startswith(("builtins", "mcverify.")):  # another class may not survive the journey
        kind = MemoryError if isinstance(error, MemoryError) else RuntimeError
        error = kind(f"{type(error).__name__}: {error}")
    error.add_note(f"In a worker process:\n{details}")
    return pickle.dumps(error)
