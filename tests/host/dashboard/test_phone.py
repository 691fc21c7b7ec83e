"""What a farmer and an operator do, in Chromium at a phone's size. The nodes are scripts."""

import struct
from contextlib import closing
from datetime import datetime, timedelta

import openpyxl
import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from byre.coordinator.events import pack_subject
from byre.dashboard.accounts import Accounts
from byre.task import privacy
from byre_node import alerts, frames
from support import wait_until
from support.browser import PHONE
from support.served import PASSWORD

pytestmark = pytest.mark.browser

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
LONG_TAG = "IE 372 2123 4567 8901"
MASTITIS = 0 << 21 | 0 << 16 | 5 << 8 | 31  # a node's reason: the first condition, and its first sign up


@pytest.fixture
def phone(browser, site):
    browser.url = site.dashboard.url
    browser.be_a_phone()
    site.status("n1")
    follow_link(browser, site, "hill")
    return browser


def follow_link(browser, site, account):
    with closing(Accounts(site.folder)) as accounts:
        browser.driver.get(accounts.link(account))


def list_cows(site, *cows, time_ms=None):
    for cow in cows:
        event = time_ms or site.now_ms(), pack_subject(cow), alerts.LISTED, MASTITIS >> 16, MASTITIS & 65535
        body = struct.pack(frames.EVENT_FORMAT, *event)
        site.send("n1", "alerts", frames.encode(frames.ALERTS, site.compiled.id, body))


def add_herd(site, names):
    rows = [(name, site.now_ms()) for name in names]
    insert = """INSERT INTO animals (farm, node, class, score, drivers, subject, time_ms)
        VALUES ('hill', 'n1', 0, 0.02, x'ffff', ?, ?)"""
    site.act(lambda coordinator: coordinator.store.db.executemany(insert, rows).rowcount)


def in_view(phone, selector):
    """Whether it begins on the screen, on a page that needs no scrolling sideways."""
    script = """const top = document.querySelector(arguments[0]).getBoundingClientRect().top;
        return top >= -1 && top < innerHeight - 40 && document.documentElement.scrollWidth <= innerWidth"""
    return phone.driver.execute_script(script, selector)


def follow(phone, card, words):
    phone.leave_by(phone.find(card).find_element(By.LINK_TEXT, words).click)


def retype(phone, selector, text):
    phone.driver.execute_script("arguments[0].value = arguments[1]", phone.find(selector), text)


def standing(site):
    query = "SELECT subject, channel, value, note FROM records WHERE NOT superseded AND value NOT NULL"
    return sorted(site.rows(query))


def test_one_tap_records_what_was_found(phone, site):
    list_cows(site, "a", "b", "c", "d")
    phone.open("/")
    assert "Possible mastitis" in phone.text("#check-a") and in_view(phone, "#check-a [value=heat]")
    phone.submit("#check-a", "[value=ill]")
    phone.submit("#check-b", "[value=heat]")
    phone.submit("#check-c", "[value='nothing found']")
    assert in_view(phone, "#check-c") and phone.text("#check-c .found") == "Nothing found"
    assert standing(site) == [
        ("a", "diagnosis", 1, "mastitis"),
        ("b", "finding", 1, "heat"),
        ("c", "diagnosis", 0, "nothing found"),
    ]
    assert "1 of 3" in phone.text("#tally") and "1 with no answer" in phone.text("#tally")
    phone.find("#check-b .change summary").click()
    phone.submit("#check-b", "[value=ill]", condition="Lameness")
    assert ("b", "diagnosis", 1, "lameness") in standing(site) and len(standing(site)) == 3
    assert "2 of 3" in phone.text("#tally") and phone.text("#check-b .found") == "Ill: lameness"


def test_the_page_keeps_its_place_and_finds_a_long_tag(phone, site):
    add_herd(site, [f"c{number:03}" for number in range(120)])
    site.score("n1", pack_subject(LONG_TAG).rstrip(b"\0").decode(), 0.01)  # as a board sends it
    list_cows(site, "c001", "c002", "c003")
    phone.open("/farms/hill")
    follow(phone, "#herd", "Next")
    assert in_view(phone, "#herd tbody tr") and "51 to 100 of 121" in phone.text("#herd")
    follow(phone, "#risk", "Month")
    assert in_view(phone, "#risk .chart") and "51 to 100" in phone.text("#herd")
    phone.leave_by(lambda: phone.find("#herd [name=q]").send_keys("7 8901", Keys.ENTER))
    assert in_view(phone, "#herd tbody tr") and phone.text("#herd .name").endswith("78901")
    assert phone.text("#risk [aria-current]") == "Month"


def test_an_open_fever_comes_first_and_a_cow_shows_all_her_alerts(phone, site):
    for ago in range(35, 0, -1):
        site.alert("n1", "over", time_ms=site.now_ms() - ago * 30 * MINUTE)
        site.alert("n1", "over", ended=True, time_ms=site.now_ms() - ago * 30 * MINUTE + MINUTE)
    site.score("n1", "over", 0.4)
    site.score("n1", "hot", 0.02)
    site.alert("n1", "hot")
    phone.open("/farms/hill")
    phone.find("#check-hot summary").click()
    phone.submit("#check-hot form")
    assert "Acknowledged" in phone.text("#check-hot") and not standing(site)
    assert phone.text("#check .cow .tag") == "hot" == phone.text("#herd .name")
    row = phone.text("#herd tbody tr")
    assert "Body temperature 40.6" in row and "Nothing much" not in row and "2%" not in row
    phone.open("/farms/hill/animals/over")
    assert "1 to 20 of 35" in phone.text("#alerts")
    follow(phone, "#alerts", "Next")
    assert in_view(phone, "#alerts") and len(phone.driver.find_elements(By.CSS_SELECTOR, "#alerts li")) == 15


def test_a_refused_file_says_why_in_view_and_can_be_sent_again(phone, site, tmp_path):
    book, today = openpyxl.Workbook(), f"{datetime.now() - timedelta(1):%Y-%m-%d}"
    for sheet, cow in ((book.active, "a"), (book.create_sheet("Heifers"), "b")):
        sheet.append(["Ear tag", "Date", "Treatments", "Pen"])
        sheet.append([cow, today, "penicillin", 4])
    book.save(file := tmp_path / "vet.xlsx")
    phone.open("/farms/hill/records")
    phone.submit("#upload", file=file)
    assert in_view(phone, "#upload .problem") and "choose one with “Sheet”" in phone.text("#upload .problem")
    refused = phone.driver.current_url.partition("#")[0]
    phone.submit("#upload", file=file, sheet="Heifers")
    assert in_view(phone, ".flash") and "were not read: 'Pen'" in phone.text(".flashes")
    assert [row[:2] for row in standing(site)] == [("b", "withdrawal_h")]
    phone.driver.get(refused)
    assert phone.text("#upload h2") == "Add from a file"


def test_a_correction_replaces_the_drug_and_clears_the_note(phone, site, dairy):
    first, second = list(dairy.channels["withdrawal_h"].lookup)[:2]
    site.visitor("op").post("/farms/hill/records", what=f"withdrawal_h={first}", animal="a", note="left hind")
    for field, value, note in (
        ("what", f"withdrawal_h={second}", f"{second}; left hind"),
        ("note", "", second),
    ):
        ((record,),) = site.rows("SELECT id FROM records WHERE NOT superseded")
        phone.open(f"/farms/hill/records?correct={record}")
        retype(phone, f"#record [name={field}]", value)
        phone.submit("#record")
        assert [row[3] for row in standing(site)] == [note]


def test_the_report_prints_whole_and_follows_the_dates_typed(phone, site):
    note = "https://vet.example/" + "x" * 300
    site.visitor("op").post("/farms/hill/records", what="calving=1", animal=LONG_TAG * 3, note=note)
    phone.open("/farms/hill/audit")
    driver = phone.driver
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE | {"width": 672})  # A4, less margins
    driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    edges = "return [...document.querySelectorAll('td')].map(cell => cell.getBoundingClientRect().right)"
    widest = max(driver.execute_script(edges))
    driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    assert widest <= 672
    phone.be_a_phone()
    assert in_view(phone, ".toolbar")
    retype(phone, "[name=from]", "2026-01-05")
    retype(phone, "[name=to]", "2026-01-06")
    driver.find_element(By.XPATH, "//button[text()='CSV']").click()
    wait_until(lambda: list(phone.downloads.glob("hill-2026-01-05-to-2026-01-06.csv")))
    retype(phone, "[name=from]", "2026-01-09")
    phone.submit(".toolbar")
    assert in_view(phone, ".problem") and "not after the last" in phone.text(".problem")
    retype(phone, "[name=to]", "2026-01-10")
    phone.submit(".toolbar")
    assert "2026-01-09 00:00 to 2026-01-11 00:00" in phone.text("#report")


def test_a_link_lets_her_set_a_password_which_she_types_twice(phone):
    phone.open("/account")
    phone.submit("#password", new="a long new one", again="a long new one!")
    assert in_view(phone, "#password .problem") and "differ" in phone.text("#password")
    phone.submit("#password", new=PASSWORD + "!", again=PASSWORD + "!")
    assert "password is changed" in phone.text(".flash") and phone.find("#password [name=old]")
    phone.submit("#sign-out")
    phone.submit("form", name="hill", password=PASSWORD + "!")
    assert phone.text("#check h2")


def test_a_refused_training_stays_on_its_page(phone, site):
    follow_link(phone, site, "op")
    site.status("n1", online=False)
    phone.open("/learning")
    phone.submit("#train")
    assert in_view(phone, ".problem") and "No node is online" in phone.text(".problem")
    assert phone.text("#train") == "Train now"


def test_a_pause_shows_the_privacy_spent_before_any_node_has_reported_it(phone, site, dairy):
    def train_a_while(coordinator):
        store = coordinator.store
        campaign = store.begin_campaign(dairy.id, {"nodes": [], "train": True})
        store.open_phase(campaign, step := campaign.first_round << 8, "gradient", 0)
        store.db.execute("INSERT INTO exchanges (step, node, result) VALUES (?, 'n1', 'ok')", (step,))
        store.close_phase(step, {"spent": dairy.budget // 4}, ["n1"])
        store.set("paused", 1)

    site.status("n1", spent=0)
    site.act(train_a_while)
    phone.open("/learning")
    spent = f"{privacy.epsilon(dairy.budget // 4, dairy.task.privacy.delta):.1f}"
    assert "paused" in phone.text("h1") and f"{spent} of 8" in phone.text("#tiles")
    assert phone.text("#members [data-label=ε]") == spent
