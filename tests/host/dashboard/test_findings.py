"""What the buttons beside a listed cow record, and what uploads may not lose."""

from datetime import date, timedelta

from byre.task import compile_task, load_task
from byre_node import frames
from support import wait_until

HOUR = 3_600_000
FINDINGS = "/farms/hill/findings"


def test_a_second_tap_adds_nothing_and_a_heat_leaves_her_baseline_alone(site):
    site.status("n1")
    site.alert("n1", "c1", "risk")
    farmer = site.visitor("hill")
    for _ in range(2):
        farmer.post(FINDINGS, animal="C1", finding="heat")
    assert "has not been listed" in farmer.post(FINDINGS, animal="c9", finding="heat").text
    assert "is not a finding" in farmer.post(FINDINGS, animal="c1", finding="ill", condition="x").text
    assert site.rows("SELECT subject, note FROM records") == [("c1", "heat")]
    frame = wait_until(lambda: [frame for _, frame in site.down if frame.kind == frames.RECORD])[0]
    assert frame.body[24] == frames.NOTICE  # which follows her time and her tag


def test_yesterdays_answer_does_not_answer_a_listing_that_came_late(site):
    site.status("n1")
    site.alert("n1", "c1", "risk", time_ms=site.now_ms() - 30 * HOUR)
    farmer = site.visitor("hill")
    assert "Change the answer" in farmer.post(FINDINGS, animal="c1", finding="nothing found").text
    site.alert("n1", "c1", "risk", time_ms=site.now_ms() - 6 * HOUR)
    assert "Change the answer" not in farmer.get("/farms/hill").text
    farmer.post("/farms/hill/records", what="diagnosis=1", animal="c1")
    page = farmer.get("/farms/hill").text
    assert "Change the answer" in page and "<b>1 of 1</b>" in page


def test_only_the_condition_that_a_task_is_about_is_its_case(dairy):
    assert [dairy.findings[word] for word in ("lameness", "heat", "nothing found")] == [1, None, 0]
    findings = compile_task(load_task("mastitis", ["targets.mastitis.source=outcomes"])).findings
    assert (findings["mastitis"], findings["lameness"]) == (1, None)


def test_an_upload_loses_no_column_in_silence(site):
    farmer, day = site.visitor("hill"), date.today() - timedelta(1)
    for head, cause in (
        ("cow,date,treatment,Treatment 2", "may hold treatments"),
        ("Beast,date,treatment,pen", "no column for the animal"),
    ):
        page = farmer.upload("/farms/hill/records/file", f"{head}\nc1,{day},penicillin,penicillin\n".encode())
        assert page.status == 400 and cause in page.text
    assert not site.rows("SELECT 1 FROM records")
    content = f"Cow No.,Date,Time,Drugs,Diagnoses\nc1,{day},08:00,penicillin,yes\n".encode()
    page = farmer.upload("/farms/hill/records/file", content).text
    assert "2 records taken" in page and "not read" not in page
