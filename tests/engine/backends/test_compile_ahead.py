import multiprocessing
import pickle
import time

import cloudpickle
import psutil

from mcverify.engine.backends import compile_ahead
from mcverify.engine.worker import Worker
from mcverify.kernels.compiler import cache
from mcverify.study.discovery import find_studies
from mcverify.study.plan import make_plan


def test_each_later_built_in_of_a_folder_is_rehearsed(monkeypatch):
    monkeypatch.setattr(cache, "has_entries", lambda kernel: False)
    plans = [make_plan(source) for source in find_studies("textbook")[0]]
    rehearsals = pickle.loads(cloudpickle.dumps(compile_ahead.rehearsals_for(plans)))
    later = {plan.experiment.simulation for plan in plans[1:] if not hasattr(plan.experiment, "function")}
    assert {simulation for simulation, _ in rehearsals[1:]} == later
    for simulation, job in rehearsals:
        assert Worker(simulation, slots=1).run([job], budget=0.0)[0].stop > 0


def test_a_miss_starts_one_helper_which_fills_the_cache_and_ends_with_the_run(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "has_entries", lambda kernel: False)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    others = set(multiprocessing.active_children())
    with compile_ahead.compiling_ahead([], cores=4):
        assert set(multiprocessing.active_children()) == others
        for listener in 2 * cache._listeners:
            listener()
        (helper,) = set(multiprocessing.active_children()) - others
        while not any(tmp_path.rglob("*.nbi")):
            assert helper.is_alive()
            time.sleep(0.05)
    assert not psutil.pid_exists(helper.pid)
