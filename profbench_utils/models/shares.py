"""Grade only a share of each generator's pairs."""

from pathlib import Path

import numpy as np
import pandas as pd

from profbench_utils.client import Options, Summary
from profbench_utils.errors import InputError
from profbench_utils.models.running import run_judge
from profbench_utils.models.verdicts import held_rows
from profbench_utils.study import drawing, scoring
from profbench_utils.study.schema import REPORT, Record, Study
from profbench_utils.study.store import read_study


def check_share(share: float | None, seed: int) -> None:
    if share is not None and not 0 < share <= 1:
        raise InputError("--share is above 0 and at most 1, such as 0.25 for a quarter of the calls.")
    if seed < 0 or (seed and share is None):
        raise InputError("--seed is for --share, and cannot be negative.")


def run_share(
    path: Path, pairs: pd.DataFrame, name: str, settings: Record, options: Options, share: float, seed: int
) -> Summary:
    study, (_, held) = read_study(path), held_rows(path, pairs, name)
    is_free = held["verdict"].notna() | pairs["response"].str.strip().eq("")
    shares = {
        generator: drawing.draw_share(study, name, own, is_free[own.index], share, seed)
        for generator, own in pairs.groupby("generator")
    }
    planned = Study(judges={name: {"shares": shares}})
    is_drawn = pd.concat(planned.share_of(name, *own)["drawn"] for own in pairs.groupby("generator"))[pairs.index]
    shares = {generator: own for generator, own in shares.items() if own["pairs"]}

    report = pairs.groupby(REPORT).ngroup().to_numpy()
    worth = scoring.worth(report, pairs["weight"].to_numpy(float))
    rounds, asked = [run_judge(path, pairs[is_drawn], name, settings, options, shares=shares)], is_drawn.to_numpy()
    while study.clip == "reports" and not (options.dry_run or options.export_batch or rounds[-1].stopped):
        met = held_rows(path, pairs, name)[1]["verdict"].to_numpy(float, na_value=np.nan)
        if not (more := drawing.unsettled(report, worth, met, is_drawn.to_numpy()) & ~asked).any():
            break
        rounds.append(run_judge(path, pairs[more], name, settings, options, shares=shares))
        asked = asked | more
    summary = Summary.of(name, rounds) if len(rounds) > 1 else rounds[0]
    summary.notes.append(f"A share: {asked.sum():,} of {len(pairs):,} pairs.")
    if options.dry_run and study.clip == "reports" and (worth < 0).any():
        summary.notes.append("A report that turns out to meet a penalty takes some more calls.")
        summary.worst_cost = None
    return summary
