"""The class of all our figures."""

import io

import matplotlib.figure


class Figure(matplotlib.figure.Figure):
    """Shows itself in a notebook. Matplotlib's own does so only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        with io.BytesIO() as file:
            self.savefig(file, format="png")
            return file.getvalue()
