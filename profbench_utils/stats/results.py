"""A study's chosen verdicts, and its results. The paper's printed numbers come in the same shape."""

from dataclasses import dataclass

import pandas as pd

from profbench_utils.errors import Missing, log
from profbench_utils.study.schema import Study

HUMAN = "human"  # names the labels, where a judge could be named


@dataclass(frozen=True, repr=False)
class Verdicts:
    """`table` has a row per judge and pair, and `pairs` a row per pair, whether or not a judge has graded it."""

    study: Study
    table: pd.DataFrame
    pairs: pd.DataFrame
    graders: pd.Series  # the judges, most trusted first, each with how far its bias could move a gap
    by: str | None  # the one judge that was asked for
    unscored: str

    def require_verdicts(self) -> None:
        if self.study.published:
            raise Missing(
                "The authors released neither verdicts nor samples, so what rests on them is left out; "
                "`profbench init STUDY --from profbench`, then a sweep, makes your own."
            )
        if self.study.reports.empty:
            raise Missing("The study has no reports; `profbench evaluate STUDY --model M` writes and grades some.")
        if self.table.empty:
            raise Missing("No judge has graded these reports; `profbench judge STUDY --model M` does.")

    def labelled(self) -> pd.DataFrame:
        """The table's rows that have a label."""
        self.require_verdicts()
        if self.table["human"].isna().all():
            raise Missing(
                "No graded pair has a human label; `profbench sheet STUDY labels.xlsx` writes a sheet to fill in "
                "and `profbench add STUDY labels.xlsx` reads it back."
            )
        return self.table[self.table["labelled"]]

    def warn_if_labels_asked_for(self, where: str) -> None:
        """For what needs a judge's verdicts."""
        if self.by == HUMAN and HUMAN not in self.graders:
            log.warning(f"Not used {where}: --judge {HUMAN}.")

    @property
    def grader(self) -> str:
        """The most trusted judge that has graded any of these generators."""
        if not self.study.published:
            self.require_verdicts()
        present = set(self.table["judge"].unique())
        return next((judge for judge in self.graders.index if judge in present), self.graders.index[0])


@dataclass(frozen=True, repr=False)
class Scores(Verdicts):
    """`records` has a row per number. `judges` and `generators` are leaderboards, and `slices` has the scores of the
    latter by domain and criterion type. A frame is empty where the study lacks what it is made from.
    """

    records: pd.DataFrame
    judges: pd.DataFrame
    generators: pd.DataFrame
    slices: pd.DataFrame
    seed: int = 0

    def __repr__(self) -> str:
        return f"Scores of {self.study.name}: see .records, .judges and .generators"

    def leaderboard(self) -> pd.DataFrame:
        """The generators that can be set side by side."""
        if self.generators.empty:
            self.require_verdicts()
            raise Missing("No generator is graded or labelled in full; `profbench judge STUDY --model M` grades them.")
        return self.generators[self.generators["main"]]

    def checked_judges(self) -> pd.DataFrame:
        """`judges`, or a sentence on why there are none."""
        if self.judges.empty:
            self.labelled()
        return self.judges
