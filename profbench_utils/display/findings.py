"""What the numbers can bear, in sentences. The rules are in `stats`; these only put their results into words."""

from math import inf

import pandas as pd

from profbench_utils.display import text
from profbench_utils.display.exhibit import Exhibit, basis, labeller, origin
from profbench_utils.errors import InputError, Missing, some
from profbench_utils.stats.comparison import of_generators
from profbench_utils.stats.evidence import FEWEST_LABELS, label_of
from profbench_utils.stats.generators import fully_labelled
from profbench_utils.stats.intervals import ALPHA, FEWEST_TASKS
from profbench_utils.stats.judges import CLOSE, GUESSING
from profbench_utils.stats.results import Scores

_SHEET = "`profbench sheet STUDY labels.xlsx` draws pairs to label."
_PARTS_NAMED = 4


def _with_interval(value: float, low: float, high: float) -> str:
    bounds = f" (95 % interval {text.number(low)} to {text.number(high)})" if pd.notna(low) else ""
    return text.number(value) + bounds


def _figure(row: pd.Series, column: str) -> str:
    if pd.isna(row[column]):
        return f"{text.number(row['worst'])} to {text.number(row['best'])}, depending on its unscored pairs"
    return _with_interval(row[column], row.get("low"), row.get("high"))


def _signed(points: float) -> str:
    return f"+{text.number(points)}" if round(points, 1) > 0 else text.number(points)


def _short(name: str) -> str:
    return name if len(name) <= 32 else f"{name[:8]}…"


def _about(count: float) -> str:
    return f"about {float(f'{count:.1g}'):,.0f}"


def _lead(board: pd.DataFrame, role: str) -> list[str]:
    """How the first row stands to the others."""
    others = board.iloc[1:]
    tied, unsure = others.index[others["tied"].fillna(False)], others.index[others["tied"].isna()]
    allowing = f", allowing for picking the best of {len(board)}" if len(board) > 2 else ""
    sentences = []
    if len(tied):
        sentences.append(f"It cannot be told from these{allowing}: {some(tied, 8)}.")
    if len(unsure):
        sentences.append(f"With under {FEWEST_TASKS} tasks there is too little to say how it stands to {some(unsure)}.")
    if len(others) and not len(tied) and not len(unsure):
        sentences.append(f"It is ahead of every other {role}.")
    return sentences


def _unplaced(board: pd.DataFrame, column: str) -> list[str]:
    withheld = board[board[column].isna() & board["rank"].isna() & board["worst"].notna()]
    return [
        f"{name} has no place: {text.count(row['unscored'])} of its pairs are unscored, "
        f"which leaves anything from {text.number(row['worst'])} to {text.number(row['best'])}."
        for name, row in withheld.head(5).iterrows()
    ]


def judges(scores: Scores) -> Exhibit:
    board = scores.checked_judges()
    sentences = _on_judges(scores, board) if "rank" in board else _on_printed_judges(board)
    return Exhibit("judge_findings", "Findings on judges", origin(scores), sentences=sentences)


def _on_printed_judges(board: pd.DataFrame) -> list[str]:
    best = board[board["overall"] == board["overall"].max()]
    cheapest = best["cost_usd"].idxmin()
    return [
        f"The best Overall is {text.number(best['overall'].iloc[0])}: {some(best.index)}.",
        f"At that score {cheapest} costs least, {text.dollars(best['cost_usd'][cheapest])}.",
    ]


def _on_judges(scores: Scores, board: pd.DataFrame) -> list[str]:
    if board["worst"].isna().all():
        return [f"Macro-F1 is unknown: only pairs with certain verdicts were labelled, and others not at all. {_SHEET}"]
    whole, sentences = board[board["pairs"] == board["pairs"].max()], []
    if whole["rank"].min() == 1:
        best = whole.iloc[0]
        f1 = _with_interval(*best[["expected", "expected_low", "expected_high"]])
        f1 = _figure(best, "macro_f1") if pd.isna(best["macro_f1"]) or len(whole) == 1 else f"about {f1}"
        allowing = f"Allowing for picking the best of {len(whole)}, its" if len(whole) > 1 else "Its"
        verb = "agrees best with" if len(whole) > 1 else "was checked against"
        sentences.append(f"{best.name} {verb} the {labeller(scores.study)} labels. {allowing} Macro-F1 is {f1}.")
        sentences += _lead(whole, "judge")
    if (scores.table["label_weight"] != 1).any():
        sentences.append("Which pairs were labelled goes with the verdicts, so each label is weighted by its stratum.")
    sentences += _on_bias(board)
    if len(partial := board.index.difference(whole.index)):
        sentences.append(f"Not ranked, as they graded only some of the labelled generators: {some(partial)}.")
    return [*sentences, *_unplaced(whole, "macro_f1"), *_advice(whole)]


def _on_bias(board: pd.DataFrame) -> list[str]:
    if board["favours"].isna().all():
        return ["Favouritism is untested, as that needs verdicts on the labelled pairs of two generators."]
    favours, biased = board["favours"].fillna(False), board["biased"].fillna(False)
    sentences = []
    if favours.any():
        sentences.append(
            f"These favour some generators, among pairs with the same label: {some(board.index[favours], 8)}."
        )
    if (uneven := biased & ~favours).any():
        sentences.append(
            "These move some generators' scores more than others, as even errors do between weak and strong ones: "
            f"{some(board.index[uneven], 8)}."
        )
    return sentences or ["There is no evidence of bias between generators, allowing for the number of judges."]


def _advice(board: pd.DataFrame) -> list[str]:
    ranked = board.dropna(subset="rank")
    if ranked["rank"].min() != 1:
        return ["No judge can be recommended until the unscored pairs have verdicts."]
    best = ranked.iloc[0]
    if not ranked["recommended"].any():
        if best["outdone"]:
            return ["No judge can be recommended until the one that does best has graded the other generators too."]
        if ((ranked["expected_low"] > GUESSING) & ranked["favours"].fillna(False)).any():
            return ["No judge can be recommended for ranking generators: those that beat guessing favour some."]
        sentence = f"No judge can be recommended: none is shown to be well above {GUESSING}, which guessing can reach."
        if not best["expected_low"] > GUESSING and pd.notna(best["more_labels"]):
            sentence += f" If the figures hold, {_about(best['more_labels'])} more labels on other tasks would show it."
        return [sentence]
    chosen = ranked[ranked["recommended"]].iloc[0]
    sentences = [f"Of these judges, use {chosen.name}."]
    if chosen.name != best.name and chosen["close"] and chosen["cost_usd"] < best["cost_usd"]:
        prices = f"{text.dollars(chosen['cost_usd'])} against {text.dollars(best['cost_usd'])}"
        sentences = [f"Use {chosen.name}: it is shown to be within {CLOSE} points of {best.name}, and costs {prices}."]
    undecided = ranked[ranked["tied"].fillna(False) & ~ranked["close"].fillna(False) & ~ranked["recommended"]]
    undecided = undecided.drop(best.name, errors="ignore").dropna(subset="more_labels")
    if len(undecided):
        cheaper = undecided[undecided["cost_usd"] < chosen["cost_usd"]]
        rival = (cheaper if len(cheaper) else undecided).iloc[0]
        sentences.append(
            f"{rival.name} {'costs less, but ' if len(cheaper) else ''}is not shown to be within {CLOSE} points of the "
            f"best; {_about(rival['more_labels'])} more labels on other tasks would settle it."
        )
    return sentences


def difference(first: str, second: str, found: pd.Series) -> str:
    """The result of `compare`, with `first` as the subject."""
    gap, low, high, p, tasks = found[["difference", "low", "high", "p", "tasks"]]
    chance = "p < 0.001" if p < 0.001 else f"p = {text.p_value(p)}"
    bounds = f"95 % interval {text.number(low)} to {text.number(high)}, " if pd.notna(low) else ""
    size = f"the difference is {text.number(gap)} points ({bounds}{chance})"
    room = found.get("bias_room", 0)
    if found.get("guessing"):
        return f"Nothing can be said of {first} against {second}: {found['judge']} is little better than guessing."
    if tasks < FEWEST_TASKS:
        return f"{first} and {second} share {tasks} task{'s' if tasks > 1 else ''}, which is too little to say: {size}."
    if not found["ahead"] and p < ALPHA:
        return f"{first} cannot be told from {second}: {size}, but the judge's bias could explain {text.number(room)}."
    if not found["ahead"]:
        return f"{first} cannot be told from {second}: {size}."
    sentence = f"{first} {'beats' if found['ahead'] == first else 'is behind'} {second}: {size}."
    if found.get("ranked_on", tasks) < tasks:
        sentence += (
            f" The leaderboard's scores can differ, as they are on the {found['ranked_on']} tasks that all share."
        )
    if not found["ahead_among_rivals"]:
        sentence += (
            f" That holds if you chose these two in advance. Picked from {found['rivals']} after seeing the results, "
            "as on the leaderboard, it could be chance."
        )
    return sentence


def largest_parts(found: pd.Series) -> list[str]:
    """Where the difference between two generators comes from."""
    parts, sentences = pd.DataFrame(found["parts"]), []
    for by, heading in [("domain", "By domain"), ("criterion_type", "By criterion type"), ("task", "By task")]:
        own = parts[parts["by"] == by].sort_values("points", key=abs, ascending=False, kind="stable")
        if len(own) > 1:
            named = [
                f"{_short(name) if by == 'task' else name} {_signed(points)}"
                for name, points in own[["name", "points"]].head(_PARTS_NAMED).to_numpy()
            ]
            if len(own) > _PARTS_NAMED:
                named.append(
                    f"the other {len(own) - _PARTS_NAMED} together {_signed(own['points'].iloc[_PARTS_NAMED:].sum())}"
                )
            sentences.append(f"{heading}: {', '.join(named)}.")
    return sentences


def why(scores: Scores) -> Exhibit:
    """The gap between the two best generators, taken apart."""
    ranked = scores.leaderboard().dropna(subset="score").reindex(columns=["rank"]).dropna()
    if len(ranked) < 2:
        raise Missing("Only two ranked generators have a gap; `profbench evaluate STUDY --model M` adds one.")
    first, second = ranked.index[:2]
    try:
        found = of_generators(scores, first, second)
    except InputError as error:
        raise Missing(str(error)) from error
    sentences = [difference(first, second, found), *largest_parts(found)]
    caption = f"The parts are in points and add up to the difference, by {basis(found, scores.study)}."
    return Exhibit("why", f"{first} against {second}", origin(scores), caption, sentences=sentences)


def in_short(scores: Scores) -> Exhibit:
    """Who won, with no figures."""
    board = scores.leaderboard().reindex(columns=["rank", "tied"])
    level_with_first = board.index[board["tied"].astype("boolean").fillna(True)]
    if len(scores.generators) < 2:
        sentence = f"Only {board.index[0]} was scored, so there is no winner to name."
    elif board["rank"].iloc[0] != 1 or board["tied"].iloc[1:].isna().all():
        sentence = "This study cannot say which generator is best."
    elif len(level_with_first) > 1:
        sentence = f"There is no clear winner. Too close to call: {some(level_with_first, 8)}."
    else:
        sentence = f"{board.index[0]} wins, by more than chance."
    if 1 < len(board) < len(scores.generators):
        sentence += f" That is among the {len(board)} of {len(scores.generators)} that can be compared with each other."
    return Exhibit("in_short", "In short", "", sentences=[sentence])


def generators(scores: Scores) -> Exhibit:
    board = scores.leaderboard()
    first = board.iloc[0]
    if "rank" in board:
        sentences = _on_generators(scores, board)
    else:
        sentences = [f"By {basis(first, scores.study)}, {first.name} scores highest: {_figure(first, 'score')}."]
    return Exhibit("generator_findings", "Findings on generators", origin(scores), sentences=sentences)


def _on_generators(scores: Scores, board: pd.DataFrame) -> list[str]:
    first, sentences = board.iloc[0], []
    guessers = scores.generators["judge"][scores.generators["room"] == inf].unique()
    warnings = [f"The labels show {name} to be little better than guessing, so it ranks nothing." for name in guessers]
    if first["room"] == inf:
        return [*warnings, *_on_the_judge(scores, board)]
    if 1 < len(board) <= len(scores.generators) / 2:
        sentences.append(
            f"No one leaderboard holds all {len(scores.generators)} generators, so none is shown to be the best."
        )
    if len(board) == 1 or first["rank"] == 1:
        verb = "scores highest:" if len(board) > 1 else "scores"
        if (board["rank"] == 1).sum() > 1:
            verb = "shares the highest score:"
        elif 1 < len(board) < len(scores.generators):
            verb = f"scores highest of the {len(board)} that can be ranked together:"
        sentences.append(f"By {basis(first, scores.study)}, {first.name} {verb} {_figure(first, 'score')}.")
        sentences += _lead(board, "generator" if scores.generators["main"].all() else "generator ranked with it")
    if (board["answered"] > first["tasks"]).any():
        sentences.append(f"They answered different tasks, so these are ranked on the {first['tasks']} that all share.")
    if len(apart := scores.generators.index.difference(board.index)):
        sentences.append(f"Listed apart, as they differ in their tasks or in what graded them: {some(apart)}.")
    sentences += [*warnings, *_unplaced(board, "score")]
    return sentences + (_on_the_judge(scores, board) if first["basis"] == "judge" else [])


def _on_the_judge(scores: Scores, board: pd.DataFrame) -> list[str]:
    """Where only a judge ranks: how far it can be trusted, and what would take its place."""
    judge, room = board.iloc[0][["judge", "room"]]
    sentences = []
    if room == 100:
        sentences.append(f"The labels set no bound on its bias, so no gap counts. {_SHEET}")
    elif 0 < room < 100 and len(board) > 1:
        sentences.append(f"The labels leave room for a bias of {text.number(room)} points, so no smaller gap counts.")
    labelled = sorted(fully_labelled(scores.pairs) & set(board.index))
    if len(labelled) > 1:
        sentences.append(
            f"The labels cover {some(labelled)} in full; `profbench score STUDY --judge human` ranks those."
        )
    labels = label_of(scores.pairs).groupby(scores.pairs["generator"]).count()[board.index].drop(labelled)
    if lacking := (FEWEST_LABELS - labels).clip(lower=0).sum():
        sentences.append(f"These scores rest on {judge} alone.")
        sentences.append(
            f"Correcting the scores takes {FEWEST_LABELS} labels for each generator, {lacking} more in all: "
            f"`profbench sheet STUDY labels.xlsx --generator NAME --size {FEWEST_LABELS}` draws them for one."
        )
    return sentences
