"""Writes the commands and their options as Markdown, from the programs themselves."""

import importlib
import inspect
import re
from collections.abc import Iterator
from typing import Any

import typer
from rich.text import Text

PROGRAMS = {"bmt-gym": "bmt_gym.cli", "bmt-train": "bmt_agents.learned.cli"}


def commands() -> Iterator[tuple[str, Any]]:
    """Each command of each program, under the words that run it."""
    for program, module in PROGRAMS.items():
        command = typer.main.get_command(importlib.import_module(module).app)
        inner = getattr(command, "commands", None) or {"": command}
        yield from ((f"{program} {name}".strip(), each) for name, each in inner.items())


def commands_page() -> str:
    parts = ["# Commands", "`--help` shows the same in the terminal."]
    for name, command in commands():
        summary, *rest = _plain(inspect.cleandoc(command.help)).split("\n\n")
        parts += [f"## {name}", _escaped(summary)]
        parts += [f"```text\n{part}\n```" if "--" in part else _escaped(part) for part in rest]
        panels: dict[str, list[str]] = {}
        for option in command.params:
            panels.setdefault(option.rich_help_panel or "Options", []).append(_row(option))
        for panel, rows in panels.items():
            parts.append("\n".join([f"| {panel} | Meaning |", "|---|---|", *rows]))
    return "\n\n".join(parts) + "\n"


def _row(option: Any) -> str:
    names = [*option.opts, *option.secondary_opts]
    names = names if names[0].startswith("-") else [option.name.upper()]
    usage = ", ".join(f"`{name}`" for name in names)
    if names[0].startswith("-") and not option.is_flag:
        usage += f"&nbsp;*{_escaped(option.metavar or 'X')}*"
    if option.required or option.default is None or option.default is False:
        default = " Required." * option.required
    else:
        default = f" Default: `{names[0] if option.default is True else option.default}`."
    return f"| {usage} | {_escaped(_plain(option.help or ''))}{default} |"


def _plain(markup: str) -> str:
    return Text.from_markup(markup, emoji=False).plain


def _escaped(text: str) -> str:
    return re.sub(r"([\\*_|<\[])", r"\\\1", " ".join(text.split()))
