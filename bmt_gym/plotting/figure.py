"""The class of all our figures, and their files, which are the same on every run."""

import io
import warnings
from typing import Any

import matplotlib.figure

# Fixed identifiers and no dates; journals want Type 42.
_STYLE: dict[Any, Any] = {"svg.hashsalt": "bmt-gym", "pdf.fonttype": 42}
UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_MOST_SHAPES = 1000


class Figure(matplotlib.figure.Figure):
    """Shows itself in a notebook. Matplotlib's own does so only once pyplot has been used."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Without a warning for each letter that the fonts lack: `font_notes` says it once."""
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "Glyph .* missing|Matplotlib currently does not support"
            )
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        with io.BytesIO() as file:
            self.savefig(file, format="png")
            return file.getvalue()


def figure_file(figure: matplotlib.figure.Figure, kind: str, live_text: bool = False) -> bytes:
    """As "svg" or "pdf". A crowd of points becomes one picture, which bounds the size.

    With `live_text`, an SVG holds words and not outlines, so the reader's fonts draw any script.
    """
    for points in (points for axes in figure.axes for points in axes.collections):
        if max(len(points.get_offsets()), len(points.get_paths())) > _MOST_SHAPES:  # type: ignore[arg-type]
            points.set_rasterized(True)
    style: Any = _STYLE | {"svg.fonttype": "none" if live_text else "path"}
    with io.BytesIO() as file, matplotlib.rc_context(style):
        figure.savefig(file, format=kind, dpi=150, metadata=UNDATED[kind])
        figure.set_layout_engine("none")  # laying it out once is enough
        return file.getvalue()
