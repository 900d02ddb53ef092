import os
import threading

import awkward_model
import pytest
from helpers import assert_same_bits, outcomes

import mcverify as mc
from mcverify.engine.backends import by_value


def test_caches_locks_and_late_imports_reach_two_processes():
    name = awkward_model.write()
    result = mc.run(name, replicates=300, threads=2)
    assert outcomes(result)["known"]["mean"] == awkward_model.KNOWN
    assert_same_bits(result, mc.run(name, replicates=300, threads=1))


def test_what_cannot_be_sent_is_refused_with_the_cure():
    with open(os.devnull, "wb") as stream, pytest.raises(mc.InputError, match=r"cannot be sent.*threads=1"):
        by_value.dumps(lambda: (stream, threading.current_thread()))
