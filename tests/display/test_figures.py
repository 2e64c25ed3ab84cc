import warnings

import matplotlib
import pytest

import profbench_utils as pb
from tests.simulation import verdict_sheet


def names_in(figure):
    return [label for ax in figure.axes for label in ax.texts]


@pytest.mark.parametrize(("plot", "count"), [("generator_cost", 28), ("judge_cost", 59)])
def test_every_point_is_named_in_place_and_no_names_overlap(plot, count):
    exhibit = getattr(pb.plot, plot)(pb.score("paper"))
    labels = names_in(exhibit.figure)
    assert len({label.get_text() for label in labels}) == count
    boxes = [label.get_window_extent() for label in labels]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert {"OpenAI", "Google"} <= {entry.get_text() for entry in exhibit.figure.axes[0].get_legend().get_texts()}
    assert not exhibit.figure.get_suptitle() and not any(ax.get_title() for ax in exhibit.figure.axes)


@pytest.mark.parametrize("plot", ["judge_leaderboard", "bias_map", "judge_cost"])
def test_long_and_non_latin_names_stay_apart_and_have_no_missing_letters(plot):
    names = ["通义千问", "모델", "नमूना", "x" * 60 + "1" + "y" * 60, "x" * 60 + "2" + "y" * 60]
    sheet = verdict_sheet(len(names)).assign(cost_usd=0.01)
    sheet["judge"] = sheet["judge"].cat.rename_categories(names)
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # matplotlib warns of a letter that it draws as a box
        exhibit = getattr(pb.plot, plot)(pb.score(sheet))
        assert exhibit.png
    labels = names_in(exhibit.figure) if plot == "judge_cost" else exhibit.figure.axes[0].get_yticklabels()
    boxes = [label.get_window_extent() for label in labels]
    assert len({label.get_text() for label in labels}) == len(names)
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_figures_obey_rcparams_and_leave_them_alone():
    mine = {"font.size": 14, "font.family": "serif", "figure.figsize": (5, 4), "axes.facecolor": "ivory"}
    with matplotlib.rc_context(mine):
        before = dict(matplotlib.rcParams)
        figure = pb.plot.judge_leaderboard(pb.score(verdict_sheet())).figure
        assert dict(matplotlib.rcParams) == before
    label = figure.axes[0].xaxis.label
    assert (label.get_fontsize(), label.get_fontfamily()[0], figure.get_figwidth()) == (14, "serif", 5)
    assert figure.axes[0].get_facecolor() == matplotlib.colors.to_rgba("ivory")
