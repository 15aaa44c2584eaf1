"""Options for reading a user's table and stating the assumptions."""

from functools import partial
from typing import Annotated, Any

import typer


def _option(panel: str, text: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **options)


_reading = partial(_option, "Your own table")
_column = partial(_reading, metavar="COLUMN")
_assumption = partial(_option, "Assumptions")
_ranking = partial(_option, "Ranks against controls")

Arm = Annotated[str | None, _column("Arm names; by default the column 'arm'.")]
Value = Annotated[list[str] | None, _column("Measurements. Repeatable.")]
Count = Annotated[str | None, _column("How many times each value was seen.")]
Successes = Annotated[str | None, _column("Numbers of successes, in place of --value.")]
OutOf = Annotated[str | None, _column("Numbers of trials behind the successes.", "--out-of")]
Item = Annotated[str | None, _column("The items that every arm was scored on, once each.")]
Decimal = Annotated[str | None, _reading("The decimal mark, '.' or ',', if it could be either.")]
Thousands = Annotated[str | None, _reading("The mark that groups digits, ',' or '.', likewise.")]
SkipRows = Annotated[int | None, _reading("The number of lines above the header.")]
Sheet = Annotated[str | None, _reading("The sheet to read, if the workbook has several.")]
Ids = Annotated[
    list[str] | None, _column("Identifies a record, to refuse repeats. Repeatable.", "--id")
]
Unit = Annotated[
    list[str] | None,
    _column("Names the rows that may share an error, as a plate does. Repeatable."),
]
Ignore = Annotated[list[str] | None, _column("An unused column of no concern. Repeatable.")]
Exclude = Annotated[
    list[str] | None,
    _reading("An arm that is not tested, such as a blank. Repeatable.", metavar="ARM"),
]
Weights = Annotated[str | None, _column("Each arm's prior weight, fixed before any data.")]
Feature = Annotated[
    list[str] | None,
    _column("Numbers that describe an arm. Repeatable; or a range, f0..f63; or a pattern, 'f*'."),
]
Group = Annotated[list[str] | None, _column("An arm's group, such as its pathway. Repeatable.")]
Experiment = Annotated[
    str | None, _column("Names each row's experiment, which has its own control.")
]
Pair = Annotated[str | None, _column("Which control measurement each row is paired with.")]
Well = Annotated[str | None, _column("The wells, unless their names are like B07.")]
Block = Annotated[
    list[str] | None, _column("The plates or periods within which arms are compared. Repeatable.")
]
ExcludeBlock = Annotated[
    list[str] | None,
    _reading("A block that was lost, whatever it read. Repeatable.", metavar="NAME"),
]
Running = Annotated[str | None, _column("The rows are running totals, in this column's order.")]
RowUnits = Annotated[bool, _reading("Each row counts once, as one user's does.", "--row-units")]
NestedUnits = Annotated[bool, _reading("Each arm numbers its own units.", "--nested-units")]
FixedLayout = Annotated[
    bool, _reading("Arms keep their wells, so a hit may be its well's.", "--fixed-layout")
]
DistinctNames = Annotated[
    bool, _reading("Names that differ only by case or spacing are different.", "--distinct-names")
]
AllowTies = Annotated[
    bool, _reading("Rows that look like copies are separate measurements.", "--allow-ties")
]

Ranks = Annotated[
    bool, _ranking("Rank arms against --control, with no threshold, sigma or epsilon.", "--ranks")
]
ControlWells = Annotated[
    int | None, _ranking("On each planned plate; by default 12 of 96, or 24 of 384.", metavar="N")
]
Replay = Annotated[
    bool, _ranking("Also show what dropping arms between blocks would have saved.", "--replay")
]

Threshold = Annotated[
    float | None, _assumption("An arm is null if its mean, or quantile, is at most this.")
]
Margin = Annotated[
    float | None,
    _assumption(
        "How far to beat the control, in either direction. If negative, how far it may lose."
    ),
]
Direction = Annotated[
    str | None, _assumption("Where a discovery lies; by default above.", metavar="above|below|both")
]
Epsilon = Annotated[
    float | None, _assumption("A bound on each sample's probability of corruption.")
]
Sigma = Annotated[float | None, _assumption("A bound on the clean standard deviation.")]
Moment = Annotated[
    float | None, _assumption("p in (1, 2], if sigma^p bounds the p-th moment only.")
]
Bounds = Annotated[
    tuple[float, float] | None, _assumption("The range of clean values.", metavar="LOW HIGH")
]
SubGaussian = Annotated[
    bool, _assumption("The tails are no heavier than a normal's of that sigma.", "--sub-gaussian")
]
Quantile = Annotated[
    float | None, _assumption("Test this quantile, 0.5 for the median, and assume no sigma.")
]
Peeking = Annotated[
    bool, _assumption("Whether corruption may depend on the value that it replaces.")
]
Independent = Annotated[
    bool,
    _assumption(
        "A row's values, a well's readings or an arm's rows of totals are independent. "
        "With --pair, so is the noise of an arm and its control."
    ),
]
Methods = Annotated[
    list[str] | None,
    typer.Option(help="POLICY[/EVIDENCE][/RULE], package.module:Class or a TOML file. Repeatable."),
]
Budget = Annotated[
    int | None,
    typer.Option(help="Pulls a trial, or an experiment of a stream; for a table, all it holds."),
]
BatchSize = Annotated[int | None, typer.Option(help="Pulls planned before any result is seen.")]
Fdr = Annotated[float | None, typer.Option(help="The FDR level; by default 0.05.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]


def require_columns(given: dict[str, Any]) -> None:
    if not ("value" in given or given.keys() >= {"successes", "trials"}):
        raise ValueError("name the table's columns: --value, or --successes and --out-of")
