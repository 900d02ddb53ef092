"""Cuts the work that is missing into chunks of a fraction of a second, and keeps a pool busy with them."""

import math
from collections import deque
from collections.abc import Callable, Iterable

from mcverify.engine.backends.pool import Pool
from mcverify.engine.worker import Done, Job
from mcverify.util import interruption, spans

_FIRST_CHUNK = 1 << 16  # replicates, while a cell's speed is not known
_KEPT_VALUES = 1 << 20  # in one chunk, which bounds memory when every row is kept
_MOST_KEPT_CHUNKS = 8  # times that, for a job whose chunks are costly to merge
_SMALLEST_SHARE = 0.02  # of the budget: less work than this is not worth dividing


class Scheduler:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.pending: deque[Job] = deque()
        self.speeds: dict[str, float] = {}  # each cell's replicates a second
        self.grains: dict[str, int] = {}
        self.typical_seconds = math.inf  # of a cell's first job
        self.typical_speed = 0.0  # in that job

    def run(self, jobs: Iterable[Job], absorb: Callable[[Done], None], tick: Callable[[], None]) -> None:
        """Pass each piece of work to `absorb` as it arrives, and call `tick` a few times a second."""
        self.pending.extend(jobs)
        while self.pending or self.pool.in_flight:
            while self.pending and len(self.pool.in_flight) < 2 * self.pool.workers:
                self.pool.submit(self._next_chunk())
            results = self.pool.receive(timeout=0.2)
            interruption.check()
            self._receive(results, absorb)
            tick()

    def _receive(self, results: list[Done], absorb: Callable[[Done], None]) -> None:
        self.pending.extendleft(d.job._replace(start=d.stop) for d in reversed(results) if d.stop < d.job.stop)
        for done in results:
            if done.stop > done.job.start:
                speed = (done.stop - done.job.start) / max(done.seconds, 1e-9)
                if done.job.name not in self.speeds:
                    self.typical_seconds, self.typical_speed = done.seconds, speed
                self.speeds[done.job.name], self.grains[done.job.name] = speed, done.grain
                absorb(done)

    def _next_chunk(self) -> list[Job]:
        """One piece of a large job, or several small jobs."""
        chunk: list[Job] = []
        seconds, most = 0.0, max(1, len(self.pending) // (2 * self.pool.workers))
        while self.pending and seconds < self.pool.budget / 2 and len(chunk) < most:
            job = self.pending.popleft()
            stop = self._cut(job)
            chunk.append(job if stop == job.stop else job._replace(stop=stop))
            speed = self.speeds.get(job.name)
            seconds += (stop - job.start) / speed if speed else self.typical_seconds
            if stop < job.stop:
                self.pending.appendleft(job._replace(start=stop))
                break
        return chunk

    def _cut(self, job: Job) -> int:
        left, speed = job.stop - job.start, self.speeds.get(job.name)
        patience = job.patience
        affordable = speed * self.pool.budget * patience if speed else _FIRST_CHUNK
        size = min(left, affordable)
        if len(self.pending) < self.pool.workers:  # the last jobs are shared, so that no worker waits
            least = (speed or self.typical_speed) * self.pool.budget * _SMALLEST_SHARE
            size = min(size, max(left / self.pool.workers, least))
        kept_rows = max(1, int(_KEPT_VALUES * min(patience, _MOST_KEPT_CHUNKS)) // job.layout.size)
        if spans.end(job.keep) - job.start > kept_rows:
            size = min(size, kept_rows)
        grain = self.grains.get(job.name, 1)
        count = max(grain, math.ceil(size))
        if count >= left:
            return job.stop
        alignment = max(grain, 1 << min(count.bit_length() - 1, 12))  # kernels work on aligned blocks
        return (job.start + count) // alignment * alignment
