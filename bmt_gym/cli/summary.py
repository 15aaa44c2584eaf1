"""A comparison as the terminal shows it."""

from collections.abc import Iterator

from ..simulate.metrics import TARGET_TPR, Summary
from ..simulate.results import Comparison
from ..streams.results import StreamComparison
from .console import show, table

_STOPPING = {
    "budget": "Each trial ran to its budget of {:,} pulls.",
    "all-found": "Each trial stopped once every non-null arm was found, or at {:,} pulls.",
}


def show_comparison(name: str, comparison: Comparison, notes_only: bool) -> None:
    """Print the table and its notes; or, beside JSON, just the notes, on standard error."""
    scenario, summaries = comparison.scenario, comparison.summaries
    if not notes_only:
        rows = table("method", "pulls to target", "95% interval", "final TPR", "final FDR")
        for summary in summaries:
            rows.add_row(summary.method, *_cells(summary))
        show(
            f"{name}: {scenario.n_arms:,} arms, ε = {scenario.assumptions.epsilon:g}, "
            f"FDR level {scenario.fdr:g}, {summaries[0].trials:,} trials, seed {comparison.seed}",
            rows,
            f"The target is a mean TPR of {TARGET_TPR}; ± is one standard error.",
            _STOPPING[scenario.stop].format(scenario.budget),
        )
    show(*_notes(comparison), *common_notes(comparison), stderr=notes_only)


def _cells(summary: Summary) -> list[str]:
    low, high = summary.pulls_to_target_low, summary.pulls_to_target_high
    interval = "" if low is None else f"{low:,} to {high:,}" if high else f"{low:,} or more"
    return [
        _pulls(summary.pulls_to_target),
        interval,
        format_rate(summary.tpr, summary.tpr_error),
        format_rate(summary.fdr, summary.fdr_error),
    ]


def _pulls(pulls: int | None) -> str:
    return "never" if pulls is None else f"{pulls:,}"


def format_rate(mean: float | None, error: float | None) -> str:
    if mean is None:
        return "no effects"
    return f"{mean:.3f}" if error is None else f"{mean:.3f} ± {error:.3f}"


def _notes(comparison: Comparison) -> Iterator[str]:
    for summary in comparison.summaries:
        trials = comparison.outcomes[summary.method].trials
        if summary.pulls_to_target is None and summary.tpr is not None:
            yield (
                f"{summary.method} never reached the target: it found {trials['true'].mean():,.1f} "
                f"of {trials['non_nulls'].mean():,.5g} non-null arms on average."
            )


def common_notes(comparison: Comparison | StreamComparison) -> Iterator[str]:
    scenario = comparison.scenario
    yield from comparison.cautions
    if scenario.replay is not None and (skipped := scenario.replay.measurements.skipped):
        yield f"Rows skipped for an empty cell: {skipped:,}."
