"""From a study to the verdicts that are scored."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf

import pandas as pd

from profbench_utils.errors import InputError, log
from profbench_utils.stats.agreement import label_counts
from profbench_utils.stats.evidence import label_scores
from profbench_utils.stats.generators import fully_labelled, generator_board
from profbench_utils.stats.judges import graders, judge_board, room_for_bias
from profbench_utils.stats.label_weights import label_weights
from profbench_utils.stats.records import as_records, score_records
from profbench_utils.stats.results import HUMAN, Scores, Verdicts
from profbench_utils.study.plans import effort_pairs, with_adaptive
from profbench_utils.study.schema import KEYS, PAIR, Study, choose, name_rows

Names = Sequence[str] | None


def check_unscored(unscored: str) -> None:
    if unscored not in ("apart", "no"):
        raise InputError("unscored is 'apart' or 'no'.")


def select(
    source: Study | Verdicts,
    judges: Names = None,
    generators: Names = None,
    unscored: str = "apart",
    adaptive: Sequence[str] | bool = False,
) -> Verdicts:
    """One judge's name, or `human` for the labels, also asks for the generators to be ranked by it."""
    check_unscored(unscored)
    judges = [judges] if isinstance(judges, str) else list(judges or [])
    known = list(source.judges if isinstance(source, Study) else source.graders.index)
    by = judges[0] if len(set(judges)) == 1 else None
    if by == HUMAN and by not in known:
        judges = []
    if isinstance(source, Study):
        pairs = source.labelled_pairs()
        table = source.table_of(pairs)  # of every judge, since any one's verdicts may have steered the labelling
        pairs = pairs[[*PAIR, "domain", "criterion_type", "weight", "human", "tied", "stratum"]]
        chosen = weigh(source, table, pairs, choose("judge", judges, known), adaptive, by)
    else:
        names = choose("judge", judges, known)
        table = source.table[source.table["judge"].isin(names)]
        chosen = Verdicts(source.study, table, source.pairs, source.graders[names], by or source.by, source.unscored)
    table, pairs = chosen.table, chosen.pairs
    if generators:  # last, so that choosing some does not change which judge is trusted
        names = choose("generator", generators, list(pairs["generator"].unique()))
        table, pairs = table[table["generator"].isin(names)], pairs[pairs["generator"].isin(names)]
    if isinstance(source, Study):
        note_gaps(table, unscored)
    if unscored == "no":
        table, chosen = table.assign(verdict=table["verdict"].fillna(False)), replace(chosen, unscored="no")
    return replace(chosen, table=table.reset_index(drop=True), pairs=pairs)


def weigh(
    study: Study,
    table: pd.DataFrame,
    pairs: pd.DataFrame,
    judges: list[str],
    adaptive: Sequence[str] | bool = False,
    by: str | None = None,
) -> Verdicts:
    """Give the labels their weights, and the chosen judges their order of trust."""
    weights = label_weights(table, pairs, study.info.get("draws", []))
    table = _with_adaptive(study, table[table["judge"].isin(judges)], judges, adaptive)
    table = table.join(weights, on="pair").assign(unscored=table["verdict"].isna())
    owed = table["generator"].map(pairs["generator"].value_counts()).astype(float)
    table["whole"] = table.groupby(["judge", "generator"])["pair"].transform("size") == owed  # not only labelled pairs
    guesses = graders(table)
    rooms = pd.Series(0.0, guesses.index)
    may_rank_alone = by or set(table["generator"].unique()) - fully_labelled(pairs)
    if may_rank_alone:
        rooms.update(room_for_bias(table))
    rooms[guesses] = inf
    return Verdicts(study, table, pairs.join(weights), rooms, by, "apart")


def _with_adaptive(study: Study, table: pd.DataFrame, judges: list[str], runs: Sequence[str] | bool) -> pd.DataFrame:
    if runs is True:
        for name, (low, high) in effort_pairs({judge: study.judges[judge] for judge in judges}).items():
            with suppress(InputError):  # the two runs may have graded different generators
                table = with_adaptive(table, low, high, name)
    elif runs:
        names = choose("judge", runs, judges)
        if len(names) != 2:
            raise InputError("The adaptive judge needs two runs: the low one, then the high one.")
        table = with_adaptive(table, names[0], names[1])
    return table


def note_gaps(table: pd.DataFrame, unscored: str = "apart") -> None:
    if len(gaps := table[table["verdict"].isna()]):
        rule = "as No" if unscored == "no" else "apart"
        log.warning(f"Unscored pairs, counted {rule}: {len(gaps):,}, such as {name_rows(gaps, KEYS['verdicts'])}")
    if ties := table["pair"][table["tied"]].nunique():
        log.warning(f"Pairs with no label, as their raters tie: {ties:,}. A third rater would settle them.")


def scores_of(verdicts: Verdicts, seed: int = 0) -> Scores:
    counts = label_counts(verdicts.table)
    records = score_records(verdicts.table, counts, verdicts.study, seed)
    judges = judge_board(verdicts.table, counts, records)
    generators, slices = generator_board(verdicts)
    ranks = generators.reindex(columns=["judge", "rank"]).rename(columns={"rank": "value"})
    advised = judges.reindex(verdicts.graders.index, columns=["recommended"])["recommended"].eq(True)
    ungraded = fully_labelled(verdicts.pairs) - set(records["generator"][records["metric"] == "score"])
    alone = verdicts.pairs[verdicts.pairs["generator"].isin(ungraded)].assign(judge=HUMAN, verdict=0.0, labelled=True)
    conclusions = [
        label_scores(alone).drop(columns="judge") if ungraded else pd.DataFrame(),
        ranks.rename_axis("generator").reset_index().assign(metric="rank"),
        advised.rename_axis("judge").reset_index(name="value").astype({"value": float}).assign(metric="recommended"),
    ]
    return Scores(
        **vars(verdicts),
        records=as_records([records, *conclusions]),
        judges=judges,
        generators=generators,
        slices=slices,
        seed=seed,
    )
