"""One job on each kind of cluster, against real servers. `.ci/services` prepares their network."""

import os
import pickle
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import jsonschema
import numpy as np
import oracle
import psutil
import pytest
import yaml
import zarr
from distributed import Client
from job.harness import (
    JOB,
    SMALL_JOB,
    chunks_in,
    daemon,
    essence,
    free_port,
    listens,
    read_until,
    s3_server,
    save,
    scheduler,
    succeeds,
    unbroken,
    until,
    worker,
)

from daskfcm.job.record import Record

pytestmark = pytest.mark.skipif(
    not os.environ.get("DASKFCM_SERVICES"),
    reason="they need root, SSH, SLURM and network namespaces: run .ci/services",
)

CONFIGS = Path(__file__).parents[2] / "cluster_configs"
BRIDGE = "10.77.0.1"


def sh(*command):
    return subprocess.check_output([*map(str, command)], text=True).strip()


def shipped(name, **options):
    config = yaml.safe_load((CONFIGS / f"{name}.yaml").read_text())
    return config | {"options": config["options"] | options}


def dask_processes():
    lines = (" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))
    return [line for line in lines if "distributed.cli" in line]


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save(tmp_path / "job.yaml", SMALL_JOB)


def test_local_cluster(daskfcm, job):
    daskfcm("run", job, "--cluster", CONFIGS / "local.yaml")
    assert essence("out.zarr") == unbroken(SMALL_JOB)


def test_scheduler_with_tls(daskfcm, job):
    request = ("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=dask")
    sh(*request, "-keyout", "client.key", "-out", "client.pem")
    os.link("client.pem", "ca.pem")
    tls = ("--tls-ca-file", "ca.pem", "--tls-cert", "client.pem", "--tls-key", "client.key")
    with (
        scheduler(*tls, "--scheduler-file", "scheduler.json", protocol="tls") as head,
        worker(head.address, *tls, "--protocol", "tls"),
    ):
        assert "needs 'security'" in daskfcm.fails("run", job, "--cluster", head.address)
        config = shipped("scheduler", address=head.address)
        daskfcm("run", job, "--cluster", save("address.yaml", config))

        config = shipped("scheduler", address=None, scheduler_file="scheduler.json")
        daskfcm("submit", job, "--cluster", save("file.yaml", config), "-o", "submitted.zarr")
        until(lambda: not Record("submitted.zarr").status().is_active)
    assert essence("out.zarr") == essence("submitted.zarr") == unbroken(SMALL_JOB)


def test_ssh(daskfcm, job, tmp_path):
    port = free_port()
    for key in ("host", "user"):
        sh("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    Path("known_hosts").write_text(f"[127.0.0.1]:{port} {Path('host.pub').read_text()}")
    os.makedirs("/run/sshd", exist_ok=True)
    passed = [f"{n}={os.environ[n]}" for n in ("PYTHONPATH", "NUMBA_CACHE_DIR") if n in os.environ]
    settings = {
        "ListenAddress": f"127.0.0.1:{port}",
        "AuthorizedKeysFile": tmp_path / "user.pub",
        "SetEnv": " ".join(["AWS_EC2_METADATA_DISABLED=true", *passed]),
        "PidFile": "none",
        "StrictModes": "no",
        "PasswordAuthentication": "no",
    }
    flags = [f"-o{name}={value}" for name, value in settings.items()]
    login = {"port": port, "client_keys": ["user"], "known_hosts": "known_hosts"}
    config = shipped(
        "ssh",
        hosts=["127.0.0.1"] * 3,
        connect_options=login | {"config": None, "agent_path": None, "passphrase": "hunter2"},
        scheduler_options={"host": "127.0.0.1"},
        worker_options={"host": "127.0.0.1", "nthreads": 1, "memory_limit": "1GB"},
    )
    with daemon("/usr/sbin/sshd", "-D", "-e", "-f", "/dev/null", "-h", tmp_path / "host", *flags):
        until(lambda: listens(port))
        done = daskfcm("run", save(job, SMALL_JOB | {"cluster": config | {"min_workers": 2}}))
        until(lambda: not dask_processes(), seconds=50)
    assert "Runs on 2 workers" in done.stderr
    assert essence("out.zarr") == unbroken(SMALL_JOB)
    assert "hunter2" not in done.stderr + Path("out.zarr/zarr.json").read_text()


@pytest.fixture
def slurm(job, tmp_path, monkeypatch):
    host = socket.gethostname().split(".")[0]
    os.mkdir("state")
    os.mkdir("spool")
    sh("mungekey", "-c", "-k", tmp_path / "munge.key")
    Path("cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    Path("slurm.conf").write_text(f"""
        ClusterName=test
        SlurmctldHost={host}(127.0.0.1)
        SlurmUser=root
        AuthInfo=socket=/run/munge.sock
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        StateSaveLocation={tmp_path}/state
        SlurmdSpoolDir={tmp_path}/spool
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU_Memory
        SlurmdParameters=config_overrides
        NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=4000
        PartitionName=normal Nodes=ALL Default=YES State=UP
    """)
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    files = {"key-file": "munge.key", "pid-file": "munge.pid", "seed-file": "munge.seed"}
    flags = [f"--{name}={tmp_path / file}" for name, file in files.items()]
    with daemon("munged", "-F", "-f", "--socket=/run/munge.sock", *flags):
        until(Path("/run/munge.sock").exists)
        with daemon("slurmctld", "-D", "-c"), daemon("slurmd", "-D"):
            until(lambda: listens(6817) and sh("sinfo", "-ho", "%t") == "idle")
            yield


def test_slurm(daskfcm, job, slurm):
    def config(sizing, **options):
        small = shipped("slurm", cores=1, processes=1, memory="1GB", interface="br0", **options)
        return save("slurm.yaml", small | {"scale": {}, "min_workers": 2} | sizing)

    two = {"scale": {"jobs": 2}}
    assert "partition" in daskfcm.fails("run", job, "--cluster", config(two, queue="misspelt"))
    daskfcm("submit", job, "--cluster", config(two))
    until(lambda: not Record("out.zarr").status().is_active)
    assert "Runs on 2 workers of a SLURMCluster" in daskfcm("logs", job).stdout
    assert essence("out.zarr") == unbroken(SMALL_JOB)
    until(lambda: not sh("squeue", "-h"), seconds=50)

    np.save("missing.npy", np.full((9, 2), np.nan))
    save(job, SMALL_JOB | {"input": "missing.npy", "output": "bad.zarr"})
    adaptive = config({"adapt": {"minimum_jobs": 2, "maximum_jobs": 2}})
    assert "is missing" in daskfcm.fails("run", job, "--cluster", adaptive)
    until(lambda: not sh("squeue", "-h"), seconds=50)


@contextmanager
def host(number):
    """A network namespace on the bridge: its address, and the prefix that runs a command in it."""
    name, address = f"host{number}", f"10.77.0.{number}"
    sh("ip", "netns", "add", name)
    try:
        sh("ip", "link", "add", name, "type", "veth", "peer", "name", "eth0", "netns", name)
        sh("ip", "link", "set", name, "master", "br0", "up")
        sh("ip", "-n", name, "address", "add", f"{address}/24", "dev", "eth0")
        for device in ("eth0", "lo"):
            sh("ip", "-n", name, "link", "set", device, "up")
        yield address, ("nsenter", f"--net=/run/netns/{name}")
    finally:
        sh("ip", "netns", "delete", name)


@contextmanager
def relays(port, hosts):
    """Brings the S3 server to a new port on this loopback and on each host's, until they stop."""
    with ExitStack() as stack:

        def relay(listen, target, within=()):
            ends = (f"TCP-LISTEN:{listen[1]},bind={listen[0]},fork,reuseaddr", f"TCP:{target}")
            stack.enter_context(daemon(*within, "socat", *ends, stderr=subprocess.DEVNULL))

        for address in ("127.0.0.1", BRIDGE):
            relay((address, 9000), f"127.0.0.1:{port}")
        for _, within in hosts:
            relay(("127.0.0.1", 9000), f"{BRIDGE}:9000", within)
        until(lambda: listens(9000))
        yield


def test_separate_hosts_on_s3_through_an_outage(daskfcm, job, monkeypatch):
    rows = oracle.blobs(3_000_000, 3, 4, std=3, dtype="f4")[0]
    zarr.create_array("X.zarr", data=rows, chunks=(250_000, 3))
    expected = unbroken(JOB | {"input": os.path.abspath("X.zarr")})
    save(job, JOB | {"input": "s3://bucket/X.zarr", "output": "s3://bucket/out.zarr"})
    with s3_server(monkeypatch) as s3, host(2) as first, host(3) as second, ExitStack() as stack:
        s3.put("X.zarr", "bucket/X.zarr", recursive=True)
        relayed = os.environ | dict.fromkeys(
            ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), "http://127.0.0.1:9000"
        )
        relayed["AWS_MAX_ATTEMPTS"] = "1"  # or botocore's own retries might bridge the gap
        log = stack.enter_context(open("cluster.log", "w"))
        head = stack.enter_context(scheduler(host=BRIDGE, stderr=log))
        for address, within in (first, second):
            options = {"host": address, "within": within, "env": relayed, "stderr": log}
            stack.enter_context(worker(head.address, **options))
        client = stack.enter_context(Client(head.address, set_as_default=False))
        client.wait_for_workers(2, timeout=120)

        with relays(s3.port, (first, second)):
            process = daskfcm.start("run", job, "--cluster", head.address, env=relayed)
            until(lambda: s3.exists("bucket/out.zarr/labels/c") or process.poll() is not None)
        graph = client.run_on_scheduler(
            lambda dask_scheduler: [pickle.dumps(t.run_spec) for t in dask_scheduler.tasks.values()]
        )
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(timeout=5)
        assert s3.exists("bucket/out.zarr/daskfcm-unfinished")
        with relays(s3.port, (first, second)):
            errors = succeeds(process)

        assert essence("s3://bucket/out.zarr") == expected
        assert any(b"bucket/out.zarr" in task for task in graph)
        stored = s3.cat(s3.find("bucket/out.zarr")).values()
        for content in (*graph, *stored, errors.encode(), Path("cluster.log").read_bytes()):
            assert b"dummy-secret" not in content


def test_a_killed_scheduler_and_then_the_same_command(daskfcm, job):
    port = free_port()
    command = ("run", save(job, JOB), "--cluster", f"tcp://127.0.0.1:{port}")
    with scheduler(port=port) as head, worker(head.address):
        process = daskfcm.start(*command)
        read_until(process, "Pass 2: 100%")
        head.kill()
        _, errors = process.communicate(timeout=120)
    assert process.returncode == 1
    assert "connection to the scheduler was lost" in errors and "Traceback" not in errors
    with scheduler(port=port) as head, worker(head.address):
        assert "Surveying" not in daskfcm(*command).stderr
    assert essence("out.zarr") == unbroken(JOB)


def test_a_worker_that_sees_other_storage_is_named(daskfcm, job):
    for folder, seed in {"data": 0, "stale": 1}.items():
        os.makedirs(f"{folder}/results")
        np.save(f"{folder}/X.npy", np.random.default_rng(seed).random((99, 2)))
    np.save("X.npy", np.load("data/X.npy"))
    script = 'mount --bind stale data && exec "$@"'
    with (
        scheduler() as head,
        worker(head.address, within=("unshare", "--mount", "sh", "-c", script, "sh")),
    ):
        flags = ("-c", 2, "--cluster", head.address, "-o")
        assert "sees other data in" in daskfcm.fails("fit", "data/X.npy", *flags, "out.zarr")
        assert "cannot see this run's" in daskfcm.fails("fit", "X.npy", *flags, "data/results/o")
        errors = daskfcm.fails("submit", job, *flags[2:], "data/results/o")
        assert "workers do not see" in errors


def test_a_full_disk_and_then_the_same_command(daskfcm, job):
    os.mkdir("disk")
    sh("mount", "-t", "tmpfs", "-o", "size=100m", "tmpfs", "disk")
    try:
        process = daskfcm.start(*(command := ("run", save(job, JOB), "-o", "disk/out.zarr")))
        until(lambda: chunks_in("disk/out.zarr"))
        subprocess.run(["cp", "/dev/zero", "disk/ballast"], stderr=subprocess.DEVNULL)
        _, errors = process.communicate(timeout=120)
        assert "No space left on device" in errors and "Traceback" not in errors
        assert "The same command continues" in errors
        os.unlink("disk/ballast")
        assert "Surveying" not in daskfcm(*command).stderr
        assert essence("disk/out.zarr") == unbroken(JOB)
    finally:
        sh("umount", "--lazy", "disk")


def strict(schema):
    """Makes an unknown key an error."""
    if "properties" in schema and not schema.get("x-kubernetes-preserve-unknown-fields"):
        schema.setdefault("additionalProperties", False)
    inner = (schema.get("items"), schema.get("additionalProperties"))
    for each in (*schema.get("properties", {}).values(), *inner):
        if isinstance(each, dict):
            strict(each)


def test_the_kubernetes_manifest_fits_the_operator_s_schema():
    definition = Path(os.environ["DASKFCM_OPERATOR_SCHEMAS"], "daskjob.yaml").read_text()
    schema = yaml.safe_load(definition)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    strict(schema["properties"]["spec"])
    validate = jsonschema.Draft4Validator(schema).validate
    text = (CONFIGS / "kubernetes/daskjob.yaml").read_text()
    validate(yaml.safe_load(text))
    with pytest.raises(jsonschema.ValidationError):
        validate(yaml.safe_load(text.replace("replicas", "replica")))


def test_the_kubernetes_cluster_file_finds_the_operator_s_scheduler(daskfcm, job):
    command = ("run", job, "--cluster", CONFIGS / "kubernetes/cluster.yaml")
    assert "No scheduler is named" in daskfcm.fails(*command)
    with scheduler() as head, worker(head.address):
        daskfcm(*command, env=os.environ | {"DASK_SCHEDULER_ADDRESS": head.address})
    assert essence("out.zarr") == unbroken(SMALL_JOB)
