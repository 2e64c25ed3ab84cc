"""The explorer's views of a selection of pairs, as HTML and as tables."""

import html

import pandas as pd

from profbench_utils.display import text
from profbench_utils.display.exhibit import Exhibit, labeller, origin
from profbench_utils.stats.agreement import confusion, macro_f1
from profbench_utils.stats.bias import bias
from profbench_utils.stats.intervals import sum_by
from profbench_utils.stats.records import overall
from profbench_utils.study.schema import CRITERION, PAIR, REPORT, Study


def confusion_counts(study: Study, rows: pd.DataFrame) -> Exhibit:
    cells = confusion(rows["verdict"], rows["human"]) | {"unscored": rows["verdict"].isna()}
    counts = sum_by(rows, ["judge"], **cells).set_index("judge")
    f1 = overall(macro_f1(rows).assign(metric="macro_f1"), "macro_f1")
    data = f1[["value", "low", "high"]].rename(columns={"value": "macro_f1"}).join(counts.astype(int)).reset_index()
    headings = {"judge": "Judge", "macro_f1": "Macro-F1", "true_yes": "Both Yes", "false_yes": "Only judge Yes"}
    headings |= {"false_no": "Only label Yes", "true_no": "Both No", "unscored": "Unscored"}
    caption = f"Against the {labeller(study)} labels, with 95 % intervals over tasks."
    return Exhibit("confusion", "Confusion counts", origin(study), caption, data, text.readable(data, headings))


def heat_table(rows: pd.DataFrame) -> str:
    """The bias heat map as a coloured table, which redraws faster than a figure."""
    from matplotlib import colormaps, colors

    biases = bias(rows).set_index(["judge", "generator"])
    reach = max(5.0, biases["value"].abs().fillna(0).max())
    shown = text.readable(biases, {"value": "bias"})["bias"].unstack(fill_value="")
    lines = ["".join(f"<th>{html.escape(name)}</th>" for name in ["", *shown.columns])]
    for judge, values in biases["value"].unstack().fillna(0).iterrows():
        shades = (colors.to_hex(colormaps["RdBu_r"](0.5 + 0.3 * value / reach)) for value in values)
        style = "color:#000;padding:2px 10px;text-align:center"
        cells = (f'<td style="background:{c};{style}">{v}</td>' for c, v in zip(shades, shown.loc[judge], strict=True))
        lines.append(f'<th style="text-align:left;padding:2px 9px">{html.escape(judge)}</th>{"".join(cells)}')
    table = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<h3>Bias, with 95 % intervals</h3><div style="overflow-x:auto"><table class="bias">{table}</table></div>'


def disagreeing(rows: pd.DataFrame) -> pd.DataFrame:
    """The pairs where verdict and label differ, heaviest first."""
    return rows[(rows["verdict"] != rows["human"]).fillna(False)].sort_values("weight", ascending=False, kind="stable")


def with_texts(study: Study, rows: pd.DataFrame) -> pd.DataFrame:
    columns = ["judge", *PAIR, "domain", "criterion_type", "weight", "verdict", "human", "probability", "reply"]
    rows = rows[columns].merge(study.criteria[[*CRITERION, "criterion"]], how="left")
    return rows.merge(study.reports[[*REPORT, "response"]], how="left")


def pair_page(pair: pd.Series) -> str:
    def block(title: str, content: object) -> str:
        shown = html.escape(content) if isinstance(content, str) else "<i>not in the study</i>"
        style = "white-space:pre-wrap;line-height:1.35;max-height:22em;overflow-y:auto"
        return f'<b>{title}</b><div style="{style}">{shown}</div>'

    reply = pair["reply"] if pd.isna(pair["probability"]) else f"Probability of Yes: {pair['probability']:.2f}"
    said = f"{pair['judge']} says {text.yes_no(pair['verdict'])}; the label says {text.yes_no(pair['human'])}."
    where = f"Task {pair['task_id']}, {pair['generator']}, weight {pair['weight']:g}. {said}"
    blocks = [block("Pair", where), block("Criterion", pair["criterion"]), block("The judge's reply", reply)]
    return f'<div class="pair tex2jax_ignore mathjax_ignore">{"".join(blocks)}{block("Report", pair["response"])}</div>'
