import json
import os
from dataclasses import replace

import pytest

from byre.errors import ByreError
from byre_emulation.studies.runner import Setup, run_study
from emulation.studies import squares
from support import byre, require


@pytest.fixture
def setup(tmp_path):
    (tmp_path / "data.csv").write_text("a\n1\n")
    return Setup(tmp_path / "data.csv")


def ran(tmp_path):
    return [tuple(map(int, line.split())) for line in (tmp_path / "ran").read_text().splitlines()]


def test_reports_hold_every_result_as_text(setup, tmp_path):
    run_study(squares, setup, tmp_path / "out", workers=2)
    results = json.loads((tmp_path / "out/report.json").read_text())["results"]
    assert [(row["square"], row["root"]) for row in results] == [(0, None), (1, None), (4, None), (9, None)]
    assert os.getpid() not in {pid for _, pid in ran(tmp_path)}
    assert "'=<b>square/3,9," in (tmp_path / "out/results.csv").read_text()
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;square/3" in page and "data:image/svg+xml" in page


def test_an_interrupted_study_resumes_only_as_it_was_begun(setup, tmp_path):
    (tmp_path / "fail-2").touch()
    with pytest.raises(ByreError, match="job 2"):
        run_study(squares, setup, tmp_path / "out", workers=1)
    (tmp_path / "fail-2").unlink()
    with pytest.raises(ByreError, match="another --seed"):
        run_study(squares, replace(setup, seed=1), tmp_path / "out", workers=1)
    run_study(squares, setup, tmp_path / "out", workers=1)
    assert [number for number, _ in ran(tmp_path)] == [0, 1, 2, 3]

    (tmp_path / "out/report.json").unlink()
    setup.data.write_text("a\n1\n2\n")
    with pytest.raises(ByreError, match="another --data"):
        run_study(squares, setup, tmp_path / "out", workers=1)


def test_only_a_study_is_replaced_and_only_when_asked(setup, tmp_path):
    with pytest.raises(ByreError, match="is not empty"):
        run_study(squares, setup, tmp_path, overwrite=True)
    run_study(squares, setup, tmp_path / "out", workers=1)
    with pytest.raises(ByreError, match="finished study"):
        run_study(squares, setup, tmp_path / "out")
    run_study(squares, setup, tmp_path / "out", workers=1, overwrite=True)
    assert len(ran(tmp_path)) == 8


def test_a_dask_cluster_runs_the_jobs(setup, tmp_path):
    try:
        from distributed import LocalCluster
    except ImportError:
        require("needs Dask: pip install '.[cluster]'")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path / "dask")}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        report = run_study(squares, setup, tmp_path / "out", cluster=cluster.scheduler_address)
        workers = {nanny.pid for nanny in cluster.workers.values()}
    assert [row["square"] for row in report.tables[0].rows] == [0, 1, 4, 9]
    assert {pid for _, pid in ran(tmp_path)} <= workers


def test_an_unknown_study_is_named(tmp_path):
    assert "no study 'runner'" in byre("study", "runner", "--out", tmp_path / "out", status=1).stderr
