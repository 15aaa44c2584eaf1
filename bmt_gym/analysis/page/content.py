"""Gathers what the page shows. Its size is bounded, however many arms there are."""

import base64
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import __version__
from ...checks import printable
from ...pages.figures import figure_file
from ...pages.grids import Grid
from ...pages.templates import render
from ..provenance import Provenance
from ..text_tables import arm_rows, plan_rows, replay_rows, replay_summary
from .checks import check_rows
from .methods import methods
from .promises import promises

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_HITS, _RUNNERS_UP, _MOST_PLANNED, _MOST_ROUNDS, _LONGEST_NOTE = 2000, 10, 768, 50, 1000
_CAPTIONS = {
    "analysis.png": "The arms with the strongest evidence, beside all the arms.",
    "forest.png": "The estimates and their intervals.",
    "plates-1.png": "Each plate's readings, against its controls.",
}


def is_shown(analysis: Any, picture: str) -> bool:
    """An empty forest is not, nor any heat maps past the first file's."""
    is_empty = picture == "forest.png" and np.isnan(analysis.lower).all()
    return picture in _CAPTIONS and not is_empty and bool(analysis.counts.any())


def analysis_page(
    analysis: Any,
    provenance: Provenance,
    figures: Mapping[str, "Figure"],
    saved: Sequence[str] = (),
) -> str:
    """`analysis` is an `Analysis` of any kind, and `saved` names the files beside the page."""
    version, file = __version__, analysis.layout.file
    source = file.name if file and file.name != "-" else None
    paragraph, references = methods(analysis, version)
    checks = list(check_rows(provenance, bool(analysis.counts.any())))
    is_replayed = bool(getattr(analysis, "replay", None))
    return render(
        "analysis/page/analysis.html",
        title=f"Analysis of {printable(source, 100)}" if source else "Analysis",
        headline=printable(analysis.headline, _LONGEST_NOTE),
        notes=[printable(note, _LONGEST_NOTE) for note in analysis.notes],
        **_arms(analysis),
        meanings=_meanings(analysis),
        figures=[_picture(name, figure) for name, figure in figures.items()],
        promises=list(promises(analysis.question, provenance)),
        checks=checks,
        can_plan="experiment" not in provenance.options,
        asked="next" in provenance.options,
        planned=len(analysis.planned),
        plan=_grid(plan_rows(analysis), _MOST_PLANNED) if analysis.planned else None,
        plan_file=next((name for name in saved if name.startswith("next-")), None),
        replay=_grid(replay_rows(analysis), _MOST_ROUNDS) if is_replayed else None,
        replay_summary=replay_summary(analysis) if is_replayed else "",
        methods=paragraph,
        references=references,
        call=_call(source, provenance),
        saved=saved,
        versions={"bmt-gym": version},
    )


def _arms(analysis: Any) -> dict[str, Any]:
    header, *rows = arm_rows(analysis)
    order = analysis.ranking
    found, strength = analysis.rejected[order], analysis.log_e_values[order]
    others = np.flatnonzero(~found)
    others = others[np.argsort(-np.round(strength[others], 9), kind="stable")[:_RUNNERS_UP]]
    hits = [header, *(rows[place] for place in np.flatnonzero(found))]
    rest = [header, *(rows[place] for place in others), *rows[found.size :]]
    if analysis.question.direction != "both":
        hits = [row[:-1] for row in hits]  # the decision would say the same in every row
    if {row[-1] for row in rest[1:]} == {"not found"}:
        rest = [row[:-1] for row in rest]
    return {
        "hits": _grid(hits, _MOST_HITS),
        "others": _grid(rest, len(rest)),
        "not_found": int((~found).sum()),
        "runners_up": others.size,
    }


def _grid(rows: Sequence[Sequence[str]], most: int) -> Grid:
    """From rows of text, of which the first is the header."""
    header, *body = rows
    columns = {name: [row[at] or None for row in body[:most]] for at, name in enumerate(header)}
    return Grid.of(columns, most)._replace(total=len(body))


def _meanings(analysis: Any) -> str:
    question, test = analysis.question, analysis.provenance.test
    if test == "ranks":
        estimate = "An estimate is the arm's median difference from the controls of its blocks."
    elif test == "groups":
        estimate = "A difference is the variant's mean less the control's."
    else:
        centre = "mean" if question.quantile is None else "sample quantile"
        values = "values" if question.control is None else "differences from the control"
        estimate = f"An estimate is the {centre} of the arm's {values}."
    is_robust = test != "ranks" and question.quantile is None and question.epsilon > 0
    return " ".join(
        [
            estimate,
            *["Means leave out gross outliers."] * is_robust,
            "An e-value is the evidence against having no such effect: more is stronger.",
            analysis.interval_note,
        ]
    )


def _picture(name: str, figure: "Figure") -> dict[str, Any]:
    with warnings.catch_warnings():  # the reader's fonts draw the names, not Matplotlib's
        warnings.filterwarnings("ignore", "Glyph .* missing")
        svg = figure_file(figure, "svg", live_text=True)
    width = round(96 * figure.get_figwidth())
    return {"caption": _CAPTIONS[name], "svg": base64.b64encode(svg).decode(), "width": width}


def _call(source: str | None, provenance: Provenance) -> str:
    options = (f"{name}={value!r}" for name, value in provenance.options.items())
    arguments = ", ".join([repr(source) if source else "table", *options])
    return printable(f"bmt_gym.analyze({arguments})", 5000)
