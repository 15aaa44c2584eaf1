"""Figures as files that are the same on every run."""

import io
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Fixed identifiers and no dates; journals want Type 42.
_STYLE: dict[Any, Any] = {"svg.hashsalt": "bmt-gym", "pdf.fonttype": 42}
UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_MOST_SHAPES = 1000


def figure_file(figure: "Figure", kind: str, live_text: bool = False) -> bytes:
    """As "svg" or "pdf". A crowd of points becomes one picture, which bounds the size.

    With `live_text`, an SVG holds words and not outlines, so the reader's fonts draw any script.
    """
    import matplotlib

    for points in (points for axes in figure.axes for points in axes.collections):
        if max(len(points.get_offsets()), len(points.get_paths())) > _MOST_SHAPES:  # type: ignore[arg-type]
            points.set_rasterized(True)
    style: Any = _STYLE | {"svg.fonttype": "none" if live_text else "path"}
    with io.BytesIO() as file, matplotlib.rc_context(style):
        figure.savefig(file, format=kind, dpi=150, metadata=UNDATED[kind])
        figure.set_layout_engine("none")  # laying it out once is enough
        return file.getvalue()
