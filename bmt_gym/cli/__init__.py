"""The `bmt-gym` command. Each subcommand imports the library as it starts, so help is quick."""

from .analyze import analyze_command
from .compare import compare_command
from .console import App, Version, run
from .listing import list_command
from .plan import plan_command
from .study import run_command
from .suite import suite_command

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
