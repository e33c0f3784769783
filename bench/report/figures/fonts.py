"""The figures' fonts, with others for names that matplotlib's own cannot show, such as Chinese ones."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import matplotlib
from fontTools import subset, ttLib
from matplotlib import font_manager

from bench.spec import digest
from bench.system.console import log
from bench.system.files import cache_folder, write_atomically

from ..view import View, point_text

DEFAULT = "DejaVu Sans"
PRINTABLE_ASCII = "".join(chr(code) for code in range(32, 127))
COMMON_CHARACTERS = PRINTABLE_ASCII + "±×−–…†≈‖↑↓λ⅛₈"


def _users_texts(view: View) -> Iterator[str]:
    """Yield the texts in an experiment's figures that a user may have written."""
    for corpus in view.plan.data:
        yield corpus.facts.name
        yield from corpus.facts.classes[:20]
    for row in view.experiment.models:
        yield view.name(row)
    for point in view.experiment.points:
        yield point_text(point)
    for metric in view.plan.metrics:
        yield metric.title + metric.unit
    yield from view.experiment.extractors


def _lacking(font_path: str, characters: Sequence[str]) -> list[str]:
    """Return those of the characters that the font does not have."""
    font = font_manager.get_font(font_path)
    return [character for character in characters if not font.get_char_index(ord(character))]


def _abridged_font_file() -> bytes:
    """Return the default font with only the common characters."""
    subsetter = subset.Subsetter(subset.Options(layout_features=[], legacy_kern=True, glyph_names=True))
    subsetter.options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    subsetter.populate(text=COMMON_CHARACTERS)
    font = ttLib.TTFont(font_manager.findfont(DEFAULT), recalcTimestamp=False)
    subsetter.subset(font)
    content = io.BytesIO()
    font.save(content)
    return content.getvalue()


@cache
def _abridged_family() -> str | None:
    """Register a cached, abridged copy of the default font, and return its name.

    A PDF embeds its fonts, and the whole one is slow to cut down for each.
    """
    name = digest(DEFAULT, COMMON_CHARACTERS, matplotlib.__version__)
    try:
        path = cache_folder("fonts") / f"{name}.ttf"
        if not path.exists():
            write_atomically(path, _abridged_font_file())
        entry = font_manager.ttfFontProperty(font_manager.get_font(path))
    except (OSError, RuntimeError):  # a cache that is read-only or damaged costs only time
        return None
    font_manager.fontManager.ttflist.append(replace(entry, name=name))
    return name


def _installed_fonts() -> list[font_manager.FontEntry]:
    """Return the upright fonts of ordinary weight, those without serifs first."""
    fonts = []
    for font in font_manager.fontManager.ttflist:
        # Last Resort has every character, but each as a box.
        if font.style == "normal" and font.weight in (400, 500) and not font.name.startswith("Last Resort"):
            fonts.append(font)
    return sorted(fonts, key=lambda font: ("Sans" not in font.name, font.name))


def families(views: Sequence[View]) -> list[str]:
    """Return the default font, and then installed ones that have what it lacks. One line names what none has."""
    text = "".join("".join(_users_texts(view)) for view in views)
    characters = [character for character in dict.fromkeys(text) if character.isprintable()]
    missing = _lacking(font_manager.findfont(DEFAULT), characters)
    chosen = [DEFAULT]
    for font in _installed_fonts():
        if not missing:
            break
        try:
            still_missing = _lacking(font.fname, missing)
        except (OSError, RuntimeError):  # removed since it was listed, or of bitmaps alone
            continue
        if len(still_missing) < len(missing):
            chosen.append(font.name)
            missing = still_missing
    if missing:
        log(
            f"No font has '{''.join(missing[:12])}', so the figures show boxes. Install one that does, such as "
            f"Noto Sans CJK, and delete matplotlib's list of fonts in {matplotlib.get_cachedir()}."
        )
    abridged = _abridged_family()
    return [abridged, *chosen] if abridged else chosen
