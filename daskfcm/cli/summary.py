"""A result's summary on standard output."""

import json
import math
import shutil
import textwrap
from collections.abc import Iterator
from typing import Any

import click

from daskfcm.errors import listing

_MOST_CLUSTERS_SHOWN = 40
_LONGEST_NAME = 20


def print_summary(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(summary, indent=2))
        return
    width = max(shutil.get_terminal_size((100, 24)).columns, 60)
    for line in (*_facts(summary), "", *_clusters(summary, width)):
        click.echo(line)
    for kind, key in (("Warning", "warnings"), ("Note", "advice")):
        for text in summary[key] if key == "warnings" or not summary["predicted_with"] else ():
            click.echo(
                "\n" + textwrap.fill(f"{kind}: {text}", min(width, 100), break_on_hyphens=False)
            )


def _facts(summary: dict[str, Any]) -> Iterator[str]:
    yield f"Result     {summary['result']}"
    for note in summary["notes"]:
        yield f"Input      {note}"
    if groups := summary["groups"]:
        yield f"Groups     {listing(groups)}"
    yield f"Rows       {summary['n_used']:,} used, {summary['n_left_out']:,} left out"
    if summary["predicted_with"]:
        yield f"Model      {summary['predicted_with']}, m = {summary['m']:g}"
    else:
        state = "converged" if summary["converged"] else "NOT converged"
        yield f"m          {summary['m']:g} ({summary['m_reason']})"
        yield f"Fit        {state} after {summary['n_passes']} passes over the data"
        yield f"Objective  {summary['objective']:.9g}"
    yield f"Time       {summary['seconds']:.1f} s"


def _clusters(summary: dict[str, Any], width: int) -> Iterator[str]:
    """A table of sizes and centres, with as many features as fit."""
    sizes, centers = (summary[key][:_MOST_CLUSTERS_SHOWN] for key in ("sizes", "centers"))
    columns = [
        ["cluster", *map(str, range(len(sizes)))],
        ["rows", *(f"{size:,}" for size in sizes)],
        ["share", *(f"{size / max(summary['n_used'], 1):.1%}" for size in sizes)],
    ]
    n_fixed = len(columns)
    for name, values in zip(summary["features"], zip(*centers, strict=True), strict=True):
        column = [_heading(name), *_numbers(values)]
        if sum(max(map(len, each)) + 2 for each in (*columns, column)) > width + 2:
            break
        columns.append(column)
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        yield "  ".join(cell.rjust(size) for cell, size in zip(row, widths, strict=True))

    hidden = {
        "features": len(summary["features"]) - (len(columns) - n_fixed),
        "clusters": len(summary["sizes"]) - len(sizes),
    }
    if more := " and ".join(f"{count:,} more {kind}" for kind, count in hidden.items() if count):
        yield f"({more}: see --json)"


def _heading(name: str) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def _numbers(values: tuple[float, ...]) -> list[str]:
    """One feature's centres, with the decimals that it takes to tell them apart."""
    largest = max(map(abs, values))
    span = max(max(values) - min(values), largest * 1e-6) or 1
    decimals = max(3 - math.floor(math.log10(span)), 0)
    if decimals > 8 or largest >= 1e10:
        return [f"{value:.4e}" for value in values]
    return [f"{value:z.{decimals}f}" for value in values]
