"""Threads that share the sweeps over a sample."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


@contextmanager
def on_threads(count: int) -> Iterator[None]:
    """Within this, `shared_out` uses `count` threads, of which the caller's is one."""
    with ThreadPoolExecutor(max(count - 1, 1)) as pool:
        token = _pool.set(pool if count > 1 else None)
        try:
            yield
        finally:
            _pool.reset(token)


def shared_out[Piece, Result](
    work: Callable[[Piece], Result], pieces: Sequence[Piece]
) -> list[Result]:
    """Each piece's result, in order."""
    if len(pieces) == 1 or (pool := _pool.get()) is None:
        return [work(piece) for piece in pieces]
    futures = [pool.submit(work, piece) for piece in pieces[:-1]]
    # The caller works backwards, until it meets the other threads.
    own = [work(pieces[-1])]
    while futures and futures[-1].cancel():
        futures.pop()
        own.append(work(pieces[len(futures)]))
    return [future.result() for future in futures] + own[::-1]
