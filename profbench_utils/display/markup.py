"""Text that stays text in Markdown, LaTeX, HTML and a terminal, and tables of it."""

import html
import re

import pandas as pd
from tabulate import tabulate

from profbench_utils.display.text import BLANK, one_line

_NUMERIC = re.compile(rf"[{BLANK}]?|[<−+]?\$?[\d.,]+(e[-+]?\d+)?( ?[×%])?(\s[\[(].*[\])])?")
_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end, [ and * would be options
    "*": "{*}",
    "`": r"\textasciigrave{}",
    "−": "$-$",
    "×": r"$\times$",
    "κ": r"$\kappa$",
    "√": r"$\surd$",
    "\xa0": "~",
}


def markdown(text: object) -> str:
    escaped = re.sub(r"([\\`*_\[\]|~#])", r"\\\1", html.escape(one_line(text), quote=False))
    return escaped.replace("$", "<span>$</span>")  # a backslash does not stop every renderer's mathematics


def markdown_prose(text: str) -> str:
    """Our own sentences, whose `commands` are code."""
    return "".join(f"`{part}`" if odd else markdown(part) for odd, part in _commands(text))


def html_prose(text: str) -> str:
    return "".join(f"<code>{html.escape(part)}</code>" if odd else html.escape(part) for odd, part in _commands(text))


def _commands(text: str) -> list[tuple[int, str]]:
    return [(place % 2, part) for place, part in enumerate(re.split(r"`(profbench [^`\n]*)`", text))]


def latex(text: object) -> str:
    return "".join(_LATEX.get(char, char) for char in one_line(text))


def column_sides(table: pd.DataFrame) -> list[str]:
    """Numbers stand at the right of their column."""
    is_numeric = (all(_NUMERIC.fullmatch(str(cell)) for cell in column) for _, column in table.items())
    return ["right" if numeric else "left" for numeric in is_numeric]


def _tabulated(table: pd.DataFrame, form: str) -> str:
    sides = column_sides(table) if len(table) else None
    return tabulate(table.to_numpy().tolist(), list(table.columns), form, colalign=sides, disable_numparse=True)


def markdown_table(table: pd.DataFrame) -> str:
    return _tabulated(table.map(markdown).rename(columns=markdown), "pipe")


def plain_table(table: pd.DataFrame) -> str:
    return _tabulated(table.map(one_line).rename(columns=one_line), "plain").replace("\xa0", " ")


def latex_table(table: pd.DataFrame) -> str:
    """With the rules of the booktabs package."""
    styler = table.style.hide().format(latex).format_index(latex, axis="columns")
    return styler.to_latex(hrules=True, column_format="".join(side[0] for side in column_sides(table)))


def html_table(table: pd.DataFrame) -> str:
    from pandas.io.formats.style import Styler  # it brings in jinja2, which the commands do not need

    sides = column_sides(table)
    looks = [
        {"selector": f".col{place}", "props": f"text-align: {side}; padding: 2px 8px"}
        for place, side in enumerate(sides)
    ]
    # Tables with the same alignment can share an id, and a random one would change every page.
    styler = Styler(table.astype("str"), uuid="".join(side[0] for side in sides), cell_ids=False, escape="html")
    styler = styler.hide().format_index(escape="html", axis="columns").set_table_styles(looks)
    return f'<div style="overflow-x:auto">{styler.to_html()}</div>'
