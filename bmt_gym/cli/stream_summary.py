"""A comparison on a stream, as the terminal shows it."""

from collections.abc import Iterator

from ..evidence.sequences import choose_sequence
from ..streams.results import StreamComparison
from .console import show, table
from .summary import common_notes, format_rate


def show_stream(name: str, comparison: StreamComparison, notes_only: bool) -> None:
    """Print the table and its notes; or, beside JSON, just the notes, on standard error."""
    scenario, summaries = comparison.scenario, comparison.summaries
    if not notes_only:
        rows = table("method", "pulls", "BDR", "FDR", "mFDR")
        for summary in summaries:
            bdr = format_rate(summary.bdr, summary.bdr_error)
            fdr = format_rate(summary.fdr, summary.fdr_error)
            rows.add_row(summary.method, f"{summary.pulls:,.0f}", bdr, fdr, f"{summary.mfdr:.3f}")
        show(
            f"{name}: {scenario.n_experiments:,} experiments of up to {scenario.n_arms:,} arms, "
            f"ε = {scenario.assumptions.epsilon:g}, FDR level {scenario.fdr:g}, "
            f"{summaries[0].trials:,} trials, seed {comparison.seed}",
            rows,
            "BDR is the share of non-null experiments won by a best arm; ± is one standard error.",
            f"Pulls are for the whole stream, at up to {scenario.budget:,} an experiment. "
            f"Here auto is the {choose_sequence(scenario.assumptions)} confidence sequence.",
        )
    show(*_notes(comparison), *common_notes(comparison), stderr=notes_only)


def _notes(comparison: StreamComparison) -> Iterator[str]:
    for label, outcome in comparison.outcomes.items():
        spent = (outcome.rejections["pulls"] == comparison.scenario.budget).mean()
        if spent >= 0.1:
            yield f"{label} ran out of budget in {spent:.0%} of the experiments."
