"""Fills the templates, which escape all that they are given."""

import functools
import math
from pathlib import Path
from typing import Any

import jinja2

from ..io.files import atomically


def render(template: str, **content: Any) -> str:
    """`template` is a path within the package, such as `pages/view.html`."""
    return _environment().get_template(template).render(content)


def write_page(path: Path, template: str, **content: Any) -> None:
    with atomically(path) as partial:
        partial.write_text(render(template, **content), encoding="utf-8")


@functools.cache
def _environment() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).parents[1])
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["number"] = _number
    return environment


def _number(value: Any, spec: str = ",.0f", missing: str = "–") -> str:
    import pandas as pd

    if pd.isna(value) or not math.isfinite(value):
        return missing
    return format(value, spec).replace("-", "−")
