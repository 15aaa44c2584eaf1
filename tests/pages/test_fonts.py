import warnings

import matplotlib
import pytest

from bmt_gym.io.files import write_png
from bmt_gym.plotting import font_notes
from bmt_gym.plotting.figure import Figure, figure_file


@pytest.mark.parametrize(
    ("name", "families", "n_notes"),
    [
        ("Café σ Жук\x1b", ["DejaVu Sans"], 0),
        ("对照 नियंत्रण", ["DejaVu Sans"], 1),
        ("⌖", ["DejaVu Sans"], 1),
        ("⌖", ["DejaVu Sans", "STIXGeneral"], 0),
    ],
)
def test_missing_letters_get_one_note_and_no_warning(tmp_path, name, families, n_notes):
    with matplotlib.rc_context({"font.family": families}), warnings.catch_warnings(action="error"):
        assert len(font_notes(["plain", name, name])) == n_notes
        figure = Figure(figsize=(2, 1), layout="constrained")
        figure.suptitle(name)
        write_png(figure, tmp_path / "names.png")
        assert figure_file(figure, "pdf").startswith(b"%PDF")
