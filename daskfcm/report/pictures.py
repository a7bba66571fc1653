"""Figures as text that a page can hold."""

import base64
import io
import warnings
from dataclasses import dataclass

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

_DPI = 150
_QUALITIES = (90, 70, 40, 10)


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    source: str  # a data URL
    is_wide: bool = False


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), dpi=_DPI, layout="constrained")


def as_vectors(figure: Figure) -> str:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return _data_url("svg+xml", file.getvalue())


def as_pixels(figure: Figure, most_bytes: int) -> str:
    """Exact if that fits in `most_bytes`, which a speckled map may not."""
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    image = Image.frombytes("RGBA", size, pixels).convert("RGB")
    for options in ({"lossless": True, "quality": 0}, *({"quality": q} for q in _QUALITIES)):
        image.save(file := io.BytesIO(), "webp", method=1, **options)
        if file.tell() <= most_bytes:
            break
    return _data_url("webp", file.getvalue())


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
