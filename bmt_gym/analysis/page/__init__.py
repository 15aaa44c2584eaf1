"""An analysis as one self-contained page, whose size is bounded however many arms there are."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import __version__
from ...checks import printable
from ...pages import Grid, render
from ..checks.confounding import FAULT as DRIFT
from ..checks.shared_errors import FAULT as SHARED_ERROR
from ..wording import arm_rows, plan_rows, quoted, replay_rows, replay_summary
from .methods import WORKS, assumptions, methods

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_HITS, _RUNNERS_UP, _MOST_PLANNED, _LONGEST_NOTE = 2000, 10, 768, 1000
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
    figures: Mapping[str, "Figure"],
    saved: Sequence[str] = (),
    earlier: Sequence[str] | None = None,
) -> str:
    """`saved` names the files beside the page, and `earlier` the versions of earlier runs."""
    file, options = analysis.source.file, analysis.options
    source = file.name if file and file.name != "-" else None
    call = [repr(source) if source else "table", *(f"{k}={v!r}" for k, v in options.given.items())]
    if analysis.ending.earlier:  # the folder says which rows are the final round
        call.append(f"folder={Path(options.folder).resolve().name!r}")
    return page(
        analysis,
        figures,
        saved,
        f"Analysis of {printable(source, 100)}" if source else "Analysis",
        assumptions(analysis),
        methods(analysis, list(dict.fromkeys([*(earlier or ()), __version__]))),
        checks=_checks(analysis, earlier is not None),
        can_plan=not (options.experiment or options.running or analysis.ending.is_over),
        asked=options.next,
        planned=len(analysis.planned),
        plan=_grid(plan_rows(analysis), _MOST_PLANNED) if analysis.planned else None,
        plan_file=next((name for name in saved if name.startswith("next-")), None),
        replay=_grid(replay_rows(analysis)) if analysis.replay else None,
        replay_summary=replay_summary(analysis) if analysis.replay else "",
        call=printable(f"bmt_gym.analyze({', '.join(call)})", 5000),
    )


def page(
    result: Any,
    figures: Mapping[str, "Figure"],
    saved: Sequence[str],
    title: str,
    clauses: Iterable[str],
    paragraph: str,
    **sections: Any,
) -> str:
    """For `discover`'s result too, which has none of the `sections` that are about a table."""
    evidence = "An e-value is the evidence against having no such effect: more is stronger."
    if result.p_values is not None:
        evidence = "A p-value is exact, and includes any earlier rounds: less is stronger."
    return render(
        "analysis/page/analysis.html",
        title=title,
        headline=printable(result.headline, _LONGEST_NOTE),
        notes=[printable(note, _LONGEST_NOTE) for note in result.notes],
        **_arms(result),
        meanings=f"{result.wording.estimate} {evidence} {result.interval_note}",
        figures=[_picture(name, each) for name, each in figures.items() if is_shown(result, name)],
        assumptions=[f"{clause[0].upper()}{clause[1:]}." for clause in clauses],
        methods=paragraph,
        references=[work for citation, work in WORKS.items() if citation in paragraph],
        saved=saved,
        versions={"bmt-gym": __version__},
        **dict.fromkeys(("checks", "can_plan", "replay", "call")) | sections,
    )


def _checks(analysis: Any, follows: bool) -> list[tuple[str, str, str]]:
    """For each fault that was looked for: what it is, the outcome, and any detail."""
    ids, outcomes = analysis.options.id, dict(analysis.outcomes)
    faults, nothing = {fault for fault, _ in outcomes}, "nothing is measured yet" * (not outcomes)
    for fault in [
        SHARED_ERROR,
        *[DRIFT] * (analysis.lifts is not None and not analysis.options.block),
    ]:
        outcomes |= {} if fault in faults else {(fault, nothing or "no column could show it"): []}
    outcomes["A record appears twice", "" if ids else "no --id was given"] = ids
    change = "The test, the arms or earlier measurements changed since the last run"
    outcomes[change, "" if follows else "this folder has no earlier measurements"] = []
    return [
        (fault, "Could not be checked", f"{quoted(columns)}{': ' * bool(columns)}{blind}")
        if blind
        else (fault, "No sign of it", f"in {quoted(columns)}" * bool(columns))
        for (fault, blind), columns in outcomes.items()
    ]


def _arms(analysis: Any) -> dict[str, Any]:
    header, *rows = arm_rows(analysis)
    order = analysis.ranking
    found, weakness = analysis.rejected[order], analysis.weakness[order]
    others = np.flatnonzero(~found)
    others = others[np.argsort(np.round(weakness[others], 9), kind="stable")[:_RUNNERS_UP]]
    hits = [header, *(rows[place] for place in np.flatnonzero(found))]
    rest = [header, *(rows[place] for place in others), *rows[found.size :]]
    if analysis.question.direction != "both":
        hits = [row[:-1] for row in hits]  # the decision would say the same in every row
    if {row[-1] for row in rest[1:]} == {"not found"}:
        rest = [row[:-1] for row in rest]
    return {
        "hits": _grid(hits, _MOST_HITS),
        "others": _grid(rest),
        "not_found": int((~found).sum()),
        "runners_up": others.size,
    }


def _grid(rows: Sequence[Sequence[str]], most: int | None = None) -> Grid:
    """From rows of text, of which the first is the header."""
    (header, *body), most = rows, most or len(rows)
    columns = {name: [row[at] or None for row in body[:most]] for at, name in enumerate(header)}
    return Grid.of(columns, most)._replace(total=len(body))


def _picture(name: str, figure: "Figure") -> dict[str, Any]:
    from ...plotting.figure import figure_file  # the command reads `methods`, and draws nothing

    svg = figure_file(figure, "svg", live_text=True)
    width = round(96 * figure.get_figwidth())
    return {"caption": _CAPTIONS[name], "svg": base64.b64encode(svg).decode(), "width": width}
