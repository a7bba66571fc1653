"""Command-line flags, made from the options' one declaration."""

from collections.abc import Callable, Mapping
from typing import Any

import click

from daskfcm.options import Options

_NOT_FLAGS = ("input", "scenes")
_SHORT = {"n_clusters": "-c", "output": "-o"}


def flags_for(*models: type[Options], required: tuple[str, ...] = ()) -> Callable[[Any], Any]:
    """A flag for each option. Values stay text: the options' schema reads and checks them."""

    def decorate(command: Any) -> Any:
        fields = [
            (model, name)
            for model in models
            for name in model.model_fields
            if name not in _NOT_FLAGS
        ]
        fields.sort(key=lambda field: field[1] not in _SHORT)
        for model, name in reversed(fields):
            command = _flag(model, name, name in required)(command)
        return command

    return decorate


def _flag(model: type[Options], name: str, required: bool) -> Callable[[Any], Any]:
    field = model.model_fields[name]
    names = [*([_SHORT[name]] if name in _SHORT else []), "--" + name.replace("_", "-")]
    text = field.description or ""
    if field.annotation is bool:
        return click.option(*names, is_flag=True, default=None, help=text)
    if not (required or field.is_required() or field.default is None or field.default is False):
        text += f"  [default: {field.default}]"
    # A switch that may also take a word, such as --standardize and --standardize rows.
    switch: dict[str, Any] = (
        {"is_flag": False, "flag_value": "true"} if field.default is False else {}
    )
    metavar = model.about(name, "metavar")
    return click.option(*names, metavar=metavar, required=required, help=text, **switch)


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}
