"""The CPU's quantile sketch, filled on a GPU, with each series' failures and extremes."""

import functools
from typing import Any

import numpy as np
from numba import cuda

from mcverify.kernels.compiler.jit import Array
from mcverify.kernels.cuda.launch import IS_SIMULATED, THREADS, layout, shared
from mcverify.kernels.reduce import counting, sketch
from mcverify.kernels.reduce.counting import FAILED, HIGH, LOW, NONE, OTHER, PREMISE
from mcverify.kernels.reduce.sketch import BUCKET_SHIFT, LOWEST, PAGE, PAGES

SKETCH_THREADS = 2 * THREADS
_LOADS = 4  # that a thread has under way at once
_NEAR_PAGES = 8  # counted in shared memory
_NEAR_BUCKETS = _NEAR_PAGES * PAGE
_PREFIX_SHIFT = BUCKET_SHIFT - 8

_rank_of, _page_of, _series_value_at = map(shared, (sketch.rank_of, sketch.page_of, counting.series_value_at))


@cuda.jit(device=True)
def _holds(tags: Any, slot: int, page: int) -> bool:
    """The first pages that a block meets get the places in shared memory."""
    tag = tags[np.uint32(slot)]
    if tag == NONE:
        tag = cuda.atomic.cas(tags, np.uint32(slot), NONE, page)
    return tag < 0 or tag == page


@cuda.jit(device=True)
def _count(rank: int, tags: Any, near: Any, prefixes: Any, state: Any, pages: Any, is_touched: Any) -> None:
    """`prefixes` has the next 8 bits of a value that is in each near bucket, so few can be a new maximum."""
    page, bucket = np.int32(_page_of(rank)), np.uint32((rank >> BUCKET_SHIFT) & (PAGE - 1))
    slot = np.int32(page & (_NEAR_PAGES - 1))
    if tags[np.uint32(slot)] != page and not _holds(tags, slot, page):
        slot = np.int32(slot ^ _NEAR_PAGES // 2 if _holds(tags, slot ^ _NEAR_PAGES // 2, page) else NONE)
    if slot == NONE:
        cuda.atomic.add(pages, (np.uint32(page), bucket, 0), 1)
    else:
        at, prefix = np.uint32(slot * PAGE + bucket), np.uint8(rank >> _PREFIX_SHIFT & 255)
        cuda.atomic.add(near, at, 1)
        if prefix < prefixes[at]:
            return
        prefixes[at] = prefix
    if rank > pages[np.uint32(page), bucket, 1]:
        cuda.atomic.max(pages, (np.uint32(page), bucket, 1), rank)
        is_touched[page] = 1
        if rank > state[HIGH]:
            cuda.atomic.max(state, HIGH, rank)


@functools.cache
def kernel_for(is_plain: bool) -> Any:
    @cuda.jit
    def add_to_sketch(columns: Any, count: int, given: Any, state: Any, pages: Any, is_touched: Any) -> None:
        tags = cuda.shared.array(_NEAR_PAGES, np.int32)  # a line for each: the simulator tells them apart by line
        near = cuda.shared.array(_NEAR_BUCKETS, np.int32)
        prefixes = cuda.shared.array(_NEAR_BUCKETS, np.uint8)
        values, series, thread = cuda.local.array(_LOADS, np.float64), layout(given, is_plain), cuda.threadIdx.x
        for i in range(thread, _NEAR_BUCKETS, SKETCH_THREADS):
            near[i], prefixes[i] = 0, 0
        for i in range(thread, _NEAR_PAGES, SKETCH_THREADS):
            tags[i] = NONE
        cuda.syncthreads()
        failed, low, start = np.uint32(0), np.nan, cuda.blockIdx.x * SKETCH_THREADS * _LOADS + thread
        while start < count:
            left = np.int32(count - start)
            for k in range(_LOADS):
                values[k] = np.nan
                if k * SKETCH_THREADS < left:
                    values[k], has_failed = _series_value_at(columns, np.uint64(start + k * SKETCH_THREADS), series)
                    failed = np.uint32(failed + has_failed)
            for k in range(_LOADS):
                if values[k] == values[k]:
                    low = low if low <= values[k] else values[k]
                    _count(_rank_of(values[k]), tags, near, prefixes, state, pages, is_touched)
            start += cuda.gridsize(1) * _LOADS
        cuda.syncthreads()
        for i in range(thread, _NEAR_BUCKETS, SKETCH_THREADS):
            if near[i]:
                cuda.atomic.add(pages, (tags[i // PAGE], i % PAGE, 0), near[i])
        if failed:
            cuda.atomic.add(state, FAILED, failed)
        if low == low and _rank_of(low) < state[LOW]:
            cuda.atomic.min(state, LOW, _rank_of(low))

    return add_to_sketch


@functools.cache
def _resident_blocks() -> int:
    return 2 if IS_SIMULATED else 4 * cuda.get_current_device().MULTIPROCESSOR_COUNT


@cuda.jit
def clear_pages(pages: Any, is_touched: Any) -> None:
    page = cuda.blockIdx.x
    if is_touched[page]:
        for bucket in range(cuda.threadIdx.x, PAGE, THREADS):
            pages[page, bucket, 0], pages[page, bucket, 1] = 0, LOWEST


class DeviceSketch:
    """Every page, since a kernel cannot allocate. It is emptied as it is read, and used again."""

    def __init__(self) -> None:
        self.pages = cuda.device_array((PAGES, PAGE, 2), np.int64)
        self.is_touched = cuda.to_device(np.ones(PAGES, np.int8))
        self._clear()

    def add(self, columns: Any, count: int, series: tuple[int, ...], state: Any) -> None:
        """With no more blocks than run at once, since each empties its shared memory into the sketch."""
        blocks = min(_resident_blocks(), -(-count // (2 * SKETCH_THREADS * _LOADS)))
        kernel = kernel_for(series[OTHER] == series[PREMISE] == NONE)
        kernel[blocks, SKETCH_THREADS](columns, count, series, state, self.pages, self.is_touched)

    def _clear(self) -> None:
        if IS_SIMULATED:
            self.pages[:, :, 0], self.pages[:, :, 1] = 0, LOWEST
        else:
            clear_pages[PAGES, THREADS](self.pages, self.is_touched)
        self.is_touched.copy_to_device(np.zeros(PAGES, np.int8))

    def take(self) -> dict[int, Array]:
        found = {
            int(page): self.pages[int(page)].copy_to_host() for page in np.flatnonzero(self.is_touched.copy_to_host())
        }
        self._clear()
        return found
