"""A blind sheet of pairs for people to label, and how well they agree."""

import hashlib

import pandas as pd

from profbench_utils.study.schema import PAIR, Study

_CELL_CHARS = 30_000  # a spreadsheet's cell holds 32,767


def pair_codes(pairs: pd.DataFrame) -> list[str]:
    """Codes that hide the generator. The letter in front stops a spreadsheet from reading one as a number."""
    keys = pairs[[*PAIR, "fingerprint"]].itertuples(index=False, name=None)
    return ["p" + hashlib.sha256("\n".join(map(str, key)).encode()).hexdigest()[:14] for key in keys]


def blind_sheet(drawn: pd.DataFrame) -> pd.DataFrame:
    """Pairs with neither generator nor verdict, and an empty `human` column."""
    sheet = drawn[["criterion", "prompt"]].assign(pair=pair_codes(drawn), human="", rater="")
    for part, start in enumerate(range(0, max(drawn["response"].str.len().max(), 1), _CELL_CHARS), 1):
        heading = "response" if part == 1 else f"response, part {part}"
        sheet[heading] = drawn["response"].str[start : start + _CELL_CHARS]
    first = ["pair", "criterion", "human", "rater"]
    return sheet[[*first, *sheet.columns.drop(first)]].reset_index(drop=True)


def rater_agreement(study: Study) -> pd.DataFrame:
    """Fleiss' `kappa` and the percent `unanimous` among so many `raters`, over all `pairs` with at least that many.

    A rater who is called in where others differ says nothing of how often they do. So those who usually vote in the
    smallest company count first, and a number of raters that under half of the pairs reach gets no row.
    """
    votes = study.votes().assign(raters=lambda own: own.groupby("pair")["human"].transform("size")).query("raters > 1")
    votes = votes.assign(company=votes.groupby("rater")["raters"].transform("mean")).sort_values(
        "company", kind="stable"
    )
    rows = []
    for raters in sorted(set(votes["raters"])):
        yes = (
            votes[votes["raters"] >= raters].groupby("pair").head(raters).groupby("pair")["human"].mean().astype(float)
        )
        if 2 * len(yes) >= votes["pair"].nunique():
            differ, by_chance = (yes * (1 - yes)).mean() * raters / (raters - 1), yes.mean() * (1 - yes.mean())
            kappa = 1 - differ / by_chance if by_chance else float("nan")
            rows.append((raters, len(yes), 100 * yes.isin([0, 1]).mean(), kappa))
    return pd.DataFrame(rows, columns=["raters", "pairs", "unanimous", "kappa"])
