"""Sets of replicate indices, as sorted tuples of half-open (start, stop) pairs."""

from collections.abc import Iterable, Sequence

Spans = tuple[tuple[int, int], ...]


def span(start: int, stop: int) -> Spans:
    return ((start, stop),) if start < stop else ()


def union(left: Spans, right: Spans) -> Spans:
    joined: list[tuple[int, int]] = []
    for start, stop in sorted(left + right):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(stop, joined[-1][1]))
        else:
            joined.append((start, stop))
    return tuple(joined)


def intersection(left: Spans, right: Spans) -> Spans:
    return tuple((max(a, c), min(b, d)) for a, b in left for c, d in right if max(a, c) < min(b, d))


def difference(left: Spans, right: Spans) -> Spans:
    if not left or not right:
        return left
    edges = [0, *(edge for pair in right for edge in pair), left[-1][1]]
    return intersection(left, tuple(zip(edges[::2], edges[1::2], strict=True)))


def size(spans: Spans) -> int:
    return sum(stop - start for start, stop in spans)


def end(spans: Spans) -> int:
    return spans[-1][1] if spans else 0


def from_lists(pairs: Iterable[Sequence[int]]) -> Spans:
    return tuple((start, stop) for start, stop in pairs)


def of(indices: Iterable[int]) -> Spans:
    return union((), tuple((index, index + 1) for index in indices))


def contains(spans: Spans, index: int) -> bool:
    return any(start <= index < stop for start, stop in spans)
