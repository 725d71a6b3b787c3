"""One look for every figure: a colour and a marker for each method, and text that stays text."""

import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import StringIO
from typing import Any

import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure

from fair_ssl_pipeline.files import atomic_path

INK, MUTED, FAINT = "#1d2733", "#566270", "#e3e7ec"
# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers differ too.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY = "#CC79A7", "#56B4E9"
METHODS = {
    "fairclassifier": (BLUE, "o"),
    "fairswirl": (VERMILION, "s"),
    "vfae": (PURPLE, "D"),
    "fesf": (GREEN, "^"),
    "fairssl": (ORANGE, "v"),
    "mfd": (SKY, "P"),
    "fairhsic": (INK, "X"),
    "lbc": ("#882255", "p"),
}
OTHER_MARKERS = "<>hd*H"
DASHES = ("-", "--", ":", "-.")
RC: Any = {
    # Otherwise a group named "$x^2$" is typeset, and one named "$\foo$" raises.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fair-ssl",
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={[BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY]})",
    "grid.color": FAINT,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
    "savefig.dpi": 150,
}


def method_style(name: str) -> dict[str, Any]:
    """`color` and `marker` of the method that a model's name holds; grey for any other."""
    letters = re.sub("[^a-z]", "", name.lower())
    other = MUTED, OTHER_MARKERS[zlib.crc32(letters.encode()) % len(OTHER_MARKERS)]
    color, marker = next((look for key, look in METHODS.items() if key in letters), other)
    return {"color": color, "marker": marker}


def method_styles(names: Iterable[str]) -> list[dict[str, Any]]:
    """`method_style` of each model. Those of one method share a colour, not a marker or dashes."""
    looks: list[dict[str, Any]] = []
    for look in map(method_style, names):
        taken = [other["marker"] for other in looks if other["color"] == look["color"]]
        free = (marker for marker in look["marker"] + OTHER_MARKERS if marker not in taken)
        dashes = DASHES[len(taken) % len(DASHES)]
        looks.append(look | {"marker": next(free, look["marker"]), "linestyle": dashes})
    return looks


@contextmanager
def figure(width: float, height: float) -> Iterator[Figure]:
    """A figure of so many inches, to draw on inside the block. It needs no pyplot or display.

    Mathtext is off, so a log axis needs a plain formatter such as `"{x:g}"`.
    """
    with matplotlib.style.context(RC, after_reset=True):
        yield Figure(figsize=(width, height), layout="constrained")


def save(drawn: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure atomically, in the format that the suffix names."""
    with matplotlib.style.context(RC, after_reset=True), atomic_path(path) as scratch:
        drawn.savefig(scratch)


def inline_svg(drawn: Figure) -> Markup:
    """The figure as an `<svg>` element, with its text escaped."""
    text = StringIO()
    with matplotlib.style.context(RC, after_reset=True):
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        drawn.savefig(text, format="svg", metadata=no_metadata)
    return Markup("<svg" + text.getvalue().partition("<svg")[2])
