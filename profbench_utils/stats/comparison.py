"""One generator against another. Leaderboards, `compare` and the gate all take their conclusions from here.

If both are labelled in full, the labels decide. Otherwise the judge's gap stands until the labels contradict it, and
then the corrected gap takes its place. A third generator counts only by what its labels say of a judge.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd

from profbench_utils.stats.estimates import error_gap, gap, is_correctable, shared
from profbench_utils.stats.intervals import ALPHA, FEWEST_TASKS, Estimate, Gap
from profbench_utils.stats.judges import Trust
from profbench_utils.stats.sums import Sums, Tasks, unscored_points

HUMAN = "human"  # names the labels, where a judge could be named
ONE_SIDED = 2 * ALPHA  # a claim can be contradicted from one side only
OVERTURN = 0.005  # for a claim that the judge did not make, as the labels were picked for contradicting it
Basis = Literal["labels", "corrected", "judge"]
Doubt = Literal["few tasks", "guessing", "judges disagree", "labels disagree"]


@dataclass(frozen=True)
class Comparison:
    """The `gap` on its `basis`, under the mean of the `judges`. With a `doubt`, nothing follows from it.

    Their `peers` are the judges that could as well have been used. `error` is what the labels add to the judges' gap,
    and `variance` what favouritism elsewhere adds to its variance.
    """

    first: str
    second: str
    gap: Gap
    basis: Basis
    judges: list[str]
    peers: list[str] = field(default_factory=list)
    doubt: Doubt | None = None
    level: float = ALPHA
    error: Estimate = field(default=Estimate(np.nan))
    variance: float = 0
    is_confirmed: bool = False

    def sign(self, level: float = ALPHA) -> int:
        """1 if the first is ahead, −1 if the second is, and otherwise 0."""
        return 0 if self.doubt else self.gap.sign(min(level, self.level))


@dataclass(frozen=True)
class Comparisons:
    """`trust` has a row for each judge, and `by` is the one judge that was asked for, or HUMAN."""

    sums: Sums
    trust: pd.DataFrame
    by: str | None
    _made: dict[tuple[str, str], Comparison | None] = field(default_factory=dict)

    @property
    def generators(self) -> list[str]:
        """Those that have a score."""
        labelled = filter(self.are_labelled, self.sums.labels)
        return sorted({*labelled, *([] if self._by_labels_alone else self.sums.judged)})

    @property
    def _by_labels_alone(self) -> bool:
        return self.by == HUMAN and HUMAN not in self.trust.index

    def are_labelled(self, first: str, second: str | None = None) -> bool:
        """Whether the labels decide for a generator, or between two on the tasks that they share."""
        labels, second = self.sums.labels, second or first
        if first not in labels or second not in labels or not (self.by is None or self._by_labels_alone):
            return False
        return not any(map(unscored_points, shared(labels[first], labels[second])))

    def judges_of(self, *generators: str) -> tuple[list[str], list[str]]:
        """The most trusted judges that graded all of these; and they with their peers.

        One that left too much unscored gives way to any that is not biased, and remains its peer.
        """
        graded, merits = [self.sums.judged.get(name, {}) for name in generators], {}
        for judge, trust in self.trust["trust"].items():
            if all(judge in own for own in graded):
                merits[judge] = (max(trust, Trust.BEHIND), max(unscored_points(own[judge]) for own in graded), trust)
        best = min(merits.values(), default=(0, 0, 0))
        peers = [name for name in merits if merits[name][2] <= max(best[2], Trust.PLAUSIBLE)]
        return [name for name in merits if merits[name] == best], peers

    def guesses(self, judges: list[str]) -> bool:
        return bool(judges) and self.trust["trust"][judges[0]] == Trust.GUESSING

    def sides(self, first: str, second: str, judges: list[str]) -> tuple[Tasks, Tasks]:
        return self.sums.by(first, judges), self.sums.by(second, judges)

    def of(self, first: str, second: str) -> Comparison | None:
        """None where they share no task, or nothing has graded both."""
        if (first, second) not in self._made:
            found = self._compare(first, second)
            if found and found.gap.worst.tasks < FEWEST_TASKS and found.doubt != "guessing":
                found = replace(found, doubt="few tasks")
            self._made[first, second] = found
        return self._made[first, second]

    def _compare(self, first: str, second: str) -> Comparison | None:
        judges, peers = self.judges_of(first, second)
        by_labels = self.are_labelled(first, second)
        if not by_labels and (self._by_labels_alone or not judges):
            return None
        sides = self.sides(first, second, judges)
        if not len(shared(*sides)[0]):
            return None
        if by_labels:  # the judges stand in for the few labels that may be missing
            return Comparison(first, second, gap(*sides, corrected=True), "labels", judges)

        judged, error = gap(*sides), error_gap(*sides)
        corrected = gap(*sides, corrected=True) if all(map(is_correctable, shared(*sides))) else None
        is_confirmed = bool(corrected and corrected.sign() == judged.sign() != 0)
        found = Comparison(first, second, judged, "judge", judges, peers, error=error, is_confirmed=is_confirmed)
        if self.guesses(judges):
            found = replace(found, doubt="guessing")
        elif self._disagree(found):
            found = replace(found, doubt="judges disagree")
        elif error.p < ONE_SIDED and error.value * judged.sign() < 0 and not is_confirmed:
            found = replace(found, doubt="labels disagree")
        # A judge that favours some generators may favour either of these by as much, unless their own labels tell.
        variance = 2 * max(self.trust["favouritism_variance"][judge] for judge in judges)
        if variance and not (corrected and corrected.worst.error**2 < judged.worst.error**2 + variance):
            found = replace(found, gap=gap(*sides, variance=variance), variance=variance)
        misjudged = (is_confirmed and error.p < OVERTURN) if judged.sign() else error.p < ALPHA
        is_overruled = found.doubt or misjudged or variance > found.variance
        if corrected and is_overruled and self.by is None:
            level = ALPHA if is_confirmed else OVERTURN
            return replace(found, gap=corrected, basis="corrected", doubt=None, level=level, variance=0)
        return found

    def peer_gaps(self, found: Comparison) -> dict[str, Gap]:
        return {judge: gap(*self.sides(found.first, found.second, [judge])) for judge in found.peers}

    def _disagree(self, found: Comparison) -> bool:
        """Whether one judge puts the first significantly ahead, and another the second."""
        if len(found.peers) < 2:
            return False
        signs = {own.sign(ALPHA / len(found.peers)) for own in self.peer_gaps(found).values()}
        return {-1, 1} <= signs | {found.gap.sign()}
