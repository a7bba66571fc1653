"""Compiling the kernels: their cache, and other processors than this one."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import oracle
import pytest

from daskfcm.kernels.simd.vectors import VECTOR_BYTES


def _in_new_processes(count, before="", **environment):
    script = (
        "import numpy as np; from daskfcm.block import Block;"
        "from daskfcm.kernels.frame import Frame;"
        "from daskfcm.kernels.statistics import weighted_sums;"
        "from daskfcm.solver.method import FuzzyRule;"
        "X = np.arange(3000, dtype='f4').reshape(-1, 3) % 7;"
        "found, _ = weighted_sums(Block(X), Frame.identity(3, X.dtype), FuzzyRule(1.5), X[:3]);"
        "print(found.objective)"
    )
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", before + script],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
        )
        for _ in range(count)
    ]
    X = np.arange(3000).reshape(-1, 3) % 7
    for process in processes:
        found = float(process.communicate()[0])
        assert found == pytest.approx(oracle.objective(X, X[:3], 1.5), rel=1e-5)


def test_processes_that_compile_at_once_leave_a_sound_cache(tmp_path):
    _in_new_processes(3, NUMBA_CACHE_DIR=str(tmp_path))
    assert len(list(tmp_path.rglob("*.nbc"))) == 1
    _in_new_processes(1, NUMBA_CACHE_DIR=str(tmp_path))


def test_works_with_nowhere_to_cache(tmp_path):
    (tmp_path / "file").touch()
    _in_new_processes(1, NUMBA_CACHE_DIR=str(tmp_path / "file" / "cache"))


@pytest.mark.parametrize("code", ["ENOSYS", "ENOLCK", "ENOTSUP"])
def test_compiles_where_files_cannot_be_locked(tmp_path, code):
    failing = (
        "import errno, fcntl; from unittest.mock import Mock;"
        f"fcntl.flock = Mock(side_effect=OSError(errno.{code}, 'no locks'));"
    )
    _in_new_processes(1, failing, NUMBA_CACHE_DIR=str(tmp_path))
    assert not list(tmp_path.rglob("*.nbc"))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names x86 processors")
@pytest.mark.parametrize(("name", "features"), [("generic", ""), ("haswell", "+avx2,+fma")])
def test_every_kernel_on_narrower_vectors(name, features):
    """This process tests the widest that the processor has."""
    if features and VECTOR_BYTES < 256:
        pytest.skip("this processor has nothing wider, and may lack AVX2")
    tests = Path(__file__).with_name("test_kernels.py")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", tests],
        env=os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
