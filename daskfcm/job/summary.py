"""What a result says about itself, as plain values."""

from typing import Any

from daskfcm.store.reader import open_result
from daskfcm.urls import absolute, redacted


def summarise(location: str) -> dict[str, Any]:
    result = open_result(location)
    sizes = result["sizes"].to_numpy().tolist()
    n_used = sum(sizes) + result.attrs["n_noise"]
    return {
        "result": redacted(absolute(location)),
        **result.attrs,
        "n_used": n_used,
        "n_left_out": result.attrs["n_rows"] - n_used,
        "features": [str(name) for name in result["feature"].to_numpy()],
        "sizes": sizes,
        "centers": result["centers"].to_numpy().tolist(),
    }
