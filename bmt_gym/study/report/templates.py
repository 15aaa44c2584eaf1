"""Fills the pages' templates, in which users' text stays text."""

import math
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from ...io.files import atomically


def write_page(path: Path, template: str, **content: Any) -> None:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["number"] = _number
    with atomically(path) as partial:
        partial.write_text(environment.get_template(template).render(content), encoding="utf-8")


def _number(value: Any, spec: str = ",.0f", missing: str = "–") -> str:
    if pd.isna(value) or not math.isfinite(value):
        return missing
    return format(value, spec).replace("-", "−")
