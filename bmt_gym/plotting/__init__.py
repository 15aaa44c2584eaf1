"""Figures. This module itself does not load Matplotlib."""

from collections.abc import Iterable


def font_notes(names: Iterable[str]) -> list[str]:
    """One note if a picture would show boxes in these names, and otherwise none."""
    letters = {c for name in names if not name.isascii() for c in name if c.isprintable()}
    if letters:
        from matplotlib import font_manager, rcParams

        for family in rcParams["font.family"]:
            font = font_manager.get_font(
                font_manager.findfont(font_manager.FontProperties(family=[family]))
            )
            letters = {c for c in letters if not font.get_char_index(ord(c))}
    return [
        f"Matplotlib's fonts lack letters such as {letter!r}, so pictures show boxes for them. "
        "To draw them, add a font that has them to font.family in a matplotlibrc file."
        for letter in sorted(letters)[:1]
    ]
