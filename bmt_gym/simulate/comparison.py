"""The results of a comparison on one multiple test."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..checks import check_whole
from ..core.method import Method
from ..evidence import make_evidence
from ..evidence.by_ranks import ByRanks
from ..fdr.rules import make_rule
from ..jit import Floats
from ..scenarios import Scenario
from ..scenarios.blocks import BlockSizes
from ..settings import unknown
from .audit import objection_to_ranks, scenario_cautions
from .intervals import rate_limits
from .metrics import TARGET_TPR, Gap, Summary, fdr_curve, summarise, target_gap, tpr_curve
from .outcome import Outcome
from .play import PULL, draws_items
from .problem import Chunk, problem_of, run_chunk
from .results import CURVE_POINTS, Results, format_rate, frame, log_spaced

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_STOPPING = {
    "budget": "Each trial ran to its budget of {:,} pulls.",
    "all-found": "Each trial stopped once every non-null arm was found, or at {:,} pulls.",
}


class Comparison(Results):
    """What `compare` returns. It unpacks into its two main tables: `trials, rejections = ...`."""

    scenario: Scenario
    saved = ("summary", "trials", "rejections", "curves")
    cost, power, hits = "pulls_to_target", "tpr", "true"
    _summarise = staticmethod(summarise)

    @property
    def summary(self) -> "DataFrame":
        """One row a method: pulls to target with its 95% interval, and final TPR and FDR."""
        counts = [name for name in Summary._fields if name.startswith("pulls_to_target")]
        return frame(self.summaries).astype(dict.fromkeys(counts, "Int64"))

    @cached_property
    def rejections(self) -> "DataFrame":
        """One row a rejection. `truth` is whether the arm is non-null, on the side claimed.

        A replay adds `name`, and any direction but "above" adds each claim's `direction`.
        """
        replay = self.scenario.replay

        def columns(outcome: Outcome) -> dict[str, Any]:
            found = {name: outcome.rejections[name] for name in ("trial", "pull", "arm", "truth")}
            if self.scenario.assumptions.direction != "above":
                found["direction"] = np.where(outcome.rejections["below"], "below", "above")
            if replay is not None:
                names = np.array(replay.measurements.names, dtype=object)
                found["name"] = names[outcome.rejections["origin"]]
            return found

        return self._by_method(columns)

    @cached_property
    def curves(self) -> "DataFrame":
        """TPR and FDR against pulls, with errors and 95% limits. Finished trials keep theirs."""
        last = max(int(outcome.trials["pulls"].max()) for outcome in self.outcomes.values())
        pulls = log_spaced(last, CURVE_POINTS)

        def columns(outcome: Outcome) -> dict[str, Any]:
            tpr, fdr = tpr_curve(outcome).at(pulls), fdr_curve(outcome).at(pulls)
            with_effects = int(np.count_nonzero(outcome.trials["non_nulls"]))
            tpr_low, tpr_high = rate_limits(tpr.mean, tpr.error, with_effects)
            fdr_low, fdr_high = rate_limits(fdr.mean, fdr.error, outcome.trials.size)
            return {
                "pull": pulls,
                "tpr": tpr.mean,
                "tpr_error": tpr.error,
                "fdr": fdr.mean,
                "fdr_error": fdr.error,
                "tpr_low": tpr_low,
                "tpr_high": tpr_high,
                "fdr_low": fdr_low,
                "fdr_high": fdr_high,
            }

        return self._by_method(columns)

    def replay(self, method: str, trial: int) -> "DataFrame":
        """Run one trial again, with a row for each pull.

        Each has the arm, the value seen, the arm's log e-value after it, and the number of
        discoveries so far. With blocks, each also has its `block`, and a control's arm is −1.
        """
        if method not in self.methods:
            raise unknown("method", method, self.methods)
        if self.scenario.costs is not None:
            raise ValueError("replay takes no scenario with costs: step through an environment")
        outcome = self.outcomes[method]
        trial = check_whole("trial", trial, 0, outcome.trials.size - 1)
        history = np.zeros(outcome.trials["pulls"][trial], PULL)
        span = range(trial - trial % problem_of(self.scenario).chunk_size, trial + 1)
        chunk = Chunk(self.scenario, self.methods[method], self.seed, span)
        if run_chunk(chunk, history=history).trials[-1] != outcome.trials[trial]:
            raise ValueError(f"{method} did not repeat itself: take randomness from reset's rng")
        pulls = np.arange(1, history.size + 1)
        found_at = outcome.rejections["pull"][outcome.rejections["trial"] == trial]
        columns = {name: history[name] for name in history.dtype.names or ()}
        if blocks := self.scenario.blocks:
            layout = BlockSizes.of(blocks, self.scenario.batch_size, self.scenario.budget)
            next_pulls = np.cumsum(history["arm"] >= 0) + (history["arm"] < 0)
            columns["block"] = layout.blocks(next_pulls) - 1
        discoveries = np.searchsorted(found_at, pulls, side="right")
        return frame({"pull": pulls, **columns, "discoveries": discoveries})

    def figure_later(self) -> Callable[[], "Figure"]:
        from ..plotting.curves import comparison_figure  # on demand, since it loads Matplotlib

        return partial(comparison_figure, self.curves, TARGET_TPR, self.scenario.fdr)

    def cells(self, summary: Summary) -> dict[str, str]:
        _, pulls, low, high = summary[:4]
        interval = "" if low is None else f"{low:,} to {high:,}" if high else f"{low:,} or more"
        return {
            "pulls to target": "never" if pulls is None else f"{pulls:,}",
            "95% interval": interval,
            "final TPR": format_rate(summary.tpr, summary.tpr_error),
            "final FDR": format_rate(summary.fdr, summary.fdr_error),
        }

    def legend(self) -> tuple[str, str]:
        stopping = _STOPPING[self.scenario.stop].format(self.scenario.budget)
        if self.scenario.costs is not None:
            stopping += " Pulls are counted by their costs."
        if self.scenario.n_items or self.scenario.replay is not None:
            stopping += f" {self._drawing()}"
        return f"The target is a mean TPR of {TARGET_TPR}", stopping

    def _drawing(self) -> str:
        if not self.scenario.n_items:
            return (
                "Values were drawn with replacement. If every arm was scored on the same items, "
                "--item measures each cell at most once."
            )
        again = [name for name, own in self.methods.items() if not draws_items(self.scenario, own)]
        if not again:
            return "No cell was measured twice."
        return f"Items were drawn with replacement for {', '.join(again)}, and for no other method."

    def shortfalls(self) -> Iterator[str]:
        for summary in self.summaries:
            trials = self.outcomes[summary.method].trials
            if summary.pulls_to_target is None and summary.tpr is not None:
                found, non_nulls = trials["true"].mean(), trials["non_nulls"].mean()
                yield (
                    f"{summary.method} never reached the target: it found {found:,.1f} "
                    f"of {non_nulls:,.5g} non-null arms on average."
                )

    def ranking_keys(self, table: "DataFrame") -> list[Any]:
        return [-table["tpr"], table["pulls_to_target"].astype(float)]

    def pull_gaps(self, table: "DataFrame", best: int) -> list[Gap]:
        pulls = table.filter(like="pulls_to_target").astype(float).to_numpy()
        runs = list(zip(self.outcomes.values(), pulls, strict=True))
        return [target_gap(*run, *runs[best]) for run in runs]

    def _size(self) -> str:
        sides = {"above": "", "below": " tested below", "both": " tested on both sides"}
        return f"{self.scenario.n_arms:,} arms{sides[self.scenario.assumptions.direction]}"

    def _scenario_cautions(self) -> list[str]:
        by_ranks = [_uses_ranks(method) for method in self.methods.values()]
        if by_ranks and all(by_ranks):
            return []
        notes = scenario_cautions(self.scenario, self._own_audit)
        if notes and any(by_ranks):
            notes.append("Methods that use ranks rest on none of those assumptions.")
        return notes

    def objection(self, method: Method) -> str | None:
        evidence, rule = make_evidence(method.evidence, method.rule), make_rule(method.rule)
        if isinstance(evidence, ByRanks):
            return objection_to_ranks(self.scenario) or rule.objection
        return evidence.objection(self.scenario.assumptions) or rule.objection

    def _fdr_series(self, outcome: Outcome) -> tuple[Floats, Floats]:
        return fdr_curve(outcome).at(log_spaced(outcome.trials["pulls"].max(initial=1)))[1:]


def _uses_ranks(method: Method) -> bool:
    return isinstance(make_evidence(method.evidence, method.rule), ByRanks)
