"""Ordinary record-keeping, through a real gateway, broker and site. All readings are synthetic."""

import json
from contextlib import closing
from datetime import datetime, timedelta
from itertools import pairwise

import pytest

from byre.store import chain
from byre.task import compile_task, load_task
from byre.windowed.gateway import running
from byre_node.privacy.history import minute_of
from support import wait_until
from support.dairy import DAY, FARM, HOUR, MINUTE, ZONE, Dairy, iso, temperatures, withhold
from support.rig import Farm

FEVER = "body_temp_c"
CELLS = "somatic_cells"
DRUG = "withdrawal_h"


@pytest.fixture
def farm(dairy, broker, tmp_path, monkeypatch):
    with closing(Dairy(dairy, broker, tmp_path, monkeypatch)) as made:
        yield made


def messages(farm):
    """What a webhook is sent about alerts."""
    found = farm.site.act(lambda c: chain.after(c.store.db, 0, ("alert", "alert ended"), 1000))
    return [json.loads(entry["facts"]) for entry in found]


def report(farm):
    """Its lines about limits."""
    lines = farm.person.get(f"{FARM}/audit.csv").text.splitlines()
    return "\n".join(line for line in lines if line.startswith("hill,limit,"))


def herd_rows(cows, until_ms, count, step=5 * MINUTE):
    return [row for cow in cows for row in temperatures(cow, until_ms, count, step=step)]


def test_withdrawals_follow_the_treatments_that_stand(farm):
    given = farm.now - 2 * HOUR
    farm.export("today.csv", herd_rows("abcdef", farm.now, 3))
    # Another drug by mistake, corrected to the right cow.
    farm.record("a", DRUG, "penicillin", given)
    wrong = farm.record("a", DRUG, "ceftiofur", given + HOUR)
    farm.record("b", DRUG, "ceftiofur", given + HOUR, corrects=wrong)
    # Two drugs in one minute: typed, uploaded and exported.
    for drug in ("ceftiofur", "pirlimycin"):
        farm.record("c", DRUG, drug, given)
    both = f"cow,time,treatment\nd,{iso(given)},ceftiofur\nd,{iso(given)},pirlimycin\n"
    assert "2 records taken" in farm.person.upload(f"{FARM}/records/file", both.encode()).text
    drugs = [{"cow": "e", "time": given, "treatment": drug} for drug in ("ceftiofur", "pirlimycin")]
    farm.export("drugs.csv", drugs)
    expected = {"a": given + 72 * HOUR, "b": given + 169 * HOUR} | dict.fromkeys("cde", given + 168 * HOUR)
    assert farm.withheld() == expected

    # A repeat dose, a corrected drug and a back-dated dose.
    farm.record("a", DRUG, "penicillin", farm.now)
    exported = [
        each for each in farm.person.api(f"{FARM}/records?animal=e")["records"] if each["value"] == 168
    ]
    farm.record("e", DRUG, None, corrects=exported[0]["id"])
    farm.record("f", DRUG, "pirlimycin", given)
    farm.record("f", DRUG, "oxytetracycline", given - 2 * DAY)
    farm.export("drugs.csv", drugs)
    expected |= {"a": farm.now + 72 * HOUR, "e": given + 36 * HOUR, "f": given + 120 * HOUR}
    assert farm.withheld() == expected
    today, texts = farm.page(), {each["animal"]: each["text"] for each in farm.farm()["current_alerts"]}
    for cow, until_ms in expected.items():
        assert texts[cow] == withhold(until_ms) and withhold(until_ms) in today
        assert withhold(until_ms) in farm.page(f"/animals/{cow}") and withhold(until_ms) in farm.page(
            "/records"
        )
        assert f",{cow},{texts[cow]}," in report(farm)
    assert report(farm).count("Withhold until") == len(expected)
    assert {each["subject"]: each.get("text") for each in messages(farm)} == texts

    farm.site.ahead_ms = 36 * HOUR
    wait_until(lambda: "e" not in {each["animal"] for each in farm.farm()["current_alerts"]})
    assert farm.withheld().keys() == set("abcdf")


def test_a_date_with_no_time_counts_from_its_end_and_last_years_is_pointed_out(farm):
    day = datetime.fromtimestamp(farm.now / 1000, ZONE).replace(hour=0, minute=0) - timedelta(days=1)
    farm.record("typed", DRUG, "penicillin", f"{day:%F}")
    farm.person.upload(f"{FARM}/records/file", f"cow,time,treatment\nuploaded,{day:%F},penicillin".encode())
    farm.export("drugs.csv", [{"cow": "exported", "time": f"{day:%F}", "treatment": "penicillin"}])
    midnight_ms = int((day + timedelta(days=1)).timestamp() * 1000)
    ends = farm.withheld()
    assert len(ends) == 3 and all(0 <= end - midnight_ms - 72 * HOUR <= HOUR for end in ends.values())

    last_year = day - timedelta(days=365)
    page = farm.person.post(
        f"{FARM}/records", what=f"{DRUG}=penicillin", animal="x", time=f"{last_year:%FT10:00}"
    )
    assert f"{last_year:%b %Y} is over already" in page.text and "This withdrawal ended" in page.text
    assert f"{last_year:%b %Y} 10:00" in farm.page("/records") and "x" not in farm.withheld()


def test_what_is_long_over_is_history_whenever_it_comes(farm):
    farm.export("today.csv", herd_rows("ab", farm.now, 3))
    old = temperatures("a", farm.now - 30 * DAY, 4, 41) + temperatures("gone", farm.now - 30 * DAY, 4, 41)
    farm.export("old.csv", [*old, {"cow": "b", "time": farm.now - 60 * DAY, "treatment": "penicillin"}])
    assert not farm.withheld() and not farm.farm()["current_alerts"] and farm.farm()["state"] == "fine"
    past = farm.person.api(f"{FARM}/alerts")["alerts"]
    assert sorted(each["animal"] for each in past) == ["a", "b", "gone"]
    assert not messages(farm)


def test_history_that_comes_late_is_charted_and_trained_on_once(farm, dairy):
    def trained():
        node = Farm(dairy, farm.pc / "data").node
        blocks = [*node.ledger.blocks(), node.ledger.open_block]
        return sorted((unit[0], minute_of(unit)) for unit in node.history.units(blocks))

    def load(name, until_ms, days):
        count = farm.export(name, herd_rows("ab", until_ms, 288 * days))
        wait_until(lambda: not farm.has_lessons())
        return count

    assert load("recent.csv", farm.now, 3) == 2 * 288 * 3
    assert load("history.csv", farm.now - 3 * DAY, 9) == 2 * 288 * 9
    assert load("again.csv", farm.now - 2 * DAY, 3) == 0
    peaks = farm.person.api(f"{FARM}/animals/a?days=30")["history"]["peaks"]
    assert sum(peak is not None for peak in peaks) > 96 * 10  # her usual takes a day to learn
    farm.stop()
    units = trained()
    assert 2 * 24 * 9.5 < len(units) <= 2 * 24 * 10 + 2
    # A unit is an hour of one cow's readings, and none is in two of them.
    assert all(b[1] - a[1] >= 30 for a, b in pairwise(units) if a[0] == b[0])


def test_a_record_made_while_the_gateway_is_away_moves_no_clock(farm):
    rows = herd_rows("abc", farm.now, 400)
    farm.export("log.csv", [row for row in rows if row["time"] <= farm.now - 8 * HOUR])
    farm.stop()
    farm.record("a", DRUG, "penicillin")
    farm.record("b", CELLS, 100)
    farm.start()
    farm.settle()
    farm.export("log.csv", rows)
    animals = farm.farm()["animals"]
    assert [(each["missing"], each["time_ms"]) for each in animals] == [(False, farm.now)] * 3
    assert None not in farm.person.api(f"{FARM}/animals/a?days=1")["history"]["peaks"][-33:-1]
    assert not farm.site.rows("SELECT 1 FROM alerts WHERE kind LIKE 'sensor%'")


def test_a_gateway_stopped_partway_through_a_file_ends_as_if_it_had_not_been(farm, monkeypatch):
    monkeypatch.setattr(running, "_SLICE_S", 0)
    monkeypatch.setattr("byre.windowed.gateway.showing._CHECKPOINT_ROWS", 50)
    rows = temperatures("a", farm.now - 20 * HOUR, 10, 41) + temperatures("a", farm.now, 240)
    rows += temperatures("b", farm.now - HOUR, 240) + temperatures("b", farm.now, 12, 41)
    for _ in range(3):
        farm.export("day.csv", rows, wait=False)
        wait_until(lambda: len(farm.said) > 1)
        farm.stop()
        farm.start()
    farm.settle()
    assert farm.open_alerts() == [("b", FEVER)]
    assert farm.site.rows("SELECT subject, until_ms FROM alerts WHERE kind = 'limit' ORDER BY 1") == [
        ("a", farm.now - 19 * HOUR),
        ("b", None),
    ]


def test_sales_and_cell_counts_follow_their_corrections(farm):
    farm.export("today.csv", temperatures("hot", farm.now, 3, 41) + temperatures("well", farm.now, 3))
    sale = farm.record("hot", "sale", 1)
    assert not farm.open_alerts()
    farm.record("well", "sale", 1, corrects=sale)
    assert farm.open_alerts() == [("hot", FEVER)] and farm.farm()["state"] == "urgent"

    # An old sale of a tag that is now on a sick cow.
    farm.record("hot", "sale", 1, farm.now - 60 * DAY)
    assert farm.open_alerts() == [("hot", FEVER)] and not farm.person.api(f"{FARM}/animals/hot")["sold"]

    count = farm.record("hot", CELLS, 900, farm.now - HOUR)
    assert ("hot", CELLS) in farm.open_alerts() and "Somatic cell count 900" in report(farm)
    count = farm.record("other", CELLS, 900, farm.now - HOUR, corrects=count)
    assert farm.open_alerts() == [("hot", FEVER), ("other", CELLS)]
    farm.record("other", CELLS, 90, farm.now - HOUR, corrects=count)
    farm.settle()
    assert farm.open_alerts() == [("hot", FEVER)] and "Somatic cell count 900" not in report(farm)


def test_a_mistyped_tag_leaves_no_phantom(farm):
    farm.export("today.csv", herd_rows(["214"], farm.now, 3))
    for channel, value in ((DRUG, "penicillin"), (CELLS, 900), ("sale", 1), ("diagnosis", 1)):
        wrong = farm.record("241", channel, value)
        farm.record("241", channel, None, corrects=wrong)
    farm.settle()
    farm.export("later.csv", herd_rows(["214"], farm.now, 4))
    assert "241" not in farm.page() and not farm.farm()["current_alerts"]
    farm.stop()
    farm.start()
    wait_until(lambda: farm.farm()["nodes"][0]["status"].get("animals") == 1)


def test_a_file_sent_again_does_not_undo_a_correction(farm):
    when = farm.now - HOUR
    content = f"cow,time,treatment,{CELLS}\na,{iso(when)},penicillin,\nb,{iso(when)},,900\n".encode()
    farm.person.upload(f"{FARM}/records/file", content)
    ids = {each["animal"]: each["id"] for each in farm.person.api(f"{FARM}/records")["records"]}
    farm.record("c", DRUG, "penicillin", when, corrects=ids["a"])
    farm.record("b", CELLS, 90, when, corrects=ids["b"])
    assert (
        "2 records that you sent had been corrected"
        in farm.person.upload(f"{FARM}/records/file", content).text
    )
    assert farm.record("a", DRUG, "penicillin", when) is None  # nor does a program's retry
    farm.record("c", DRUG, None, when)
    assert farm.record("c", DRUG, "penicillin", when)  # but what was only withdrawn may be entered again
    for name, count in (("lab.csv", 900), ("mended.csv", 90), ("lab again.csv", 900)):
        farm.export(name, [{"cow": "d", "time": when, CELLS: count}])
    assert farm.withheld() == {"c": when + 72 * HOUR} and not farm.open_alerts()


def test_a_restored_site_recovers_what_is_open_and_what_has_ended(farm):
    earlier = farm.now - 2 * HOUR
    farm.export("a.csv", temperatures("was", earlier, 3, 41) + temperatures("is", earlier, 3))
    farm.back_up()
    later = temperatures("was", farm.now, 24) + temperatures("is", farm.now, 24, 41)
    farm.export("b.csv", [*later, {"cow": "is", "time": farm.now, "treatment": "penicillin"}])
    farm.restore()
    farm.settle()
    assert farm.open_alerts() == [("is", FEVER)] and farm.withheld() == {"is": farm.now + 72 * HOUR}
    assert "Body temperature 41" in farm.farm()["reason"]


def test_every_spelling_of_a_tag_is_one_cow(farm):
    long_tag = "IE 372 1234 5678 9012 34"
    first = ["Daisy", "982 000001234567", long_tag, "214"]
    second = ["DAISY", "LA 982 000001234567", "ie3721234567890123 4", "0214"]
    farm.export("a.csv", [row for cow in first for row in temperatures(cow, farm.now - HOUR, 2, 41)])
    farm.export("b.csv", [row for cow in second for row in temperatures(cow, farm.now, 2, 41)])
    assert farm.open_alerts() == sorted((cow, FEVER) for cow in [*first, "0214"])
    for cow in ("daisy", "982000001234567", long_tag.replace(" ", "")):
        farm.record(cow, DRUG, "penicillin")
    assert farm.withheld().keys() == set(first[:3])
    assert farm.person.api(f"{FARM}/animals/dAiSy")["name"] == "Daisy"
    assert "0214 and 214 count as different animals" in farm.page() and long_tag in farm.page("?q=9012")


def test_tags_that_differ_in_a_leading_zero_are_pointed_out_before_any_score(farm, caplog):
    for cow in ("214", "0214"):
        farm.export(f"{cow}.csv", temperatures(cow, farm.now, 2))
    wait_until(lambda: "0214 and 214 count as different animals" in farm.page())
    assert "0214 and 214" in caplog.text
    body = {"animal": "00214", "channel": "diagnosis", "value": 1}
    farm.export("hot.csv", temperatures("214", farm.now - 10 * MINUTE, 1, 41))
    assert "00214 and 214" in farm.person.api(f"{FARM}/records", body)["warnings"][0]


def test_a_gateway_has_room_for_any_herd(farm):
    rows = herd_rows(map(str, range(249)), farm.now, 2)
    farm.export("some.csv", rows[:300])
    farm.export("all.csv", rows + temperatures("999", farm.now, 2, 41))
    assert [(each["animal"], each["kind"]) for each in farm.farm()["current_alerts"]] == [("999", "limit")]


def test_a_farm_with_a_cow_to_find_is_not_all_well(farm):
    farm.export("log.csv", temperatures("a", farm.now, 320) + temperatures("b", farm.now - 80 * MINUTE, 304))
    assert "Find her" in farm.page() and "All well" not in farm.page()
    assert (farm.farm()["state"], farm.farm()["missing"]) == ("watch", "b")


def test_a_sensor_is_not_silent_while_its_file_is_yet_to_come(farm):
    farm.export("collars.csv", herd_rows("ab", farm.now - 8 * HOUR, 3))
    farm.export("milk.csv", [{"cow": cow, "time": farm.now, "milk_yield_l": 20} for cow in "ab"])
    assert not messages(farm)
    farm.export("collars.csv", herd_rows("a", farm.now, 99))
    assert farm.open_alerts() == [("b", FEVER)]


@pytest.mark.parametrize("task", ["dairy-risk", "dairy-herd"])
def test_scores_and_listings_do_not_depend_on_the_order_of_files(broker, tmp_path, monkeypatch, task):
    monkeypatch.setattr("byre.windowed.gateway.showing._CHECKPOINT_ROWS", 100)
    compiled, seen = compile_task(load_task(task)), []
    step, count, column = (5 * MINUTE, 400, FEVER) if task == "dairy-risk" else (DAY, 24, "temperature")
    for order in ((0, 1, 2, 3), (3, 0, 2, 1)):
        (folder := tmp_path / str(order[0])).mkdir()
        with closing(Dairy(compiled, broker, folder, monkeypatch)) as farm:
            now = seen[0][0] if seen else farm.now
            rows = [row for cow in range(9) for row in temperatures(str(cow), now, count, 38.6, step)]
            for at, row in enumerate(rows):
                row[column] = round(row.pop(FEVER) + at * at % 7 / 30 + (at >= len(rows) - count // 8), 2)
            rows.sort(key=lambda row: row["time"])
            for part in order:
                farm.export(f"{part}.csv", rows[part * len(rows) // 4 : (part + 1) * len(rows) // 4])
            scores = {each["name"]: (each["score"], each["causes"]) for each in farm.farm()["animals"]}
            scores["charts"] = farm.site.rows(
                """SELECT subject, day, peaks FROM animal_days JOIN animals ON id = animal
                UNION SELECT farm, day, peaks FROM farm_days ORDER BY 1, 2"""
            )
            alerts = farm.site.rows(
                "SELECT subject, kind, about, time_ms, until_ms FROM alerts ORDER BY 1, 2, 4"
            )
            seen.append((now, scores, alerts))
    assert seen[0] == seen[1] and "risk" in {alert[1] for alert in seen[0][2]}


def test_each_row_is_taken_once_and_none_early(farm):
    rows = [
        {"cow": "1", "time": farm.now - hours * HOUR, "milk_yield_l": 20 + hours} for hours in (1, 2, 3, -24)
    ]
    assert [farm.export("a.csv", rows[:2]), farm.export("copy.csv", rows[:1])] == [2, 0]
    farm.stop()
    farm.start()
    assert farm.export("a.csv", rows) == 1
