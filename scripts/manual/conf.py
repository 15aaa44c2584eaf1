"""Sphinx's settings. MyST reads CommonMark, so a page means here what it does in the repository."""

import re

from docutils import nodes
from pygments.lexers.special import TextLexer
from sphinx.addnodes import desc_signature, pending_xref

import bmt_agents
import bmt_gym

project, release = "bmt-gym", bmt_gym.__version__
extensions = ["myst_parser"]
myst_enable_extensions = ["colon_fence"]
myst_heading_anchors = 4
smartquotes = False  # it would turn --out into a dash
highlight_language = "text"
toc_object_entries_show_parents = "hide"

html_theme, html_title = "furo", f"bmt-gym {release}"
html_static_path, html_css_files = ["style.css"], ["style.css"]
html_copy_source = html_show_copyright = html_show_sphinx = html_domain_indices = False
html_show_search_summary = False  # it fetches pages, which browsers refuse to do from a disk

_TITLED = re.compile(r"^```(\w+) title=(\S+)$", re.MULTILINE)
_PATH = re.compile(r"bmt_(gym|agents)(\.\w+)+")
# These look like public names, but are groups of entry points, or modules.
_NO_OBJECTS = {
    *("bmt_gym.policies", "bmt_gym.stream_policies"),
    *("bmt_gym.jit", "bmt_gym.core.inputs", "bmt_gym.__version__"),
}
_CLASSES = {
    name: f"{package.__name__}.{name}"
    for package in (bmt_gym, bmt_agents)
    for name in package.__all__
    if name[0].isupper()
}


def caption_files(app, page, source):
    """A block that the reader is to save shows the file's name."""
    source[0] = _TITLED.sub(r"```{code-block} \1\n:caption: \2\n", source[0])


def link_front_page(app, page, source):
    """The site's front page is the README, under another name."""
    source[0] = source[0].replace("](../README.md", "](../index.md")


def link_names(app, tree):
    """A public name in backticks leads to the reference, and one that is not there is an error."""
    for code in list(tree.findall(nodes.literal)):
        text = code.astext()
        if isinstance(code.parent, nodes.reference | nodes.title | pending_xref | desc_signature):
            continue
        if text in _CLASSES or (_PATH.fullmatch(text) and text not in _NO_OBJECTS):
            target = {"refdomain": "py", "reftype": "obj", "reftarget": _CLASSES.get(text, text)}
            code.replace_self(pending_xref("", code.deepcopy(), refwarn=True, **target))


def find_class(app, environment, reference, text):
    """A signature names what it returns without its module."""
    domain = environment.get_domain("py")
    reference["refspecific"] = True
    terms = reference.get("refdoc", ""), app.builder, "class", reference["reftarget"]
    return domain.resolve_xref(environment, *terms, reference, text)


def setup(app):
    app.add_lexer("csv", TextLexer)
    app.connect("source-read", caption_files)
    app.connect("source-read", link_front_page)
    app.connect("doctree-read", link_names)
    app.connect("missing-reference", find_class)
