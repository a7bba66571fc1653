"""Running solvers: generators that yield questions and are sent the answers."""

from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")
Result = TypeVar("Result")


def drive(
    solver: Generator[Question, Answer, Result], answer: Callable[[Question], Answer]
) -> Result:
    """Run a solver to its end."""
    reply: Any = None
    while True:
        try:
            question = solver.send(reply)
        except StopIteration as stop:
            return stop.value
        reply = answer(question)


def relay(
    solver: Generator[Question, Answer, Result],
    ask: Callable[[Question], Generator[Any, Any, Answer]],
) -> Generator[Any, Any, Result]:
    """The solver, with each question answered by another generator, which asks in its turn."""
    reply: Any = None
    while True:
        try:
            question = solver.send(reply)
        except StopIteration as stop:
            return stop.value
        reply = yield from ask(question)


def together(
    solvers: Sequence[Generator[Question, Answer, Result]],
) -> Generator[tuple[Question, ...], Sequence[Answer], list[Result]]:
    """Several solvers in step, so that one pass can answer all those that are still running."""
    results: dict[int, Result] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(solvers)))
    while True:
        questions = {}
        for index, reply in replies.items():
            try:
                questions[index] = solvers[index].send(reply)
            except StopIteration as stop:
                results[index] = stop.value
        if not questions:
            return [results[index] for index in range(len(solvers))]
        replies = dict(zip(questions, (yield tuple(questions.values())), strict=True))
