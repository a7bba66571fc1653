"""Choosing a kernel by the form that its rows take."""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any, cast

from daskfcm.block import form_of


def in_any_form[Function: Callable[..., Any]](dense: Function) -> Function:
    """Rows that are not a NumPy array go to the function of this name in their form's module.

    The first argument is a block or an array.
    """

    @wraps(dense)
    def dispatch(rows: Any, *arguments: Any, **options: Any) -> Any:
        if (form := form_of(getattr(rows, "values", rows))) == "dense":
            return dense(rows, *arguments, **options)
        other = getattr(import_module(f"daskfcm.kernels.{form}"), dense.__name__)
        return other(rows, *arguments, **options)

    return cast(Function, dispatch)
