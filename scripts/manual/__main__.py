"""Builds the documentation site, with the README as its front page. Any warning is a failure.

python -m scripts.manual build/docs
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from sphinx.cmd.build import main as sphinx_build
from sphinx.ext.autodoc.mock import mock

from .commands import commands_page
from .reference import reference_pages

ROOT = Path(__file__).parents[2]
EXTRAS = ["torch", "stable_baselines3", "sb3_contrib", "pettingzoo"]  # the site needs none
NAVIGATION = {
    "Concepts": "glossary guarantees",
    "Environments and agents": "environments policies training features streams collaboration",
    "Benchmarking": "suite scenarios benchmarks",
    "Your measurements": "discover which-test screens your-data ab-tests checks",
    "Reference": "",  # generated
    "Development": "architecture extending ../CHANGELOG",
}


def gather(source: Path) -> None:
    """Copy the manual as it lies in the repository, so that its links hold, and add the rest."""
    shutil.copytree(ROOT / "docs", source / "docs")
    for name in ("CHANGELOG.md", "CITATION.cff", "LICENSE"):
        shutil.copy(ROOT / name, source)
    (source / "reference").mkdir()
    with mock(EXTRAS):
        generated = {"Commands": commands_page(), **dict(reference_pages())}
    names = ["reference/" + re.sub(r"\W", "-", title.lower()) for title in generated]
    for name, text in zip(names, generated.values(), strict=True):
        (source / f"{name}.md").write_text(text, encoding="utf-8")
    sections = {title: [f"docs/{n}" for n in pages.split()] for title, pages in NAVIGATION.items()}
    trees = [
        "\n".join(["```{toctree}", ":hidden:", f":caption: {title}", *pages, "```"])
        for title, pages in (sections | {"Reference": names}).items()
    ]
    front = (ROOT / "README.md").read_text(encoding="utf-8")
    (source / "index.md").write_text("\n\n".join([front, *trees]), encoding="utf-8")


def build(out: Path) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        gather(source := Path(scratch, "source"))
        folders = ["-c", Path(__file__).parent, "-d", Path(scratch, "trees"), source, out]
        return sphinx_build(["--quiet", "--fail-on-warning", "--nitpicky", *map(str, folders)])


if __name__ == "__main__":
    if status := build(out := Path(sys.argv[1])):
        sys.exit(status)
    print(f"Open {out / 'index.html'}")
