"""Plans and submitted jobs on standard output."""

import json
import shlex
from dataclasses import asdict
from typing import TYPE_CHECKING

from daskfcm.cli.printing import echo
from daskfcm.redaction import redacted
from daskfcm.urls import absolute

if TYPE_CHECKING:
    from daskfcm.job.planning import Plan
    from daskfcm.job.record import Status


def print_plan(plan: Plan, as_json: bool) -> None:
    from dask.utils import format_bytes, format_time

    if as_json:
        echo(json.dumps(asdict(plan), indent=2))
        return
    workers, limit = plan.workers, plan.workers.memory_limit
    count = f"{workers.count or 'supposing 1'} worker{'s' * ((workers.count or 1) > 1)}"
    threads = f"{workers.threads} thread{'s' * (workers.threads > 1)}"
    passes = " to ".join(dict.fromkeys(map(str, plan.passes)))
    seconds = " to ".join(dict.fromkeys(map(format_time, plan.seconds)))
    lines = {
        "Input": f"{plan.n_rows:,} rows × {plan.n_features:,}, {format_bytes(plan.input_bytes)}",
        "Chunks": f"{plan.n_chunks:,} of up to {plan.chunk_rows:,} rows",
        "Output": f"up to {format_bytes(plan.output_bytes)}",
        "Cluster": f"{plan.cluster}: {count} × {threads}",
        "Memory": f"up to {format_bytes(plan.peak_bytes)} per worker"
        + (f", of {format_bytes(limit)}" if limit else ""),
        "Pass": f"about {format_time(plan.pass_seconds)}, at this machine's speed",
        "Time": f"roughly {seconds} for {passes} passes, after the cluster has started",
    }
    for name, text in lines.items():
        echo(f"{name:<10} {text}")


def print_accepted(output: str, driver: str) -> None:
    echo(f"Accepted, as {driver}. From any shell:")
    for command in ("status", "logs", "cancel"):
        echo(f"  daskfcm {command} {shlex.quote(redacted(absolute(output)))}")


def print_status(status: Status, as_json: bool) -> None:
    if as_json:
        echo(json.dumps({"state": status.state, "step": status.step, "driver": status.driver}))
        return
    echo(f"{status.state}  {status.step}".strip())
    if status.state in ("cancelled", "interrupted"):
        echo("Run or submit the same job again to continue it.")
