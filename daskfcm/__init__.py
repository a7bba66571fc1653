"""Fuzzy c-means for data of any size, on Dask, with results in Zarr."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from daskfcm.errors import DaskFCMError, DaskFCMWarning

if TYPE_CHECKING:
    from daskfcm.estimator import FuzzyCMeans, load_model
    from daskfcm.result import Result, open_result, run

__version__ = "0.4.0"
__all__ = [
    "DaskFCMError",
    "DaskFCMWarning",
    "FuzzyCMeans",
    "Result",
    "load_model",
    "open_result",
    "run",
]


def __getattr__(name: str) -> Any:
    # Imported on first use: the command line and the workers have no need of scikit-learn.
    if name in __all__:
        home = "estimator" if name in ("FuzzyCMeans", "load_model") else "result"
        return getattr(import_module(f"daskfcm.{home}"), name)
    raise AttributeError(f"module 'daskfcm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
