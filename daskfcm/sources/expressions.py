"""Arithmetic on features, such as (B08-B04)/(B08+B04).

Python's parser finds an expression's structure, and nothing else: the text is never run. Only the
numbers, operators and functions that are listed here become steps, each of which NumPy does.
"""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from daskfcm.errors import DaskFCMError, suggestion

_LONGEST = 2000
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_NAME = r"[^\W\d][\w.]*(?:\[\d+\])?"  # such as Sepal.Length and embedding[7]
_QUOTED = r"'[^']+'|\"[^\"]+\"|`[^`]+`|‘[^’]+’|“[^”]+”"
_TOKEN = re.compile(
    rf"(?P<number>{_NUMBER})|(?P<function>{_NAME})(?=\s*\()|(?P<name>{_NAME})"
    rf"|(?P<quoted>{_QUOTED})|(?P<sign>\*\*|[-+*/%^(),−–×·÷])|(?P<other>\S)"
)
_SIGNS = {"^": "**", "−": "-", "–": "-", "×": "*", "·": "*", "÷": "/"}
_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}


class Operation(NamedTuple):
    function: Callable[..., Any]
    n_arguments: int


def _on_sphere(longitude: Any, latitude: Any, axis: Any) -> Any:
    """One coordinate of the point on the unit sphere. A latitude beyond a pole has none."""
    around = np.radians(longitude)
    up = np.radians(np.where(np.abs(latitude) <= 90, latitude, np.nan))
    if axis == 2:
        return np.where(np.isnan(around), np.nan, np.sin(up))
    return np.cos(up) * (np.sin(around) if axis else np.cos(around))


_UFUNCS = (
    *("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "cbrt", "abs", "sign", "floor"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "hypot", "radians", "degrees"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
)
FUNCTIONS = {name: Operation(getattr(np, name), getattr(np, name).nin) for name in _UFUNCS}
FUNCTIONS |= {f"a{name[3:]}": each for name, each in FUNCTIONS.items() if name.startswith("arc")}
FUNCTIONS |= {
    "ln": FUNCTIONS["log"],
    "min": Operation(np.minimum, 2),
    "max": Operation(np.maximum, 2),
    "clip": Operation(np.clip, 3),
    "sphere": Operation(_on_sphere, 2),
}

Step = str | float | Operation  # a feature's name or a number to take up, or what to do with those


class Expression(NamedTuple):
    text: str
    steps: tuple[Step, ...]  # in postfix order

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(step for step in self.steps if isinstance(step, str)))

    def __call__(self, values: Mapping[str, np.ndarray], dtype: np.dtype) -> np.ndarray:
        """NaN or infinite wherever the value is undefined."""
        stack: list[Any] = []
        with np.errstate(all="ignore"):
            for step in self.steps:
                if isinstance(step, Operation):
                    stack[-step.n_arguments :] = [step.function(*stack[-step.n_arguments :])]
                else:
                    stack.append(values[step] if isinstance(step, str) else dtype.type(step))
        return stack[0]

    def axes(self) -> dict[str, Expression]:
        """The x, y and z of a `sphere`. Any other expression is one number, and has none."""
        *arguments, last = self.steps
        if last != FUNCTIONS["sphere"]:
            return {}
        return {
            axis: Expression(self.text, (*arguments, float(number), Operation(_on_sphere, 3)))
            for number, axis in enumerate("xyz")
        }


def parsed(text: str, subject: str) -> Expression:
    """`subject` says in an error where the text came from."""
    try:
        if len(text) > _LONGEST:
            raise ValueError(f"It is over {_LONGEST:,} characters long. Derive it in parts.")
        skeleton, words = _skeleton(text)
        steps = tuple(_steps(ast.parse(skeleton, mode="eval").body, words))
        if FUNCTIONS["sphere"] in steps[:-1]:
            raise ValueError("sphere() gives three features, so it must be the whole expression.")
        if not any(isinstance(step, str) for step in steps):
            raise ValueError("It uses no feature, so it is the same in every row.")
    except SyntaxError, RecursionError, MemoryError:
        problem = _NOT_ARITHMETIC
    except ValueError as error:
        problem = str(error)
    else:
        return Expression(text, steps)
    shown = text if len(text) < 100 else f"{text[:100]}…"
    raise DaskFCMError(f"Cannot use {shown!r} in {subject}. {problem}")


_NOT_ARITHMETIC = (
    "It is not arithmetic. Check that brackets pair up and that every product has its *, and put "
    "quotes around a name that has spaces or starts with a digit: log('total spend')."
)


def _skeleton(text: str) -> tuple[str, dict[str, str | float]]:
    """With a placeholder for each word and number, so that `class` and `B8A.1` are plain names."""
    parts: list[str] = []
    words: dict[str, str | float] = {}
    for token in _TOKEN.finditer(text):
        kind, word = token.lastgroup, token[0]
        if kind == "other":
            raise ValueError(
                f"{word!r} has no meaning in arithmetic, which has + - * / ^ % and round brackets. "
                "If it is part of a feature's name, put quotes around that name."
            )
        parts.append(_SIGNS.get(word, word) if kind == "sign" else f"_{len(words)}")
        if kind == "number" or (kind, word) == ("name", "pi"):
            words[parts[-1]] = float(word) if kind == "number" else np.pi
        elif kind != "sign":
            words[parts[-1]] = word[1:-1] if kind == "quoted" else word
    return " ".join(parts), words


def _steps(node: ast.expr, words: Mapping[str, str | float]) -> Iterator[Step]:
    match node:
        case ast.Name(placeholder):
            yield words[placeholder]
            return
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            arguments, operation = [left, right], Operation(_OPERATORS[type(operator)], 2)
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            arguments, operation = [operand], Operation(_OPERATORS[type(sign)], 1)
        case ast.Call(ast.Name(called), arguments, []) if isinstance(name := words[called], str):
            operation = _function(name, len(arguments))
        case ast.Tuple():
            raise ValueError("A comma parts only a function's arguments. Write 0.5 with a point.")
        case _:
            raise ValueError(_NOT_ARITHMETIC)
    for argument in arguments:
        yield from _steps(argument, words)
    yield operation


def _function(name: str, n_arguments: int) -> Operation:
    if (found := FUNCTIONS.get(name.lower())) is None:
        hint = suggestion(name.rpartition(".")[2], FUNCTIONS)
        raise ValueError(f"There is no function '{name}'. {hint}")
    if n_arguments != found.n_arguments:
        takes = f"{found.n_arguments} argument{'s' * (found.n_arguments > 1)}"
        raise ValueError(f"{name}() takes {takes}, not {n_arguments}.")
    return found
