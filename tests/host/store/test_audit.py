import csv
import hashlib
import io
import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from byre.store import chain
from byre.store.store import Store
from byre.task.fields import DAY_MS
from support import byre
from support.served import serving

HOUR_MS = 3_600_000


def log_of(notes, farm="hill"):
    with closing(Store(":memory:")) as store:
        store.clock = lambda: 5
        for time_ms, note in enumerate(notes):
            chain.append(store, farm, "record", time_ms, note=note)
            chain.append(store, "other", "record", time_ms)
        return list(chain.entries(store.db, farm))


@given(st.lists(st.text(), min_size=2, max_size=6), st.data())
def test_no_change_to_a_log_passes_its_checkpoint(notes, data):
    log = log_of(notes)
    kept = chain.verify(log)
    assert chain.verify(log_of([*notes, "later"]), kept).entries == len(notes) + 1
    at, field = data.draw(st.integers(0, len(log) - 1)), data.draw(st.sampled_from(chain.Entry._fields))
    old = getattr(log[at], field)
    edited = log[at]._replace(**{field: old + (1 if isinstance(old, int) else " ")})
    rewritten = log_of([*notes[:at], notes[at] + "!", *notes[at + 1 :]])
    for changed in (
        [*log[:at], edited, *log[at + 1 :]],
        log[:at] + log[at + 1 :],
        log[:at],
        log[::-1],
        rewritten,
    ):
        with pytest.raises(chain.Broken):
            chain.verify(changed, kept)


def test_the_hash_is_as_documented():
    previous = "0" * 64
    for entry in map(json.loads, chain.export(log_of(["é", "b"], "Ó"))):
        fields = [
            1,
            previous,
            *(entry[key] for key in ("farm", "number", "time_ms", "logged_ms", "kind", "facts")),
        ]
        previous = hashlib.sha256(json.dumps(fields, separators=(",", ":")).encode()).hexdigest()
        assert previous == entry["hash"]


def test_the_report_has_what_was_in_force_and_when_nothing_was_monitored(dairy, broker, tmp_path):
    with serving(dairy, broker, tmp_path) as site:
        site.status("n1")
        site.alert("n1", "c1")
    with serving(dairy, broker, tmp_path, ahead_ms=2 * HOUR_MS) as site:  # the coordinator was stopped
        site.status("n1", model=8, readings=50)
        site.send("n1", "status", b'{"online": false}')
        site.ahead_ms += HOUR_MS
        site.status("n1", model=8, limits=123)
        operator = site.visitor("op")
        operator.api("/farms/hill/alerts/1", {"note": "seen"})
        report = operator.api("/farms/hill/audit")["sections"]
        before, *gaps = report["not monitored"]
        assert before["text"] == "No node had connected yet"
        assert [round((gap["end_ms"] - gap["start_ms"]) / HOUR_MS) for gap in gaps] == [2, 1]
        assert [line["text"][-8:] for line in report["model"]] == ["00000007", "00000008"]
        assert [len(line["details"]) for line in report["limits"]] == [16, 0]
        assert [(line["subject"], line["by"], line["note"]) for line in report["limit"]] == [
            ("c1", "op", "seen")
        ]

        site.act(lambda coordinator: coordinator.presence.flush())  # or it is heard after the leap
        site.ahead_ms += 20 * DAY_MS  # what began before the period, and still holds, is in it
        site.act(lambda coordinator: coordinator.presence.review())
        rows = list(csv.DictReader(io.StringIO(operator.get("/farms/hill/audit.csv").text)))
        assert [row["section"] for row in rows] == ["report", "not monitored", "limits", "model", "limit"]
        assert ">0.0%<" in operator.get("/farms/hill/audit").text


def test_an_inspector_verifies_against_a_kept_checkpoint(site, tmp_path):
    site.status("n1")
    site.alert("n1", "c1")
    inspector, kept, log = site.visitor("insp"), tmp_path / "kept.json", tmp_path / "log.jsonl"
    kept.write_text(inspector.get("/farms/hill/checkpoint.json").text)
    site.alert("n1", "c2")
    log.write_text(inspector.get("/farms/hill/audit.jsonl").text)
    typed = "{entries}:{hash}".format(**json.loads(kept.read_text()))
    assert "match the checkpoint" in byre("audit", "verify", log, "--checkpoint", typed).stdout
    byre("audit", "report", site.folder, "--farm", "hill", "--out", tmp_path / "report.csv")
    assert "Body temperature 40.6" in (tmp_path / "report.csv").read_text()

    with closing(sqlite3.connect(site.folder / "site.db", isolation_level=None)) as db:
        edit = "UPDATE audit SET facts = replace(facts, 'c1', 'c9')"
        for statement in (edit, "DELETE FROM audit"):
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                db.execute(statement)
        db.executescript(f"DROP TRIGGER audit_stands; {edit}")
    assert "has been changed" in byre("audit", "verify", site.folder, "--checkpoint", kept, status=1).stderr
    assert "The log has been changed" in inspector.get("/farms/hill/audit").text
