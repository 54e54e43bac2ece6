"""Concurrency for I/O-bound work."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T], max_workers: int) -> Iterator[R]:
    """Like `map`. Closing the iterator cancels the calls that have not started."""
    if max_workers == 1:
        yield from map(function, items)
        return
    executor = ThreadPoolExecutor(max_workers)
    try:
        yield from executor.map(function, items)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
