"""Parameters, the output folder, and adding a notebook of one's own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pandas as pd
import pytest

import profbench_utils as pb
from profbench_utils.notebook.runner import build_figures, run_notebook
from profbench_utils.paths import NOTEBOOKS
from tests.cells import run_cells
from tests.mock_endpoint import MockEndpoint
from tests.samples import ROOT, VERDICTS, profbench_shaped, write

CELL = """study = "paper"
judges: list[str] = []
budgets: list[int] = []
seed = 0
dry_run = False
max_cost: float = None
cuts = [0.5]
"""


def checked(**passed):
    namespace = {"In": [CELL]}
    exec(CELL, namespace)
    return vars(pb.parameters(namespace | passed))


def test_parameters_as_papermill_passes_them():
    typed = {"study": "a=b", "judges": "x, y (low)", "budgets": "[40,80]", "dry_run": "false", "max_cost": 5, "cuts": 2}
    given = checked(**typed)
    assert [given[name] for name in typed] == ["a=b", ["x", "y (low)"], [40, 80], False, 5, [2]]


@pytest.mark.parametrize("wrong", [{"seed": "x"}, {"seed": 1.5}, {"budgets": "a"}, {"dry_run": "maybe"}, {"judges": 3}])
def test_mistyped_parameters(wrong):
    with pytest.raises(pb.InputError, match=f"Parameter {next(iter(wrong))}"):
        checked(**wrong)


def test_a_misspelt_parameter_fails_in_one_line_and_writes_nothing(tmp_path):
    with pytest.raises(pb.InputError, match=r"no parameter judgs\. Did you mean judges"):
        run_notebook(NOTEBOOKS / "explorer.ipynb", tmp_path / "ran.ipynb", out=str(tmp_path / "out"), judgs="x")
    outputs = [output for cell in nbformat.read(tmp_path / "ran.ipynb", 4).cells for output in cell.get("outputs", [])]
    assert [output.traceback for output in outputs if output.output_type == "error"] == [
        ["InputError: This notebook has no parameter judgs. Did you mean judges?"]
    ]
    assert not (tmp_path / "out").exists()


def copy_with_an_analysis(folder):
    """What a researcher does: copy a notebook, add a parameter, and save a figure and a table."""
    notebook = nbformat.read(NOTEBOOKS / "overview.ipynb", 4)
    next(cell for cell in notebook.cells if cell.metadata.get("tags")).source += "\nscale = 2"
    analysis = "figure, ax = plt.subplots()\nax.plot([0, scale])\ngallery.add(figure)\n"
    analysis += 'gallery.add(pd.DataFrame({"scaled": [scale * 1.5]}), name="scaled")'
    notebook.cells.insert(-1, nbformat.v4.new_code_cell(analysis))
    folder.mkdir(exist_ok=True)
    nbformat.write(notebook, folder / "mine.ipynb")


def test_make_and_papermill_take_up_an_added_notebook(tmp_path):
    shutil.copyfile(ROOT / "Makefile", tmp_path / "Makefile")
    shutil.copytree(ROOT / "data", tmp_path / "data")
    copy_with_an_analysis(tmp_path / "notebooks")
    shutil.copyfile(NOTEBOOKS / "overview.ipynb", tmp_path / "notebooks" / "overview.ipynb")
    scripts, gallery = Path(sys.executable).parent, tmp_path / "figures" / "paper"
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    make = ["make", "gallery-paper", f"BIN={scripts}", "READY="]
    built = run(*make)
    assert built.returncode == 0, built.stderr
    assert pd.read_csv(gallery / "scaled.csv")["scaled"].item() == 3
    readme = (gallery / "README.md").read_text(encoding="utf-8")
    assert "## mine" in readme and "## The data set" in readme and "(mine_6.png)" in readme
    assert {"figure2_criteria.png", "mine_figure2_criteria.png", "mine_6.pdf"} <= {f.name for f in gallery.iterdir()}
    assert run(*make, "--question").returncode == 0
    (gallery / "scaled.csv").unlink()
    assert run(*make, "--dry-run").stdout.split("figures/paper")[-1].split() == ["--only", "mine"]

    assert run(scripts / "papermill", "notebooks/mine.ipynb", "out.ipynb", "-p", "scale", "4").returncode == 0
    assert pd.read_csv(gallery / "scaled.csv")["scaled"].item() == 6
    assert json.loads((gallery / "provenance" / "mine.json").read_bytes())["parameters"]["scale"] == 4


def test_a_folder_of_ones_own_notebooks(tmp_path):
    copy_with_an_analysis(tmp_path / "own")
    nbformat.write(nbformat.v4.new_notebook(), tmp_path / "own" / "Untitled.ipynb")
    build_figures("example", tmp_path / "out", tmp_path / "own", [], {"seed": 1})
    assert [file.name for file in (tmp_path / "out" / "provenance").iterdir()] == ["mine.json"]


def test_gallery_is_reproducible_and_says_what_is_missing(tmp_path):
    scores = pb.score(pb.init(tmp_path / "s", write(tmp_path / "a.csv", VERDICTS)))

    def build(*makers):
        gallery = pb.Gallery("judge_sweep", scores, SimpleNamespace(study="s", out=str(tmp_path / "out")))
        for make in makers:
            with gallery:
                gallery.add(make(scores))
        gallery.save()
        return {file.name: file.read_bytes() for file in (tmp_path / "out").rglob("*.*")}

    makers = [pb.tables.judges, pb.plot.bias_map, pb.plot.judge_cost, pb.plot.generator_cost]
    files = build(*makers)
    assert files == build(*makers)
    assert {name.split(".")[1] for name in files} == {"csv", "md", "tex", "png", "pdf", "json"}
    assert files["README.md"].count(b"costs are unknown; `profbench judge --price") == 1
    assert "labels.jsonl" in json.loads(files["judge_sweep.json"])["inputs"]
    assert "bias_map.png" not in build(pb.tables.judges)


def test_any_frame_is_saved_with_its_index(tmp_path):
    gallery = pb.Gallery("mine", pb.load("paper"), SimpleNamespace(study="paper", out=str(tmp_path)))
    rows = pd.DataFrame({"who": ["a", "a", "b"], "x": [1.0, 2.0, 4.0]})
    gallery.add(rows.groupby("who").agg(["min", "max"]), rows.groupby("who").size(), rows[:0])
    gallery.save()
    assert (tmp_path / "mine_1.csv").read_text() == "who,x min,x max\na,1,2\nb,4,4\n"
    assert (tmp_path / "mine_2.csv").read_text() == "who,value\na,2\nb,1\n"
    with pytest.raises(pb.InputError, match="cannot name a file"):
        gallery.add(rows, name="../outside")


def test_a_users_readme_is_not_overwritten(tmp_path):
    write(tmp_path / "README.md", "Mine")
    with pytest.raises(pb.InputError, match="would be overwritten"):
        run_cells("overview", tmp_path)


def test_notebooks_take_a_model_from_nothing_to_its_row(tmp_path, monkeypatch):
    study = pb.init(tmp_path / "study", write(tmp_path / "tasks.jsonl", profbench_shaped())).path
    monkeypatch.setenv("MOCK_KEY", "sk-never-written")
    with MockEndpoint() as mock:
        how = {"study": str(study), "out": str(tmp_path / "out"), "base_url": mock.url, "api_key_env": "MOCK_KEY"}
        run_notebook(NOTEBOOKS / "judge_sweep.ipynb", tmp_path / "a.ipynb", models="j1,j2", price="1,2", **how)
        grading = {"judge_model": "j3", "judge_base_url": mock.url, "generators": "writer"}
        run_notebook(NOTEBOOKS / "generator_scores.ipynb", tmp_path / "b.ipynb", models="writer", **grading, **how)
    assert set(pd.read_csv(tmp_path / "out" / "table2_judges.csv")["judge"]) == {"j1", "j2"}
    assert pd.read_csv(tmp_path / "out" / "table3_generators.csv")["reports"].tolist() == [160]
    assert pd.read_csv(tmp_path / "out" / "published_peers.csv")["score"].tolist() == [52.0, 46.3]
    assert not any(b"sk-never-written" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
