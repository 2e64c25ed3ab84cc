"""A study's results. The paper's printed numbers come in the same shape."""

from dataclasses import dataclass

import pandas as pd

from profbench_utils.errors import Missing
from profbench_utils.study.schema import Study


@dataclass(frozen=True, repr=False)
class Scores:
    """`table` has a row per judge and pair, `records` a row per number, and `judges` and `generators` are leaderboards.

    A frame is empty where the study lacks what it is made from.
    """

    study: Study
    table: pd.DataFrame
    records: pd.DataFrame
    judges: pd.DataFrame
    generators: pd.DataFrame
    graders: tuple[str, ...]  # the judges, in the order in which they are trusted to grade
    unscored: str = "apart"
    seed: int = 0

    def __repr__(self) -> str:
        return f"Scores of {self.study.name}: see .records, .judges and .generators"

    @property
    def grader(self) -> str:
        """The judge whose verdicts rank the generators."""
        return self.leaderboard()["judge"].iloc[0]

    def leaderboard(self) -> pd.DataFrame:
        """The generators that can be set side by side."""
        if self.generators.empty:
            require_verdicts(self.study, self.table)
        return self.generators[self.generators["main"]]

    def labelled(self) -> pd.DataFrame:
        """The table's rows that have a label."""
        return labelled_rows(self.study, self.table)

    def checked_judges(self) -> pd.DataFrame:
        """`judges`, or a sentence on why there are none."""
        if self.judges.empty:
            self.labelled()
        return self.judges


def require_verdicts(study: Study, table: pd.DataFrame) -> None:
    if study.published:
        raise Missing(
            "The authors released neither verdicts nor samples, so what rests on them is left out; "
            "`profbench init STUDY --from profbench`, then a sweep, makes your own."
        )
    if study.reports.empty:
        raise Missing("The study has no reports; `profbench evaluate STUDY --model M` writes and grades some.")
    if table.empty:
        raise Missing("No judge has graded these reports; `profbench judge STUDY --model M` does.")


def labelled_rows(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    require_verdicts(study, table)
    if table["human"].isna().all():
        raise Missing(
            "No graded pair has a human label; `profbench sheet STUDY labels.xlsx` writes a sheet to fill in "
            "and `profbench add STUDY labels.xlsx` reads it back."
        )
    return table[table["labelled"]]
