"""The worker of a study in rare mode, which takes pilots and runs as well as plain replicates."""

import time

from mcverify.engine.rare import pilot, splitting, unions
from mcverify.engine.rare.chains import Subject
from mcverify.engine.worker import Done, Job, Worker
from mcverify.evidence.rare.runs import Runs
from mcverify.util import position


class RareWorker(Worker):
    def _run(self, job: Job, deadline: float) -> Done:
        """A job with an order counts groups of runs where others count replicates."""
        if job.order is None:
            return super()._run(job, deadline)
        began, (target, route) = time.perf_counter(), job.order
        subject = Subject(self._set_up(job), job.layout, target)
        find_route = unions.find_route if target.estimator == "union" else pilot.find_route
        run_group = unions.run_group if target.estimator == "union" else splitting.run_group
        at = job.start + 1
        # A steered function counts its evaluations there, so that only one that never ends is named.
        with position.at(job.name.partition(" ")[0], 0, 1 << 62):
            runs = Runs.none(find_route(subject)) if route is None else run_group(subject, route, job.start)
            while route and at < job.stop and time.perf_counter() < deadline:
                runs, at = runs.joined(run_group(subject, route, at)), at + 1
        return Done(job, at, tallies={}, rows=[], seconds=time.perf_counter() - began, raised=None, logs={}, runs=runs)
