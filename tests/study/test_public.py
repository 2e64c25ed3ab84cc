import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

import profbench_utils as pb
from profbench_utils.readers import public
from profbench_utils.stats import allocation
from tests.cells import run_cells
from tests.samples import profbench_shaped, value, write


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A ProfBench-shaped file on loopback, pinned in place of the real one."""
    file = write(tmp_path / "site" / "test.jsonl", profbench_shaped())
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=file.parent))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    pin = f"{hashlib.sha256(file.read_bytes()).hexdigest()},http://127.0.0.1:{server.server_port}/test.jsonl"
    sources = write(tmp_path / "sources.csv", f"dataset,file,sha256,url\nprofbench,test.jsonl,{pin}\n")
    monkeypatch.setattr(public, "SOURCES", sources)
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.delenv("PROFBENCH_DATA", raising=False)
    yield file
    server.shutdown()
    server.server_close()


def test_download_is_read_and_then_cached(served, tmp_path):
    study = pb.init(tmp_path / "study", "profbench")
    assert (len(study.tasks), len(study.criteria), len(study.reports), len(study.labels)) == (40, 200, 120, 600)
    assert study.criteria["weight"].head().tolist() == [4, 3, 3, 2, 1]
    served.unlink()
    assert len(pb.load("profbench").tasks) == 40


def test_wrong_checksum_says_what_to_do(served, tmp_path):
    write(served, profbench_shaped(9))
    with pytest.raises(pb.InputError, match=r"checksum.*--from"):
        pb.init(tmp_path / "study", "profbench")
    assert not (tmp_path / "study").exists()


def test_failed_download_says_what_to_do(served):
    served.unlink()
    with pytest.raises(pb.InputError, match="PROFBENCH_DATA"):
        pb.load("profbench")


@pytest.mark.public
def test_summhay():
    board = pb.score("summhay").judges
    assert board["macro_f1"].round(1).tolist() == [81.8, 81.1, 80.8, 79.0, 68.2, 67.4]
    assert board["bias_index"].round(1).tolist() == [17.8, 15.7, 13.7, 14.0, 18.6, 17.9]
    assert board["bias_p"].tolist() == pytest.approx([0.27, 0.42, 0.43, 0.69, 0.60, 0.49], abs=0.03)
    assert board["cost_usd"].round(2).tolist() == [15.16, 26.13, 6.87, 23.79, 1.34, 0.40]


@pytest.mark.public
def test_ttcw(tmp_path):
    scores = pb.score("ttcw")
    board = scores.judges.loc[["claude3-opus", "gpt4"]]
    assert board[["macro_f1", "bias_index"]].round(1).to_numpy().tolist() == [[50.1, 66.7], [43.7, 88.1]]
    assert (board["bias_p"] < 0.01).all()
    assert round(run_cells("overview", tmp_path, study="ttcw")["agreement"]["kappa"].item(), 3) == 0.426
    assert scores.judges["unscored"][["gemini-pro", "claudev2"]].tolist() == [64, 1]
    assert np.isnan(value(scores.records, "macro_f1", judge="gemini-pro"))


@pytest.mark.public
def test_iatrobench():
    scores = pb.score("iatrobench")
    assert scores.generators["score"].round(2).tolist() == [73.06, 70.46, 70.14, 69.77, 68.98, 13.19]
    samples = pb.sample_scores(scores)
    assert pb.sample_scores("paper")["score"].tolist() == pytest.approx(samples["score"].tolist())
    alone = [allocation.allocation(own, 72, None, "paper") for _, own in samples.groupby("generator")]
    assert round(np.mean([plan.sd / plan.uniform_sd for plan in alone]), 2) == 0.82
    assert round(pb.allocate(scores, 72, method="paper").held_out_ratio, 2) == 1.05
    assert pb.allocate(scores, 72).held_out_ratio <= 1.02
