"""Studies whose truth is known, and what the conclusions drawn from them get right and wrong."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

from profbench_utils.stats.comparison import of_generators
from profbench_utils.stats.judges import CLOSE, GUESSING
from profbench_utils.stats.records import overall
from profbench_utils.stats.results import Scores
from profbench_utils.stats.selection import scores_of, weigh
from profbench_utils.study.schema import Study, conform

QUALITY = {"a": 0.4, "b": 0.4, "c": -0.6}  # on the logit scale: two equals, and one some 20 points behind


@dataclass(frozen=True)
class World:
    """Judges err evenly, at `error`, but the last of several errs twice as often and costs least.

    With `favour`, the first judge also passes that share of b's failures. `labels` go to random pairs or, if
    `suspect`, four times as often to those that the first judge failed. `unlabelled` names a generator with none.
    """

    tasks: int
    criteria: int
    judges: int
    labels: int
    error: float
    favour: float = 0
    suspect: bool = False
    unlabelled: str = ""

    def draw(
        self, rng: np.random.Generator, tasks: int, judges: list[int]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Labels by task, generator and criterion; verdicts by judge too; and weights."""
        ease = rng.normal(0, 0.7, (tasks, 1, 1)) + rng.normal(0, 0.5, (tasks, 3, 1))
        ease = ease + rng.normal(0, 0.7, (tasks, 1, self.criteria)) + np.array([*QUALITY.values()])[:, None]
        human = rng.random(ease.shape) < expit(ease)
        rates = np.array([self.error * (2 if 0 < judge == self.judges - 1 else 1) for judge in judges]).clip(max=0.5)
        # Some tasks and some pairs are hard for every judge.
        hardness = rng.uniform(0.6, 1.4, (tasks, 1, 1)) * rng.uniform(0.6, 1.4, ease.shape)
        verdict = human ^ (rng.random((len(judges), *ease.shape)) < rates[:, None, None, None] * hardness)
        verdict[0, :, 1] |= rng.random(ease[:, 1].shape) < self.favour
        return human, verdict, rng.integers(1, 5, (tasks, 1, self.criteria)) + 0 * human

    def truth(self) -> tuple[dict[str, float], dict[str, float]]:
        """Each judge's Macro-F1 and each generator's score, on endless tasks."""
        kinds = [0, min(1, self.judges - 1), self.judges - 1]
        human, verdict, weight = self.draw(np.random.default_rng(0), 600_000 // self.criteria, kinds)
        labelled = np.array([name != self.unlabelled for name in QUALITY])
        said, right = verdict[:, :, labelled].reshape(3, -1), human[:, labelled].ravel()
        wrong = (said != right).sum(1)
        f1 = 50 * sum(2 * hits / (2 * hits + wrong) for hits in ((said & right).sum(1), (~said & ~right).sum(1)))
        by_judge = {f"j{judge:02}": f1[kinds.index(judge) if judge in kinds else 1] for judge in range(self.judges)}
        scores = 100 * ((human * weight).sum(2) / weight.sum(2)).mean(0)
        return by_judge, dict(zip(QUALITY, scores, strict=True))

    def scores(self, seed: int) -> Scores:
        """Scored as `pb.score` does, without the time that it takes to read a file."""
        rng = np.random.default_rng(seed)
        human, verdict, weight = self.draw(rng, self.tasks, list(range(self.judges)))
        keys = product(map(str, range(self.tasks)), QUALITY, map(str, range(self.criteria)))
        pairs = pd.DataFrame(keys, columns=["task_id", "generator", "criterion_id"])
        chance = np.where(self.suspect & ~verdict[0].ravel(), 4.0, 1.0) * (pairs["generator"] != self.unlabelled)
        drawn = pairs.index.isin(rng.choice(len(pairs), self.labels, replace=False, p=chance / chance.sum()))
        domain = (pairs["task_id"].astype(int) % (4 if self.tasks >= 8 else 1)).map("d{}".format)
        pairs = pairs.assign(sample=0, domain=domain, stratum=domain, criterion_type="", weight=1.0 * weight.ravel())
        pairs = pairs.assign(human=pd.Series(human.ravel(), dtype="boolean").where(drawn), tied=False, labelled=drawn)
        names = [f"j{judge:02}" for judge in range(self.judges)]
        table = pairs.astype(dict.fromkeys(pairs.select_dtypes("str"), "category"))
        table = table.take(np.tile(pairs.index, self.judges)).reset_index(names="pair")
        number = np.repeat(np.arange(self.judges), len(pairs))
        table = table.assign(
            judge=pd.Categorical.from_codes(number, names), verdict=pd.array(verdict.ravel(), "boolean")
        )
        table = table.assign(cost_usd=1.0 * self.judges - number, reply=None, billed_usd=np.nan)
        table = table.assign(tokens_in=np.nan, tokens_out=np.nan, tokens_reasoning=np.nan)
        study = Study(reports=conform("reports", pairs.drop_duplicates(["task_id", "generator"]).assign(status="ok")))
        return scores_of(weigh(study, table, pairs, names), seed)

    def outcomes(self, seeds: range) -> pd.DataFrame:
        """A row per run. `false` columns should be rare, `covers` ones usual, and `finds` ones show the power."""
        f1, true_scores = self.truth()
        return pd.DataFrame([self._outcome(self.scores(seed), pd.Series(f1), true_scores) for seed in seeds])

    def _outcome(self, scores: Scores, f1: pd.Series, true_scores: dict[str, float]) -> dict[str, float]:
        judges, board = scores.judges, scores.generators
        behind = board.index[~board["tied"].fillna(True)]
        worse = judges.index[~judges["tied"].fillna(True)]
        favours, advised = judges.index[judges["favours"].fillna(False)], judges.index[judges["recommended"]]
        first = judges.iloc[0]
        saved_money = [name for name in advised if name != first.name and judges["close"][name]]
        estimates = overall(scores.records, "corrected_score", ["judge", "generator"])
        if estimates.empty:
            estimates = overall(scores.records, "human_score", ["judge", "generator"])
        estimates = estimates.loc[scores.grader].dropna(subset="low")
        true = estimates.index.map(true_scores)
        return {
            "false beats": of_generators(scores, "a", "b")["ahead"] is not None,
            "false ahead, generators": bool({"a", "b"} & set(behind)),
            "false ahead, judges": (f1[worse] > f1[first.name] - 0.3).any(),
            "false favours": bool(set(favours) - ({"j00"} if self.favour else set())),
            "false advice": (f1[advised] < GUESSING + 1).any() or (f1[saved_money] < f1.max() - CLOSE).any(),
            "covers Macro-F1": f1[judges.index]
            .between(judges["low"], judges["high"])
            .where(judges["low"].notna())
            .mean(),
            "covers the quoted one": first["expected_low"] <= f1[first.name] <= first["expected_high"]
            if pd.notna(first["low"])
            else np.nan,
            "covers score": ((estimates["low"] <= true) & (true <= estimates["high"])).mean(),
            "finds c behind": "c" in behind,
            "finds a judge": len(advised) > 0,
            "finds favouritism": "j00" in favours if self.favour else np.nan,
        }
