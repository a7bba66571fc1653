"""The options that say which input to read, and which of its values."""

import os
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from daskfcm.options import Names, Options, Word, listed, option
from daskfcm.urls import absolute, is_generated

_NAMES = "names separated by commas"


class Selection(Options):
    """Which values of the input to use."""

    columns: Names | None = option(None, "The columns to use as features.", _NAMES, "A,B")
    exclude: Names | None = option(None, "Columns that are not features.", _NAMES, "A,B")
    id: Names | None = option(None, "Columns to copy to the result.", _NAMES, "A,B")
    variable: Names | None = option(None, "The variables to use as features.", _NAMES, "A,B")
    nodata: float | None = option(None, "A value that means 'missing'.", "a number", "VALUE")
    weights: str | None = option(
        None, "A weight for each row.", "a column, a variable or a file", "NAME_OR_FILE"
    )
    combine: Annotated[Literal["rows", "features"], Word] | None = option(
        None, "How several inputs are joined.", "'rows' or 'features'", "rows|features"
    )


class Inputs(Selection):
    input: Annotated[list[str], BeforeValidator(listed), Field(min_length=1)] = option(
        ..., "The data.", "a path or URL, or a list of them"
    )


def with_inputs_from(folder: str, values: dict[str, Any]) -> dict[str, Any]:
    """A job file's unchecked values, with the paths among `Inputs` starting at `folder`."""

    def place(value: Any) -> Any:
        is_path = isinstance(value, str) and not is_generated(value)
        return absolute(value, folder) if is_path else value

    placed = dict(values)
    if "input" in values:
        placed["input"] = [place(each) for each in listed(values["input"])]
    if isinstance(weights := values.get("weights"), str) and os.path.exists(place(weights)):
        placed["weights"] = place(weights)
    return placed
