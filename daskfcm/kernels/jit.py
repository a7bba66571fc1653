"""Numba's settings, and a cache of compiled kernels that processes can share."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import platformdirs
from filelock import FileLock, Timeout
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload

from daskfcm import plugins
from daskfcm.errors import logger

# Kernels allocate nothing, so they can do without Numba's reference counting.
_SETTINGS = {"nogil": True, "error_model": "numpy", "_nrt": False}


class _StepLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """Left to the kernel. Alone, a step's loops would be unrolled until registers spill."""


class _StepCompiler(Compiler):
    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _StepLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().define_pipelines()


_INLINED = {**_SETTINGS, "forceinline": True, "pipeline_class": _StepCompiler}


def step(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function into the kernels that call it, so that vectors stay in registers."""
    dispatcher = numba.njit(**_INLINED, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)
    # Numba would compile it again for each constant, such as strip 0. Inlining folds those anyway.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: template(
        [*map(numba.types.unliteral, kinds)], named
    )
    return dispatcher


def replaceable(default: Callable[..., Any]) -> Callable[..., Any]:
    """A step whose first argument is a named tuple. A method of the same name takes its place.

    Failing that, one of the centres' does, which is how another form of rows is measured.
    """

    @overload(default, strict=False, jit_options=_INLINED)
    def implementation(rule: Any, tile: Any, strip: Any, centers: Any, rest: Any) -> Any:
        for_form = getattr(centers.instance_class, default.__name__, default)
        return getattr(rule.instance_class, default.__name__, for_form)

    return default


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, and keep the result on disk if there is a place."""
    dispatcher = numba.njit(**_SETTINGS, no_cfunc_wrapper=True)(function)
    # Numba looks up a new argument's type in tables that a compiling thread may be adding to.
    dispatcher.typeof_pyval = global_compiler_lock(dispatcher.typeof_pyval)
    if _CACHE is None:
        return dispatcher

    default, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_CACHE)
    try:
        dispatcher.enable_caching()
    finally:
        numba.config.CACHE_DIR = default

    unguarded = dispatcher.compile

    def compile_in_turn(signature: Any) -> Any:
        # Processes that write the cache at the same moment can corrupt it.
        with FileLock(_CACHE / f"{function.__name__}.lock", fallback_to_soft=False):
            return unguarded(signature)

    dispatcher.compile = compile_in_turn
    return dispatcher


def _cache_folder() -> Path | None:
    """A folder named after all the kernels' source: Numba notices changes to one file only."""
    package = Path(__file__).parents[1]
    patterns = ("kernels/**/*.py", "solver/method.py", "variants/*.py")
    files = sorted(path for pattern in patterns for path in package.glob(pattern)) + plugins.files()
    source = b"".join(path.read_bytes() for path in files)
    root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("daskfcm"))
    folder = root / hashlib.sha256(source).hexdigest()[:16]
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Some clusters' file systems have no locks, and without them the cache is not safe.
        with suppress(Timeout), FileLock(folder / "trial.lock", timeout=0, fallback_to_soft=False):
            pass
    except OSError as error:
        logger.info("Kernels are not cached in %s: %s. Set NUMBA_CACHE_DIR.", folder, error)
        return None
    return folder if os.access(folder, os.W_OK) else None


_CACHE = _cache_folder()
