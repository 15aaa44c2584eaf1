"""Reads HTML as a browser would."""

import base64
from xml.etree import ElementTree

from bs4 import BeautifulSoup

HOSTILE = ["<script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "$a^{b$ & {{ 7*7 }}"]


def parse(html):
    page = BeautifulSoup(html, "html.parser")
    assert not page.find_all(["script", "link", "iframe", "object"])
    assert all(image["src"].startswith("data:") for image in page.find_all("img"))
    assert not [name for tag in page.find_all() for name in tag.attrs if name.startswith("on")]
    return page


def rows(part):
    return [[cell.get_text() for cell in row.find_all(["th", "td"])] for row in part.find_all("tr")]


def words_in_figures(page):
    files = (base64.b64decode(image["src"].partition(",")[2]) for image in page.find_all("img"))
    texts = (ElementTree.fromstring(file).findall(".//{*}text") for file in files)
    return [["".join(text.itertext()).strip() for text in found] for found in texts]
