"""Letting several pieces of work share each read of the data."""

import threading
from collections.abc import Callable, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from daskfcm.execution.layout import Chunk
from daskfcm.execution.reduction import Reduction, reduce_chunks

_ABANDONED = object()


@dataclass(frozen=True)
class Together(Reduction[tuple[Any, ...]]):
    """Several reductions, which prepare the rows in the same way, as one."""

    parts: tuple[Reduction[Any], ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "prepare", self.parts[0].prepare)

    def summarise(self, chunk: Chunk) -> tuple[Any, ...]:
        return tuple(part.summarise(chunk) for part in self.parts)

    def merge(self, first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(p.merge(a, b) for p, a, b in zip(self.parts, first, second, strict=True))


@dataclass(frozen=True)
class Both(Reduction[tuple[Any, Any]]):
    """A reduction, and perhaps a second that prepares the rows in its own way."""

    first: Reduction[Any]
    second: Reduction[Any] | None

    def summarise(self, chunk: Chunk) -> tuple[Any, Any]:
        return self.first.summarise(chunk), self.second and reduce_chunks(self.second, [chunk])

    def merge(self, first: tuple[Any, Any], second: tuple[Any, Any]) -> tuple[Any, Any]:
        others = self.second and self.second.merge(first[1], second[1])
        return self.first.merge(first[0], second[0]), others


class SharedReads:
    """Runs jobs that call `read`. One pass answers a call from each job that is still running.

    Each job has a thread, only so that it can wait in mid-call. One runs at a time.
    """

    def __init__(self, read: Callable[[Reduction[Any]], Any]) -> None:
        self._read, self._own = read, threading.local()
        self._news: SimpleQueue[tuple[str, Any]] = SimpleQueue()

    def read(self, reduction: Reduction[Any]) -> Any:
        if not hasattr(self._own, "answers"):
            return self._read(reduction)
        self._news.put(("asks", reduction))
        return self._next_answer()

    def run[Result](self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        if len(jobs) == 1:
            return [jobs[0]()]
        inboxes: list[SimpleQueue[Any]] = [SimpleQueue() for _ in jobs]
        for work in zip(jobs, inboxes, strict=True):
            threading.Thread(
                target=copy_context().run, args=(self._run, *work), daemon=True
            ).start()
        answers: dict[int, Any] = dict.fromkeys(range(len(jobs)))
        results: dict[int, Any] = {}
        try:
            while answers:
                asked: dict[int, Reduction[Any]] = {}
                for index, answer in answers.items():
                    inboxes[index].put(answer)
                    kind, value = self._news.get()
                    if kind == "fails":
                        raise value
                    (asked if kind == "asks" else results)[index] = value
                summaries = self._read(Together(tuple(asked.values()))) if asked else ()
                answers = dict(zip(asked, summaries, strict=True))
        finally:
            for inbox in inboxes:
                inbox.put(_ABANDONED)
        return [results[index] for index in range(len(jobs))]

    def _run(self, job: Callable[[], Any], answers: SimpleQueue[Any]) -> None:
        self._own.answers = answers
        try:
            self._next_answer()  # its turn to start
            self._news.put(("ends", job()))
        except BaseException as error:
            self._news.put(("fails", error))

    def _next_answer(self) -> Any:
        if (answer := self._own.answers.get()) is _ABANDONED:
            raise SystemExit
        return answer
