"""A comparison on a stream, as the terminal shows it."""

from ..evidence.sequences import choose_sequence
from ..study import StreamComparison
from .console import show, table
from .summary import format_rate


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
    show(*_notes(comparison), stderr=notes_only)


def _notes(comparison: StreamComparison) -> list[str]:
    scenario, notes = comparison.scenario, list(comparison.cautions)
    for summary in comparison.summaries:
        label = summary.method
        if summary.fdr - 2 * (summary.fdr_error or 0) > scenario.fdr and summary.trials > 1:
            notes.append(f"{label} did not keep the FDR under {scenario.fdr:g}.")
        spent = (comparison.outcomes[label].rejections["pulls"] == scenario.budget).mean()
        if spent >= 0.1:
            notes.append(f"{label} ran out of budget in {spent:.0%} of the experiments.")
    if scenario.replay is not None and (skipped := scenario.replay.measurements.skipped):
        notes.append(f"Rows skipped for an empty cell: {skipped:,}.")
    return notes
