"""The best judge that can be made from the judges already run, tested on tasks that did not choose it."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from profbench_utils.errors import InputError, Missing, log, some
from profbench_utils.stats.agreement import macro_f1_of, paired_f1, verdicts_by_pair
from profbench_utils.stats.intervals import ALPHA, MAX_UNSCORED
from profbench_utils.stats.solvers import undominated
from profbench_utils.study.plans import Plan, Route

FOLDS = 10
_VOTERS = 8  # votes are drawn from this many of the best judges


@dataclass
class Routing:
    """`candidates` has a row for each kind of plan; `plan` is the one to use, of the kind `recommended`."""

    candidates: pd.DataFrame
    plans: dict[str, Plan]
    recommended: str

    @property
    def plan(self) -> Plan:
        return self.plans[self.recommended]


@dataclass
class _Evidence:
    judges: list[str]
    cells: pd.MultiIndex  # (domain, criterion type)
    cell: np.ndarray
    human: np.ndarray
    weights: np.ndarray
    verdicts: np.ndarray  # pairs × judges
    costs: np.ndarray

    def counts(self, verdicts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        yes, human = verdicts[rows], self.human[rows].reshape(-1, *[1] * (verdicts.ndim - 1))
        cells = np.stack([(yes & human), (yes & ~human), (~yes & human), (~yes & ~human)], axis=-1)
        return np.tensordot(self.weights[rows], cells, 1)

    def run(self, kind: str, chosen: np.ndarray) -> tuple[np.ndarray, float]:
        """The verdicts and the cost of voters, or of a judge for each cell."""
        if kind == "vote":
            return self.verdicts[:, chosen].mean(1) > 0.5, self.costs[:, chosen].sum()
        asked = np.arange(len(self.cell)), chosen[self.cell]
        return self.verdicts[asked], self.costs[asked].sum()

    def plan(self, kind: str, chosen: np.ndarray) -> Plan:
        names = [self.judges[judge] for judge in chosen]
        if kind == "vote":
            return Plan(voters=names)
        default = self.judges[np.bincount(chosen[self.cell]).argmax()]
        routes = [Route(domain=d, criterion_type=t, judge=name) for (d, t), name in zip(self.cells, names, strict=True)]
        return Plan(default=default, routes=[route for route in routes if route.judge != default])


def _route(counts: np.ndarray, costs: np.ndarray, limit: float, chosen: np.ndarray) -> np.ndarray:
    """Macro-F1 is nearly linear in the two error counts: solve that knapsack exactly, re-linearise, and repeat."""
    cells = np.arange(len(counts))
    while True:
        totals = counts[cells, chosen].sum(0)
        slopes = macro_f1_of(totals) - macro_f1_of(totals + 0.01 * np.array([[0, 1, 0, -1], [-1, 0, 1, 0]]))
        losses = counts[..., 1:3] @ np.abs(slopes) + 1e-12 * (np.arange(counts.shape[1]) != chosen[:, None])
        spent, lost, routes = np.zeros(1), np.zeros(1), np.zeros((1, 0), int)
        for cell in cells:
            options = undominated(costs[cell], losses[cell], limit)
            spent, lost = np.add.outer(spent, costs[cell, options]), np.add.outer(lost, losses[cell, options])
            kept = undominated(spent.ravel(), lost.ravel(), limit)
            spent, lost = spent.ravel()[kept], lost.ravel()[kept]
            routes = np.column_stack([routes[kept // len(options)], options[kept % len(options)]])
        scores = macro_f1_of(counts[cells, routes].sum(1))
        if scores.max() <= macro_f1_of(totals) + 1e-9:
            return chosen
        chosen = routes[scores.argmax()]


def _choose(evidence: _Evidence, rows: np.ndarray, limit: float) -> dict[str, np.ndarray]:
    """The best plan of each kind on the labels of `rows`. Costs need no labels, so all pairs count for them."""
    in_cell = [evidence.cell == cell for cell in range(len(evidence.cells))]
    counts = np.stack([evidence.counts(evidence.verdicts, rows & own) for own in in_cell])
    costs = np.stack([evidence.costs[own].sum(0) for own in in_cell]) if limit < np.inf else np.zeros(counts.shape[:2])
    ranked = [j for j in np.argsort(-macro_f1_of(counts.sum(0)), kind="stable") if costs[:, j].sum() <= limit]
    single = np.full(len(counts), ranked[0])
    found = {"single judge": single, "routing": _route(counts, costs, limit * (1 + 1e-12), single)}
    panels = [np.array(panel) for size in (3, 5) for panel in combinations(ranked[:_VOTERS], size)]
    panels = [panel for panel in panels if costs[:, panel].sum() <= limit]
    if panels:
        found["vote"] = max(panels, key=lambda p: float(macro_f1_of(evidence.counts(evidence.run("vote", p)[0], rows))))
    return found


def _evidence(table: pd.DataFrame, max_cost: float | None) -> tuple[pd.DataFrame, _Evidence]:
    pairs, verdicts = verdicts_by_pair(table)
    costs = verdicts_by_pair(table, "cost_usd")[1].mask(lambda cost: cost.isna() & verdicts.isna(), 0)
    usable = (verdicts.isna().mean() <= MAX_UNSCORED) & (costs.notna().all() | (max_cost is None))
    if usable.sum() < 2 or pairs["task_id"].nunique() < 4:
        raise Missing(
            "Combining judges needs labels on four tasks and two judges of all of them, with known costs "
            "if there is a limit; `profbench judge STUDY --model M` adds one."
        )
    if not usable.all():
        log.warning(f"Not candidates, for unscored pairs or unknown costs: {some(usable.index[~usable])}.")
    verdicts, costs = verdicts.loc[:, usable], costs.loc[:, usable]
    if max_cost is not None and not costs.sum().min() <= max_cost:
        raise InputError(f"No judge is within the limit: the cheapest costs ${costs.sum().min():.4g} on these pairs.")
    human = pairs["human"].to_numpy(bool)
    given = np.where(verdicts.isna(), ~human[:, None], verdicts.fillna(False).to_numpy(bool))  # unscored is wrong
    cell, cells = pd.MultiIndex.from_frame(pairs[["domain", "criterion_type"]].astype("str")).factorize(sort=True)
    weights = pairs["label_weight"].to_numpy()
    return pairs, _Evidence(list(verdicts.columns), cells, cell, human, weights, given, costs.to_numpy())


def best_routing(table: pd.DataFrame, max_cost: float | None = None, seed: int = 0) -> Routing:
    """`max_cost` is in US dollars for judging the labelled pairs once.

    A routing or vote is recommended only if, on held-out tasks, it beats the best single judge beyond chance.
    """
    pairs, evidence = _evidence(table, max_cost)
    limit, everything = np.inf if max_cost is None else max_cost * (1 + 1e-9), np.ones(len(pairs), bool)
    tasks = pairs[["task_id", "domain"]].astype("str").drop_duplicates().sort_values("task_id")
    dealt = tasks.sample(frac=1, random_state=seed).sort_values("domain", kind="stable")["task_id"]
    fold = pd.Index(dealt).get_indexer(pairs["task_id"].astype("str")) % FOLDS
    chosen = _choose(evidence, everything, limit)
    unseen = {kind: np.zeros(len(pairs), bool) for kind in chosen}
    for number in np.unique(fold):
        found = _choose(evidence, fold != number, limit)
        for kind in chosen:
            fallback = kind if kind in found else "single judge"
            unseen[kind][fold == number] = evidence.run(fallback, found[fallback])[0][fold == number]
    held_out = {kind: pd.Series(verdicts, pairs.index) for kind, verdicts in unseen.items()}
    best_single = pd.Series(evidence.run("single judge", chosen["single judge"])[0], pairs.index)
    rows, winners = {}, []
    for kind, choice in chosen.items():
        verdicts, cost = evidence.run(kind, choice)
        in_sample, out_of_sample = (macro_f1_of(evidence.counts(own, everything)) for own in (verdicts, unseen[kind]))
        rows[kind] = {"in_sample": float(in_sample), "held_out": float(out_of_sample), "cost_usd": cost}
        if kind != "single judge":
            # The folds may have been unlucky in their single judges, so a plan must also beat the one to be used.
            gain, over_best = (paired_f1(pairs, held_out[kind], one) for one in (held_out["single judge"], best_single))
            rows[kind] |= dict(zip(["gain", "low", "high", "p"], [gain.value, *gain.bounds, gain.p], strict=True))
            if all(own.value > 0 and own.p < ALPHA / (len(chosen) - 1) for own in (gain, over_best)):
                winners.append(kind)
    candidates = pd.DataFrame.from_dict(rows, orient="index")
    plans = {kind: evidence.plan(kind, choice) for kind, choice in chosen.items()}
    return Routing(candidates, plans, candidates["held_out"][winners].idxmax() if winners else "single judge")
