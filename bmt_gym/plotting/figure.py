"""The class of all our figures."""

import io
import warnings
from typing import Any

import matplotlib.figure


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
