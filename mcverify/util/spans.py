"""Sets of replicate indices, as sorted tuples of half-open (start, stop) pairs."""

import functools
from collections.abc import Iterable, Sequence

Spans = tuple[tuple[int, int], ...]


def span(start: int, stop: int) -> Spans:
    return ((start, stop),) if start < stop else ()


@functools.lru_cache(maxsize=16)  # each of a cell's tallies asks for the same
def union(left: Spans, right: Spans) -> Spans:
    return _joined(left + right) if left and right else left or right


def _joined(pairs: Iterable[tuple[int, int]]) -> Spans:
    joined: list[tuple[int, int]] = []
    for start, stop in sorted(pairs):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(stop, joined[-1][1]))
        else:
            joined.append((start, stop))
    return tuple(joined)


def intersection(left: Spans, right: Spans) -> Spans:
    if left == right:
        return left
    common = []
    for start, stop in left:
        for other_start, other_stop in right:
            if start < other_stop and other_start < stop:
                common.append((max(start, other_start), min(stop, other_stop)))
    return tuple(common)


def difference(left: Spans, right: Spans) -> Spans:
    if not left or not right:
        return left
    edges = [0, *(edge for pair in right for edge in pair), left[-1][1]]
    gaps = zip(edges[::2], edges[1::2], strict=True)
    return intersection(left, tuple((start, stop) for start, stop in gaps if start < stop))


def size(spans: Spans) -> int:
    return sum(stop - start for start, stop in spans)


def end(spans: Spans) -> int:
    return spans[-1][1] if spans else 0


def from_lists(pairs: Iterable[Sequence[int]]) -> Spans:
    return tuple((start, stop) for start, stop in pairs)


def of(indices: Iterable[int]) -> Spans:
    return _joined((index, index + 1) for index in indices)


@functools.lru_cache(maxsize=16)
def contains(spans: Spans, index: int) -> bool:
    return any(start <= index < stop for start, stop in spans)
