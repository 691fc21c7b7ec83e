"""`byre fleet`, `score` and `demo` as users call them, with MicroPython nodes and Mosquitto."""

import json
import signal
import socket
import struct
import subprocess
import sys
from collections import Counter

import pandas as pd
import psutil
import pytest

from byre.errors import ByreError
from byre.report.facts import gather
from byre.report.runs import Run
from byre.system.mqtt import Link
from byre.task import compile_task, load_task
from byre.windowed.readings import load_readings
from byre_emulation.demo.herds import demo_readings
from byre_emulation.fleet.fleet import Fleet, Options
from byre_node import frames
from support import byre, wait_until
from support.rig import small_table


def fleet(files, out, *more, **rest):
    return byre("fleet", files / "task.toml", "--data", files / "data.csv", "--out", out, *more, **rest)


def report(run):
    return json.loads((run / "report.json").read_text())


def test_the_report_has_what_outside_checks_read(trained):
    _, facts, done = trained
    assert facts["rounds"] == 30
    assert 7.9 < facts["privacy"]["epsilon"] <= 8
    assert facts["privacy"]["delta"] == 1e-5
    assert 100 < facts["bytes"]["uplink_per_round"] <= 222
    assert 100 < facts["bytes"]["downlink_per_round"] <= 512
    assert {
        name: (node["cluster"], node["excluded"]) for name, node in facts["nodes"].items()
    } == dict.fromkeys(["North/1 #2", "<script>alert(1)</script>", "=Ñandú $x$"], (0, False))
    assert facts["evaluation"]["accuracy"] > 0.85
    assert {"Each node alone", "Pooled, logistic", "Fixed limits"} < {
        row["method"] for row in facts["evaluation"]["results"]
    }
    assert facts["alerts"]["limit"] > 10
    assert "Training: 0 of 30" in done.stderr
    assert "report.html" in done.stdout


def test_what_stays_on_a_node_is_only_in_the_private_folder(trained):
    run = trained[0]
    assert {path.name for path in run.iterdir()} == {
        "run.json",
        "site.db",
        "report.json",
        "report.html",
        "private",
    }
    assert (run / "private").stat().st_mode & 0o077 == 0
    assert list((run / "private" / "node-001" / "data" / "history").iterdir())


def test_score_gives_a_line_for_each_window_whatever_the_order_of_rows(trained, files, tmp_path):
    table = pd.read_csv(files / "test.csv")
    table.loc[table["farm"] == "North/1 #2", "farm"] = "a stranger"
    shuffled = table.sample(frac=1, random_state=0)
    for name, rows in (
        ("sorted", table),
        ("shuffled", pd.concat([shuffled, shuffled[:50]]).drop(columns="ill")),
    ):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
        byre("score", trained[0], "--data", tmp_path / f"{name}.csv", "--out", tmp_path / f"{name}-out.csv")
    found, mixed = (pd.read_csv(tmp_path / f"{name}-out.csv") for name in ("sorted", "shuffled"))
    assert list(found) == ["row", "node", "time", "ill", "subject", "listed"]
    assert list(found["row"]) == [row for row in table.index if row % 600]
    assert list(found["time"]) == list(table["time"][found["row"]])
    assert set(found["node"]) == {"a stranger", "<script>alert(1)</script>", "'=Ñandú $x$"}
    right = (found["ill"] > 0.5) == table["ill"][found["row"]].to_numpy()
    assert right.groupby(found["node"]).mean().min() > 0.8
    assert dict(zip(shuffled.index[mixed["row"]], mixed["ill"], strict=True)) == dict(
        zip(found["row"], found["ill"], strict=True)
    )


def test_a_seed_repeats_a_run_even_when_messages_are_lost(trained, files, tmp_path):
    fleet(
        files,
        tmp_path,
        "--test",
        files / "test.csv",
        "--seed",
        1,
        "--fault",
        "loss=0.2",
        "--fault",
        "duplicate=0.1",
    )
    assert report(tmp_path)["evaluation"] == trained[1]["evaluation"]
    assert report(tmp_path)["privacy"] == trained[1]["privacy"]
    assert report(tmp_path)["bytes"]["downlink_per_round"] > trained[1]["bytes"]["downlink_per_round"]


def test_without_a_seed_the_noise_is_new_each_time(files, tmp_path):
    for name in "ab":
        fleet(files, tmp_path / name, "--rounds", 2)
    assert report(tmp_path / "a")["rounds"] == 2
    assert report(tmp_path / "a")["nodes"] != report(tmp_path / "b")["nodes"] or (
        report(tmp_path / "a")["history"] != report(tmp_path / "b")["history"]
    )


def test_privacy_off_a_holdout_and_a_bar_to_pass(files, tmp_path):
    bars = "--at-least", "accuracy=0.999", "--at-least", "auc=0.8", "--at-most", "epsilon=8"
    done = fleet(files, tmp_path, "--set", "privacy.epsilon=off", "--holdout", "animal", *bars, status=3)
    assert report(tmp_path)["privacy"] is None
    assert len(report(tmp_path)["nodes"]) == 2
    assert done.stderr.splitlines()[-1].startswith("byre: failed: accuracy is 0.")
    assert done.stderr.endswith("under 0.999; epsilon is inf, over 8.\n")


def test_classes_and_a_table_with_no_time(tmp_path):
    table = small_table(2, 900)
    table["kind"] = pd.cut(table["temp"], [0, 38.5, 39, 99], labels=["Cool", "Mild", "Warm"])
    table.to_csv(tmp_path / "data.csv", index=False)
    task = 'table.node = "farm"\nchannels.temp = { range = [34, 43], features = ["latest"] }\n'
    (tmp_path / "task.toml").write_text(task + 'targets.kind.classes = ["Cool", "Mild", "Warm"]')
    fleet(tmp_path, tmp_path / "run")
    byre("score", tmp_path / "run", "--data", tmp_path / "data.csv", "--out", tmp_path / "out.csv")
    assert (pd.read_csv(tmp_path / "out.csv")["kind"] == table["kind"]).mean() > 0.95


def test_too_little_evidence_is_said_and_nothing_is_scored(files, tmp_path):
    small_table(1, 200).assign(ill=0).to_csv(tmp_path / "data.csv", index=False)
    done = byre(
        "fleet",
        files / "task.toml",
        "--data",
        tmp_path / "data.csv",
        "--out",
        tmp_path / "run",
        "--set",
        "strategy.min_examples=30",
        "--seed",  # there are no cases, but the count has noise
        "1",
    )
    assert "more recorded cases (it has about 0)" in done.stdout
    refused = byre(
        "score", tmp_path / "run", "--data", tmp_path / "data.csv", "--out", tmp_path / "out.csv", status=1
    )
    assert "more recorded cases (it has about 0)" in refused.stderr


def test_another_user_of_the_machine_gets_no_alerts_and_no_readings(files, tmp_path):
    compiled = compile_task(load_task(files / "task.toml"))
    readings = load_readings(compiled, files / "data.csv")
    run = Run.create(tmp_path, compiled, readings.nodes.categories)
    with Fleet(run, readings, Options(), lambda *_: None) as nodes:
        for login in ({}, nodes.broker.login | {"password": "a guess"}):
            stranger = Link(nodes.broker.host, nodes.broker.port, ["#"], print, **login)
            with pytest.raises(ByreError, match="user and password"), stranger:
                pass
        source = nodes.feed.open()
        nodes.feed.push(source["feed"], next(readings.by_node())[1])
        for secret in (b"0" * 16, source["secret"].encode()):
            with socket.create_connection((source["host"], source["port"]), 60) as feed:
                feed.sendall(struct.pack("<II", source["feed"], 0) + secret)
                assert bool(feed.recv(1)) == (secret == source["secret"].encode())
        assert not run.database.stat().st_mode & 0o077


def test_the_bytes_reported_are_those_at_the_broker(files, tmp_path):
    compiled = compile_task(load_task(files / "task.toml", ["strategy.rounds=10"]))
    readings, seen = load_readings(compiled, files / "data.csv"), Counter()
    run = Run.create(tmp_path, compiled, readings.nodes.categories)
    with Fleet(run, readings, Options(), lambda *_: None) as nodes:

        def count(topic, payload):
            seen[topic] += len(payload) * (payload[1] not in (frames.RECEIPT, frames.REVIEW))  # of alerts

        with Link(
            nodes.broker.host,
            nodes.broker.port,
            ["byre/+/up", "byre/+/down", "end"],
            count,
            **nodes.broker.login,
        ) as watcher:
            nodes.start()
            nodes.train()
            watcher.publish("end", "over")
            wait_until(lambda: "end" in seen)
    most = {way: max(size for topic, size in seen.items() if topic.endswith(way)) for way in ("up", "down")}
    assert gather(run)["bytes"] == {f"{way}link_per_round": -(-size // 10) for way, size in most.items()}


def test_records_reach_a_node_and_it_scores_live(tmp_path):
    compiled, scores = compile_task(load_task("dairy-risk", ["strategy.rounds=2"])), []
    readings, later = demo_readings(compiled, 1, "qemu", 1)
    run = Run.create(tmp_path, compiled, ["farm-01"])
    with Fleet(run, readings, Options(seed=0), lambda *_: None) as nodes:
        coordinator, now_ms = nodes.coordinator, int(readings.times_ms[-1])
        coordinator.handlers["scores"] = lambda _, payload: scores.append(payload)
        coordinator.record("node-001", "1001", now_ms - 86_400_000, "diagnosis", 1)
        nodes.start()
        nodes.train()
        coordinator.record("node-001", "1002", now_ms, "somatic_cells", 900)
        nodes.feed.push(nodes.tokens["farm-01"], later[:30])
        query = "SELECT subject, round(value) FROM alerts WHERE about = 'somatic_cells' AND time_ms = ?"
        alert = wait_until(
            lambda: nodes.poll() or (scores and coordinator.store.db.execute(query, (now_ms,)).fetchone())
        )
        assert tuple(alert) == ("1002", 900)
        waiting = "SELECT 1 FROM records WHERE NOT delivered"
        wait_until(lambda: nodes.poll() or not coordinator.store.db.execute(waiting).fetchone())


def test_the_demo_runs_from_end_to_end(tmp_path):
    done = byre("demo", "--farms", 3, "--rounds", 10, "--seed", 0, "--no-serve", cwd=tmp_path)
    facts = report(tmp_path / "runs" / "demo-1")
    assert "synthetic" in done.stdout
    assert (facts["rounds"], list(facts["nodes"])) == (10, ["farm-01", "farm-02", "farm-03"])
    assert 7.9 < facts["privacy"]["epsilon"] <= 8


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_no_process_is_left_behind(files, tmp_path, how):
    arguments = (
        "fleet",
        files / "task.toml",
        "--data",
        files / "data.csv",
        "--out",
        tmp_path / "run",
        "--fault",
        "loss=0.9",
    )
    command = [sys.executable, "-m", "byre_cli", *map(str, arguments)]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)
    ) as process:
        while "Training" not in process.stderr.readline():
            assert process.poll() is None
        children = psutil.Process(process.pid).children(recursive=True)
        assert Counter(child.name() for child in children) >= Counter(micropython=3, mosquitto=1)
        process.send_signal(how)
        assert "Traceback" not in process.stderr.read()
    wait_until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))
    refused = byre(
        "score", tmp_path / "run", "--data", files / "data.csv", "--out", tmp_path / "out.csv", status=1
    )
    assert "did not finish" in refused.stderr


def test_an_animal_keeps_her_baseline_however_her_name_is_cased(tmp_path):
    (tmp_path / "task.toml").write_text(
        'table = { node = "farm", subject = "cow", time = "time" }\nwindow = { period = "5min", size = 2 }\n'
        'channels.temp = { range = [34, 43], features = ["mean", "deviation"], tolerance = 0.4 }\n'
        'strategy.rounds = 8\nprivacy.epsilon = "off"\n[targets.ill]'
    )
    table, scored = small_table(1, 1230).assign(cow="Bella"), []
    table[:1200].to_csv(tmp_path / "train.csv", index=False)
    byre("fleet", tmp_path / "task.toml", "--data", tmp_path / "train.csv", "--out", tmp_path / "run")
    for name in ("Bella", "BELLA", "Daisy"):
        table[1200:].assign(cow=name).to_csv(tmp_path / "new.csv", index=False)
        byre("score", tmp_path / "run", "--data", tmp_path / "new.csv", "--out", tmp_path / "pred.csv")
        scored.append((tmp_path / "pred.csv").read_text())
    assert scored[0] == scored[1] != scored[2]


def test_the_report_says_what_follows_for_an_illness_and_a_year(trained):
    folder, facts = trained[:2]
    groups = {group["of"]: group["epsilon"] for group in facts["privacy_of_groups"]}
    assert facts["privacy"]["epsilon"] < groups["illness"] < groups["year"]
    assert f"<td>{groups['year']:,.0f}" in (folder / "report.html").read_text()
