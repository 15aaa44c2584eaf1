"""Finds the public names, their members, and what their docstrings say of them."""

import functools
import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, get_origin

PACKAGES = ("bmt_gym", "bmt_agents")
# Each page of the reference, and the modules or single names on it.
PAGES = {
    "bmt_gym": ["bmt_gym"],
    "bmt_agents": ["bmt_agents"],
    "Other results": [
        "bmt_gym.evidence.planning:Plan",
        "bmt_gym.evidence.joint.power:Traffic",
        "bmt_gym.simulate.validity:EvidenceCheck",
        "bmt_gym.simulate.metrics:Summary",
        "bmt_gym.streams.results:StreamSummary",
        "bmt_gym.streams.driver:Decision",
        "bmt_gym.fdr.online:OnlineRule",
        "bmt_gym.core.inputs:Inputs",
        "bmt_gym.streams.observation:StreamObservation",
    ],
    "Environment classes": [
        "bmt_gym.envs",
        "bmt_gym.envs.sb3",
        "bmt_gym.envs.parallel:CollaborationEnv",
        "bmt_gym.streams.env:ExperimentStreamEnv",
    ],
    "Learning": [
        "bmt_agents.learned",
        "bmt_agents.learned.training",
        "bmt_agents.learned.training.evaluation:Gain",
        "bmt_agents.sb3",
        "bmt_agents.learned.weights:Weights",
    ],
    "Building blocks": [
        "bmt_agents.index:IndexPolicy",
        *(f"bmt_gym.core.features:{name}" for name in ("FeatureModel", "EffectSize", "Forecast")),
        "bmt_gym.scenarios.attacks:History",
        *(
            f"bmt_gym.jit:{name}"
            for name in ("struct", "kernel", "apart", "vectorised", "bind", "Callback")
        ),
    ],
}
# By class, the members that only the library itself uses.
INTERNAL = {
    "Analysis": "options wording outcomes has_units plan source history scale pictures ending",
    "AskAndTell": "loop reserve",
    "Gain": "of",
    "Driver": "last_round",
    "Report": "weakness",
    "Callback": "address",
    "Discovery": "of question arms items journal lifts levels wording",
    "ScorerPolicy": "rescaled",
    "Seeded": "metadata sides",
    "Results": "saved cost power hits outcomes cells check_folder figure_later legend objection "
    "pull_gaps ranking_keys",
    "StreamView": "ledger",
    "Weights": "layers checked layout reads_histograms vector",
}
_OF_SETTINGS = {"replace", "at", "scale"}  # beside their fields
_SECTION = re.compile(r"^(Args|Attributes|Raises|Returns):\n((?:(?: {4}.*)?\n)+)", re.MULTILINE)
_ITEM = re.compile(r"^ {4}([\w*]+(?:, [\w*]+)*):\s(.*(?:\n {8}.*)*)", re.MULTILINE)


class Docstring(NamedTuple):
    """Its prose, which is Markdown, and under each heading such as `Args`, the names' entries."""

    prose: str
    sections: dict[str, dict[str, str]]

    @classmethod
    def parse(cls, text: str | None) -> "Docstring":
        text = inspect.cleandoc(text or "") + "\n"
        sections = {
            heading: {names: " ".join(said.split()) for names, said in _ITEM.findall(body)}
            or {"": " ".join(body.split())}
            for heading, body in _SECTION.findall(text)
        }
        return cls(_SECTION.sub("", text).strip(), sections)


class Entry(NamedTuple):
    """`kind` is that of a directive in Sphinx's Python domain."""

    name: str
    kind: str
    thing: Any
    doc: Docstring


def public_names(source: str) -> Iterator[tuple[str, Entry]]:
    """Each name of one of the sources in `PAGES`, with its module's."""
    path, _, only = source.partition(":")
    module = importlib.import_module(path)
    defined = [
        name
        for name, thing in vars(module).items()
        if not name.startswith("_") and getattr(thing, "__module__", None) == path
    ]
    for name in [only] if only else sorted(getattr(module, "__all__", defined), key=str.lower):
        thing = pkgutil.resolve_name(f"{path}:{name}")
        if callable(thing) and _is_ours(thing):
            kind = "class" if inspect.isclass(thing) else "function"
            yield path, Entry(name, kind, thing, _own_doc(thing))


def members(cls: type) -> list[Entry]:
    """Its fields and attributes, then its properties and methods, inherited ones included."""
    ours, found = [base for base in cls.__mro__ if _is_ours(base)], {}
    described: dict[str, str] = {}
    for base in reversed(ours):
        for names, said in _own_doc(base).sections.get("Attributes", {}).items():
            if not said.startswith("See "):  # it is inherited from there
                described |= dict.fromkeys(names.split(", "), said)
    hints = (hint for base in reversed(ours) for hint in inspect.get_annotations(base).items())
    fields = [name for name, kind in hints if get_origin(kind) is not ClassVar]
    for name in [*fields, *described]:
        found[name] = Entry(name, "attribute", None, Docstring(described.get(name, ""), {}))
    for name in sorted({name for base in ours for name in vars(base)} - set(described)):
        thing = inspect.getattr_static(cls, name)
        if isinstance(thing, property | functools.cached_property):
            found[name] = Entry(name, "property", None, _inherited_doc(cls, name))
        elif inspect.isroutine(thing) and _is_ours(getattr(cls, name)):
            kind = "classmethod" if isinstance(thing, classmethod) else "method"
            found[name] = Entry(name, kind, getattr(cls, name), _inherited_doc(cls, name))
    return [entry for entry in found.values() if not _is_internal(cls, entry)]


def _is_internal(cls: type, member: Entry) -> bool:
    bases, name = {base.__name__ for base in cls.__mro__}, member.name
    if "Settings" in bases and member.kind != "attribute":
        return name not in _OF_SETTINGS
    if "Policy" in bases and (cls.__module__.startswith("bmt_agents.") or "EnvPolicy" in bases):
        own = {"IndexPolicy": "index", "Informed": "told", "Learned": "scores"}
        return name != own.get(cls.__name__)  # the rest is `Policy`'s interface, or serves it
    return name.startswith("_") or any(name in INTERNAL.get(base, "").split() for base in bases)


def _is_ours(thing: Any) -> bool:
    return (getattr(thing, "__module__", None) or "").partition(".")[0] in PACKAGES


def _own_doc(thing: Any) -> Docstring:
    """Dataclasses and named tuples that have no docstring are given their signature as one."""
    text = thing.__doc__ or ""
    doc = Docstring.parse("" if text.startswith(f"{thing.__name__}(") else text)
    if inspect.isclass(thing) and "Args" not in doc.sections:
        maker = next(base for base in thing.__mro__ if "__init__" in vars(base))
        if arguments := _is_ours(maker) and Docstring.parse(maker.__doc__).sections.get("Args"):
            doc.sections["Args"] = arguments
    return doc


def _inherited_doc(cls: type, name: str) -> Docstring:
    for base in cls.__mro__:
        if name in vars(base) and (text := getattr(base, name).__doc__):
            library = base.__module__.partition(".")[0]
            return Docstring.parse(text if _is_ours(base) else f"As in `{library}`'s interface.")
    return Docstring("", {})
