"""Starting or joining the cluster that a job names."""

import json
import logging
import os
import shlex
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import dask.config
from dask.utils import parse_bytes

from daskfcm.deploy.config import BATCH_SYSTEMS, ClusterConfig
from daskfcm.deploy.needs import Needs, Workers
from daskfcm.deploy.supervisor import Supervisor
from daskfcm.deploy.tls import contain_tls_errors
from daskfcm.errors import DaskFCMError, blaming, optional
from daskfcm.execution.machine import cpu_count, memory_size
from daskfcm.execution.progress import Progress
from daskfcm.execution.runners import Cluster, Runner, Threads

if TYPE_CHECKING:
    from distributed import Client

# Below this, starting worker processes takes longer than the fit.
LARGE_INPUT_BYTES = 2**31
_ROOMY_WORKER_BYTES = 600 * 10**6

_PRIVATE = "127.0.0.1:0"
_DASHBOARD = {"dashboard_address": _PRIVATE}
_LOOPBACK = {"host": "127.0.0.1", "worker_dashboard_address": _PRIVATE, **_DASHBOARD}
_WORKER_SETTINGS = {
    # A worker holds nothing worth spilling, so pausing it would free no memory.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    # These wake many times a second, and take a few percent of the cores between them.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    # These workers do nothing else, so they can keep chunks' memory from one task to the next.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.nanny.pre-spawn-environ.MALLOC_ARENA_MAX": 1,
}
# Dask retires a worker that is absent 15 s after a death, even if it is restarting after another.
# A batch system needs that, to replace the job, but a local worker always comes back.
_LOCAL_SETTINGS = {"distributed.deploy.lost-worker-timeout": "365 days"}


@contextmanager
def connect(config: ClusterConfig, needs: Needs, progress: Progress) -> Iterator[Runner]:
    """A runner. A cluster that this starts is shut down on the way out, after an error too."""
    if config.type not in BATCH_SYSTEMS and (config.scale or config.adapt):
        raise DaskFCMError(f"scale and adapt are for batch systems, not for '{config.type}'.")
    if config.type == "threads":
        if config.options:
            raise DaskFCMError("A cluster of 'threads' takes no options. Set --n-jobs instead.")
        yield Threads(config.n_jobs)
        return

    from distributed import Client

    contain_tls_errors()
    with ExitStack() as stack:
        if config.type == "scheduler":
            client = stack.enter_context(_joined(config.options))
        else:
            needs.require_memory(expected_workers(config, needs))
            stack.enter_context(dask.config.set(_WORKER_SETTINGS))
            stack.enter_context(_environment_restored())
            with blaming(f"Cannot start the {config.type} cluster"):
                cluster = stack.enter_context(_started(config, needs))
                client = stack.enter_context(Client(cluster, set_as_default=False))
        supervisor = Supervisor(client, config, needs, progress)
        supervisor.start()
        yield Cluster(client, supervisor.supervise, config.n_jobs)


@contextmanager
def _environment_restored() -> Iterator[None]:
    """Starting workers sets their variables, such as OMP_NUM_THREADS, in this process too."""
    names = dask.config.get("distributed.nanny.pre-spawn-environ").keys() | {"PYTHONHASHSEED"}
    before = {name: os.environ[name] for name in names if name in os.environ}
    try:
        yield
    finally:
        for name in names:
            os.environ.pop(name, None)
        os.environ.update(before)


def expected_workers(config: ClusterConfig, needs: Needs) -> Workers:
    """The workers that a cluster will have, found without starting any."""
    with blaming(f"The options of the {config.type} cluster are wrong"):
        if config.type == "threads":
            return Workers(1, *Threads(config.n_jobs).resources(), never_pause=True)
        if config.type == "local":
            return _local_workers(config.options, needs)
        if config.type == "ssh":
            given = config.options.get("worker_options", {})
            count = (len(config.options.get("hosts", ())) - 1) * given.get("n_workers", 1)
            limit = given.get("memory_limit")
            is_size = isinstance(limit, str) and limit != "auto"  # a number may be a share
            return Workers(
                count, given.get("nthreads", 1), parse_bytes(limit) if is_size else None, True
            )
        if config.type == "scheduler":
            with _joined(config.options) as client:
                found = client.scheduler_info(n_workers=-1)["workers"].values()
            alike = (Workers(len(found), each["nthreads"], each["memory_limit"]) for each in found)
            return max(alike, key=lambda each: each.threads, default=Workers(None, 1, None))
        return _batch_workers(config)


def _joined(options: dict[str, Any]) -> AbstractContextManager[Client]:
    from distributed import Client, get_worker, worker_client

    if not options:
        with suppress(ValueError):
            get_worker()  # a submitted job runs as a task, and stays on its worker's cluster
            return worker_client()
    if (file := options.get("scheduler_file")) and not os.path.exists(file):
        raise DaskFCMError(f"There is no scheduler file {file}. Start the scheduler first.")
    if not (file or options.get("address") or dask.config.get("scheduler-address", None)):
        raise DaskFCMError(
            "No scheduler is named. Put 'address' or 'scheduler_file' under the cluster's options, "
            "or set DASK_SCHEDULER_ADDRESS."
        )
    client = Client.__new__(Client)  # one that fails must be closed, or it holds up the exit
    try:
        Client.__init__(client, **{"timeout": 10, **options, "set_as_default": False})
    except Exception as error:
        with suppress(Exception):
            client.close()
        raise DaskFCMError(
            f"Cannot reach the scheduler: {error}\nCheck its address. If it uses TLS, that starts "
            "with tls://, and the cluster file needs 'security' with certificates that it trusts."
        ) from error
    return client


def _started(config: ClusterConfig, needs: Needs) -> AbstractContextManager[Any]:
    if config.type == "local":
        return _local_cluster(config.options, needs)
    return _ssh_cluster(config.options) if config.type == "ssh" else _batch_cluster(config)


@contextmanager
def _local_cluster(given: dict[str, Any], needs: Needs) -> Iterator[Any]:
    from distributed import LocalCluster

    workers = _local_workers(given, needs)
    defaults = {"threads_per_worker": 1, "silence_logs": logging.CRITICAL, **_LOOPBACK}
    sizes = {"n_workers": workers.count, "memory_limit": workers.memory_limit}

    def start() -> Any:
        # A terminal sends Ctrl-C to the workers too. They inherit this mask, and leave it to us.
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        return stack.enter_context(LocalCluster(**defaults | given | sizes))

    # Dask cannot close a cluster whose start or close was interrupted, so another thread does both.
    stack = ExitStack()
    with dask.config.set(_LOCAL_SETTINGS), ThreadPoolExecutor(1) as keeper:
        try:
            yield keeper.submit(start).result()
        finally:
            keeper.submit(stack.close).result()


def _local_workers(given: dict[str, Any], needs: Needs) -> Workers:
    """One single-threaded worker for each core, as far as the memory goes."""
    memory = memory_size() * 4 // 5  # the rest is for this process and the page cache
    one = Workers(1, given.get("threads_per_worker", 1), None, never_pause=True)
    roomy = max(_ROOMY_WORKER_BYTES, needs.least_limit(one))
    count = given.get("n_workers") or max(min(cpu_count() // one.threads, memory // roomy), 1)
    limit = given.get("memory_limit", "auto")
    limit = memory // count if limit == "auto" else parse_bytes(limit or 0)
    return replace(one, count=count, memory_limit=limit)


def _ssh_cluster(given: dict[str, Any]) -> Any:
    from distributed import SSHCluster

    optional("asyncssh", "ssh", "An SSH cluster")
    if not isinstance(hosts := given.get("hosts"), list) or len(hosts) < 2:
        raise DaskFCMError("'hosts' must list the scheduler's host, and then each worker's.")
    # The hosts outlive a driver that is killed, so they must end by themselves.
    defaults = {
        "scheduler_options": {"port": 0, "idle_timeout": "1 hour", **_DASHBOARD},
        "worker_options": {"death_timeout": 60, **_DASHBOARD},
    }
    remote = {name: values | given.get(name, {}) for name, values in defaults.items()}
    if "'" in json.dumps(remote):  # SSHCluster puts them between single quotes, for a shell
        raise DaskFCMError("scheduler_options and worker_options cannot hold an apostrophe.")
    return SSHCluster(**{"remote_python": shlex.quote(sys.executable), **given, **remote})


@contextmanager
def _batch_cluster(config: ClusterConfig) -> Iterator[Any]:
    from distributed import Security

    jobqueue = optional("dask_jobqueue", "jobqueue", f"A {config.type.upper()} cluster")
    extra = ["--dashboard-address", _PRIVATE, *(_batch_option(config, "worker_extra_args") or ())]
    scheduler = _DASHBOARD | (_batch_option(config, "scheduler_options") or {})
    options = config.options | {"worker_extra_args": extra, "scheduler_options": scheduler}
    if isinstance(security := options.get("security"), dict):
        options["security"] = Security(**security)
    cluster = getattr(jobqueue, f"{config.type.upper()}Cluster")(**options)

    async def submit_jobs() -> None:
        if config.scale or not cluster.worker_spec:
            cluster.scale(**config.scale or {"jobs": 1})
        await cluster  # raises what the queue refuses

    try:
        cluster.sync(submit_jobs)
        if config.adapt:
            cluster.adapt(**{"minimum": config.min_workers} | config.adapt)
        yield cluster
    finally:
        with suppress(AssertionError):  # that a job which the queue refused is not "closed"
            cluster.close()


def _batch_workers(config: ClusterConfig) -> Workers:
    optional("dask_jobqueue", "jobqueue", f"A {config.type.upper()} cluster")
    from distributed.deploy.utils import nprocesses_nthreads

    cores, memory = _batch_option(config, "cores"), _batch_option(config, "memory")
    if not (cores and memory):
        raise DaskFCMError("Put 'cores' and 'memory', for one job, under the cluster's options.")
    processes = _batch_option(config, "processes") or nprocesses_nthreads(cores)[0]
    jobs = config.scale.get("jobs") or config.adapt.get("maximum_jobs")
    count = jobs * processes if jobs else config.scale.get("n") or config.options.get("n_workers")
    return Workers(count, max(cores // processes, 1), parse_bytes(memory) // processes)


def _batch_option(config: ClusterConfig, name: str) -> Any:
    """An option from the cluster file, or else from the site's Dask configuration."""
    section = config.options.get("config_name", config.type)
    return config.options.get(name, dask.config.get(f"jobqueue.{section}.{name}", None))
