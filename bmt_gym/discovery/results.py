"""The result of `discover`, as lists, tables and a page."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .. import __version__
from ..assumptions import Assumptions
from ..core.intervals import tested_arms
from ..core.report import Report
from ..io.files import own_files, write_csv, write_file
from .arguments import Named, label
from .journal import Call
from .run import Run

if TYPE_CHECKING:
    from pandas import DataFrame

    from ..analysis.designs import Wording
    from ..analysis.designs.questions import Question

FILES = "analysis.csv", "calls.csv", "analysis.html"


@dataclass(frozen=True, eq=False, repr=False)
class Discovery(Report):
    """What `discover` returns: a `Report` on the arms other than any control, with every call.

    With items, an estimate is the model's, of the mean over all of them, and is rough for an arm
    that was soon left. With a control, it is a difference.

    Attributes:
        spent: The number of calls, or their cost.
        stopped: Why: "budget", "decided" or "interrupted".
    """

    spent: float
    stopped: str
    question: "Question"
    arms: Named
    items: Named | None
    journal: list[Call]

    lifts = levels = None  # as in an `Analysis`, whose page it shares
    rule = "closed-e-bh"

    @classmethod
    def of(
        cls, run: Run, arms: Named, items: Named | None, stated: Assumptions, is_interrupted: bool
    ) -> "Discovery":
        from ..analysis.designs.questions import Question  # on demand, since it is slow to load

        view, control, fields = run.driver.view, run.driver.control, {**vars(run.driver.report())}
        tested = np.flatnonzero(tested_arms(view.n_arms, control))
        fields |= {name: own[tested] for name, own in fields.items() if isinstance(own, np.ndarray)}
        fields["names"] = [arms.names[arm] for arm in tested]
        asked = stated.model_dump() | {"threshold": view.assumptions.threshold}
        asked["control"] = None if control is None else label(arms.names[control])
        return cls(
            **fields,
            spent=view.pulls if view.costs is None else float(view.counts @ view.costs),
            stopped="interrupted" if is_interrupted else "decided" if run.is_decided else "budget",
            question=Question.model_validate(asked),
            arms=arms,
            items=items,
            journal=run.journal.calls,
        )

    @property
    def headline(self) -> str:
        return (
            f"{self.rejected.sum():,} of {len(self.names):,} arms found {self.wording.claim}, from "
            f"{len(self.journal):,} calls, at level {self.fdr:g}"
        )

    @property
    def notes(self) -> list[str]:
        """What else a reader should know, as sentences."""
        errors = [call["error"] for call in self.journal if call.get("error") is not None]
        failed = f"Calls that failed, and count as the worst value: {len(errors):,}. The first: "
        stops = {
            "decided": ["It stopped early, since each arm was found or was plainly no discovery."],
            "interrupted": ["It was interrupted. The guarantee holds all the same."],
        }
        return stops.get(self.stopped, []) + [failed + error for error in errors[:1]]

    @cached_property
    def calls(self) -> "DataFrame":
        """In the order asked: `arm`, any `item`, `value`, any `error`, `attempts` and `seconds`."""
        import pandas as pd  # on demand, since it is slow to load

        named = {"arm": self.arms} | ({"item": self.items} if self.items else {})
        columns = [*named, "value", "error", "attempts", "seconds"]
        table = pd.DataFrame(self.journal, columns=columns).astype({"value": float})
        for name, own in named.items():
            table[name] = np.fromiter(own.names, object)[table[name].to_numpy(int)]
        return table

    @property
    def wording(self) -> "Wording":
        """The test in words, as the report gives it."""
        from ..analysis.designs import Wording

        question, centre = self.question, self.question.centre
        subject = (
            centre if question.control is None else f"{centre} less that of {question.control}"
        )
        evidence = "the values" if question.control is None else "the arm and the control jointly"
        clauses = [*question.clauses(), "calls share no error, and no arm's values drift"]
        if self.items and question.bounds:
            subject += f", over these {len(self.items.names):,} items,"
            evidence = (
                "items drawn at random without replacement (Waudby-Smith and Ramdas 2024), with "
                "the predictions of an item-response model as a control variate"
            )
            wrong = f"at most a share {question.epsilon:g} of each arm's scores are wrong"
            clauses = [
                "clean scores lie between {:g} and {:g}".format(*question.bounds),
                wrong if question.epsilon else "no score is wrong",
                "a score does not depend on when it is measured",
            ]
        test = f"its {subject} is {question.lies()}"
        estimate = f"An estimate is of the arm's {subject.rstrip(',')}."
        return Wording(f"with a {subject} {question.lies()}", "", clauses, test, evidence, estimate)

    def to_html(self) -> str:
        """The report, as `analyze` gives it: one self-contained page."""
        return self._page(())

    def save(self, folder: str | Path) -> list[Path]:
        """Write analysis.csv, calls.csv and the report analysis.html. Returns the paths."""
        paths = own_files(folder, FILES)
        for table, path in zip((self.table, self.calls), paths, strict=False):
            labels = {name: table[name].map(label) for name in ("arm", "item") if name in table}
            write_csv(table.assign(**labels), path)
        write_file(paths[-1], self._page(FILES))
        return paths

    def _page(self, saved: tuple[str, ...]) -> str:
        from ..analysis.page import page
        from ..analysis.page.methods import guarantee
        from ..plotting.analysis import analysis_figure

        shown = dataclasses.replace(self, names=list(map(label, self.names)))
        terms = self.headline, self.fdr, self.thresholds, 0.0
        figures = {
            "analysis.png": analysis_figure(shown.table, *terms),
            "forest.png": shown.forest(),
        }
        clauses = [*self.wording.assumptions, "the arms and the test were fixed without these data"]
        methods = " ".join([*self._methods(), *guarantee(self), f"We used bmt-gym {__version__}."])
        return page(shown, figures, saved, "Discoveries", clauses, methods)

    def _methods(self) -> Iterator[str]:
        from ..analysis.wording import listed

        wording = self.wording
        yield f"For each of {len(self.names):,} arms, we tested whether {wording.test}."
        yield (
            f"Each of the {len(self.journal):,} calls was chosen from earlier results. They were "
            "counted in the order asked, and any that failed counted as the worst value."
        )
        yield f"We assumed {listed([f'that {clause}' for clause in wording.assumptions])}."
        yield f"The evidence was an e-process (Ramdas et al. 2023) that bets on {wording.evidence}."
