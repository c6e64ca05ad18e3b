"""The page's figures as SVG: the same bytes on every run, whatever the program's own style."""

# mypy: allow-untyped-calls

import io
import unicodedata
from collections.abc import Callable
from typing import Any

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font

from betahat.report.plots.library import default_style

_POINTS_PER_INCH, _RASTER_DPI = 72, 130


class _Renderer(RendererSVG):
    """As under svg.fonttype="none" and a fixed svg.hashsalt, which are settings of the process."""

    def __init__(self, width: float, height: float, stream: io.StringIO) -> None:
        self._n_ids = 0
        metadata: Any = {"Date": None, "Creator": None}
        super().__init__(width, height, stream, image_dpi=_RASTER_DPI, metadata=metadata)

    def _make_id(self, kind: str, content: object) -> str:
        self._n_ids += 1
        return f"{kind}{self._n_ids}"

    def _draw_text_as_path(self, *arguments: Any) -> None:
        """Text stays text, so the browser's fonts cover any script."""
        self._draw_text_as_text(*arguments)

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        """Letters that our font lacks are measured by stand-ins, as they would cause a warning."""
        font = get_font(findfont(prop))
        known = (letter if font.get_char_index(ord(letter)) else _stand_in(letter) for letter in s)
        return super().get_text_width_height_descent("".join(known), prop, ismath)


def _stand_in(letter: str) -> str:
    return "W" if unicodedata.east_asian_width(letter) in ("W", "F") else "n"


class _Canvas(FigureCanvasBase):
    """It lends the layout the renderer that will draw the figure."""

    def __init__(self, figure: Figure, renderer: MixedModeRenderer) -> None:
        super().__init__(figure)
        self._renderer = renderer

    def get_renderer(self) -> MixedModeRenderer:
        return self._renderer


def as_svg(draw: Callable[[], Figure]) -> bytes:
    with default_style():
        figure, stream = draw(), io.StringIO()
        figure.set_dpi(_POINTS_PER_INCH)
        width, height = figure.get_size_inches()
        vector = _Renderer(width * _POINTS_PER_INCH, height * _POINTS_PER_INCH, stream)
        renderer: Any = MixedModeRenderer(figure, width, height, _RASTER_DPI, vector)
        _Canvas(figure, renderer)
        figure.draw(renderer)
        renderer.finalize()
    return stream.getvalue().encode(errors="backslashreplace")
