"""The `bmt-gym` command."""

import typer

from .analyze import analyze_command
from .compare import compare_command
from .console import run
from .listing import list_command
from .plan import plan_command
from .study import run_command

app = typer.Typer(
    help="Bandit multiple testing with corrupted measurements.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("analyze")(analyze_command)
app.command("compare")(compare_command)
app.command("run")(run_command)
app.command("plan")(plan_command)
app.command("list")(list_command)


def main() -> None:
    run(app)
