"""Writes the reference as Markdown, in the directives of Sphinx's Python domain.

Autodoc would read the docstrings as reStructuredText, and cannot take one entry for several names.
"""

import importlib
import inspect
import itertools
import re
from collections.abc import Iterator
from typing import Any

from .names import PAGES, Docstring, Entry, members, public_names

_HEADINGS = {"Args": "Arguments"}


def reference_pages() -> Iterator[tuple[str, str]]:
    """Each page's title and text. A name that several modules offer is described once."""
    homes: dict[Any, str] = {}
    for title, sources in PAGES.items():
        parts = [f"# {title}"]
        if len(sources) == 1:
            parts.append(importlib.import_module(sources[0]).__doc__ or "")
        for module, entry in (pair for source in sources for pair in public_names(source)):
            path = f"{module}.{entry.name}"
            if (home := homes.setdefault(entry.thing, path)) != path:
                entry = Entry(entry.name, "data", None, Docstring(f"The same as `{home}`.", {}))
            parts.append(_directive(entry, f":module: {module}"))
        yield title, "\n\n".join(parts) + "\n"


def _directive(entry: Entry, *options: str) -> str:
    body = [_markdown(entry.doc)]
    if entry.kind == "class":
        for _, alike in itertools.groupby(members(entry.thing), _shared_entry):
            *others, last = alike
            stacked = [member._replace(doc=Docstring("", {})) for member in others]
            body += [_directive(member, ":no-contents-entry:") for member in [*stacked, last]]
    fence = ":" * (5 if entry.kind == "class" else 4)
    head = "\n".join([f"{fence}{{py:{entry.kind}}} {entry.name}{_signature(entry)}", *options])
    return "\n\n".join([head, *body, fence])


def _shared_entry(member: Entry) -> str:
    """Attributes that one line of a docstring describes stay together."""
    return member.doc.prose if member.kind == "attribute" else member.name


def _markdown(doc: Docstring) -> str:
    parts = [doc.prose]
    for heading, items in doc.sections.items():
        if heading != "Attributes":  # those are members
            terms = (f"- `{names}`: {said}" if names else said for names, said in items.items())
            parts += [f"**{_HEADINGS.get(heading, heading)}**", "\n".join(terms)]
    return re.sub(r"(?<![\w/(])docs/([\w-]+)\.md", r"[](../docs/\1.md)", "\n\n".join(parts))


def _signature(entry: Entry) -> str:
    """Names and defaults. Most annotations are aliases, or `Any`, and would say less than words."""
    if entry.thing is None or (entry.kind == "class" and issubclass(entry.thing, Exception)):
        return ""
    if fields := getattr(entry.thing, "model_fields", None):
        named = (
            name + ("" if field.is_required() else f"={_default(field.default)}")
            for name, field in fields.items()
        )
        return f"(*, {', '.join(named)})"
    if entry.kind == "class" and hasattr(entry.thing, "_repr_html_"):
        return ""  # a result, which only the library makes
    signature = inspect.signature(entry.thing)
    parameters = [
        one.replace(annotation=one.empty, default=_Shown.of(one.default))
        for one in signature.parameters.values()
        if one.name != "self"
    ]
    returned = signature.return_annotation
    is_ours = inspect.isclass(returned) and returned.__module__.startswith("bmt_")
    arrow = f" -> {returned.__name__}" if is_ours and entry.kind != "class" else ""
    return f"{inspect.Signature(parameters)}{arrow}"


def _default(value: Any) -> str:
    is_plain = isinstance(value, str | int | float | None) or value == ()
    return repr(value) if is_plain else "..."


class _Shown(str):
    """A default, as `inspect` is to print it."""

    __repr__ = str.__str__

    @classmethod
    def of(cls, value: Any) -> Any:
        return value if value is inspect.Parameter.empty else cls(_default(value))
