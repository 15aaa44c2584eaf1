"""The `bmt-gym` command. Each subcommand imports the library as it starts, so help is quick."""

from pathlib import Path
from typing import Any

from .analyze import analyze_command
from .compare import compare_command
from .console import App, Version, run, show, table
from .plan import plan_command
from .study import run_command, suite_command


def list_command() -> None:
    """List the scenarios, policies, kinds of evidence, rules and attacks."""
    from ..core.method import Method, installed_policies
    from ..evidence import EVIDENCE
    from ..evidence.sequences import SEQUENCES
    from ..fdr import ONLINE_RULES
    from ..fdr.rules import RULES
    from ..scenarios import PRESETS
    from ..scenarios.attacks import ATTACKS
    from ..scenarios.loading import TASK_PRESETS
    from ..settings import import_object
    from ..streams.problem import Stream, StreamMethod

    sections = {
        "Scenario": _summaries(PRESETS),
        "Suite task": _summaries(TASK_PRESETS),
        "Policy": _policies(installed_policies(Method.entry_points)),
        "Evidence": _headlines({name: import_object(at) for name, at in EVIDENCE.items()}),
        "Rule": {name: rule.summary for name, rule in RULES.items()},
        "Attack": {name: attack.summary for name, attack in ATTACKS.items()},
        "Stream": _summaries(Stream.presets),
        "Stream policy": _policies(installed_policies(StreamMethod.entry_points)),
        "Stream evidence": {"auto": "The joint test of a variant against its control."}
        | _headlines(SEQUENCES),
        "Online rule": _headlines(ONLINE_RULES),
    }
    for title, entries in sections.items():
        listing = table(title, "", numeric=False)
        for name, summary in entries.items():
            listing.add_row(name, summary)
        show(listing)


def _summaries(presets: dict[str, Path]) -> dict[str, str]:
    from ..scenarios.loading import summary_of

    return {name: summary_of(file) for name, file in presets.items()}


def _policies(points: dict[str, Any]) -> dict[str, str]:
    return _headlines({name: point.load() for name, point in points.items()})


def _headlines(documented: dict[str, Any]) -> dict[str, str]:
    return {name: (item.__doc__ or "").partition("\n")[0] for name, item in documented.items()}


app = App(no_args_is_help=True)
app.command("analyze")(analyze_command)
app.command("compare")(compare_command)
app.command("suite")(suite_command)
app.command("run")(run_command)
app.command("plan")(plan_command)
app.command("list")(list_command)


@app.callback()
def _program(version: Version = False) -> None:
    """Bandit multiple testing with corrupted measurements."""


def main() -> None:
    run(app)
