"""The style sheet. Whatever the user has set in rcParams comes before it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cycler import cycler
from matplotlib import rc_context, rcParams, rcParamsDefault
from matplotlib.font_manager import fontManager

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PINK, SKY, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#8C8C8C"
_SHEET: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, PINK, SKY, RED, GREY]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "figure.constrained_layout.use": True,
    "figure.figsize": (8, 5),
    "figure.dpi": 140,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}
_WIDE_FONTS = ["Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC", "Arial Unicode MS"]
_in_use = False


def _unset() -> dict[Any, Any]:
    """The part of the sheet that the user has left at matplotlib's default, and fonts for other scripts."""
    if _in_use:  # from then on, a value that equals the default is the user's choice too
        return {}
    sheet = {key: value for key, value in _SHEET.items() if rcParams[key] == rcParamsDefault[key]}
    installed = set(fontManager.get_font_names())
    return sheet | {"font.family": [*rcParams["font.family"], *(font for font in _WIDE_FONTS if font in installed)]}


@contextmanager
def styled() -> Iterator[None]:
    with rc_context(_unset()):
        yield


def use_style() -> None:
    """Apply the sheet for the rest of a notebook. Later changes to rcParams hold for every figure."""
    global _in_use
    rcParams.update(_unset())
    _in_use = True
