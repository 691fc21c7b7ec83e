"""Chromium, against the demo's fleet: real MicroPython nodes, Mosquitto, coordinator and dashboard."""

import re
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from selenium.webdriver.common.by import By

from byre.dashboard.accounts import Account
from byre.service.attachments import attach
from byre.site.settings import DashboardSettings
from byre.store.store import now_ms
from byre.task import compile_task, load_task
from byre.windowed.readings import frame_readings
from byre_emulation.demo import live as live_demo
from byre_emulation.fleet import job
from byre_emulation.fleet.fleet import Fleet, Options
from byre_emulation.fleet.holdout import split
from byre_emulation.simulator import simulate
from support import byre, wait_until
from support.browser import PHONE
from support.served import add_accounts, in_background

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def live(browser, tmp_path_factory):
    folder, quiet = tmp_path_factory.mktemp("live") / "run", lambda *_: None
    compiled = compile_task(load_task("dairy-risk", ["strategy.rounds=8", "strategy.min_examples=0"]))
    table = simulate(3, 6, 12, seed=1, case_rate=40, faults=False).readings
    readings, later = live_demo.up_to_now(
        compiled, *split(compiled, frame_readings(compiled, table, ""), "time=0.5")
    )

    def start(stack):
        run = job.prepare(compiled, readings, folder, Options(seed=1), False)
        fleet = stack.enter_context(Fleet(run, readings, Options(seed=1), quiet))
        live_demo.train(fleet, readings)
        feed = live_demo.catch_up(fleet, later, quiet)
        add_accounts(folder, [Account("op", "operator", None), Account("ann", "farm", "farm-02")])
        dashboard = stack.enter_context(attach(fleet.coordinator, folder, DashboardSettings(port=0)))

        def poll():
            fleet.coordinator.poll(0.01)
            dashboard.poll()
            fleet.coordinator.welcome()

        return SimpleNamespace(poll=poll, fleet=fleet, feed=feed, url=dashboard.url, act=dashboard.hub.act)

    with in_background(start) as running:
        browser.url = running.url
        yield running


def test_a_working_day(browser, live, tmp_path):
    """One test, so that one fleet serves all of it however the tests are shared out."""
    browser.sign_in("op")
    see_a_fever_and_acknowledge_it(browser, live)
    keep_records(browser, tmp_path)
    steer_training(browser, live)
    lose_a_node(browser, live)
    audit(browser)
    on_a_farmers_phone(browser)
    assert not [line for line in browser.driver.get_log("browser") if line["source"] != "network"]


def see_a_fever_and_acknowledge_it(browser, live):
    def fever(farm, cow):
        live.act(lambda _: (live.feed.advance(now_ms()), live.feed.start_fever(farm, cow)))
        return time.monotonic()

    def new_alerts(cow):
        return browser.text(f"#check-{cow}").count("Body temperature 4")

    browser.open("/farms/farm-01")
    well = [cow for cow in map(str, range(1001, 1007)) if f"{cow} Body temp" not in browser.text("#breaches")]
    delays_s = []
    for cow in well:
        before, began = new_alerts(cow), fever("farm-01", cow)
        wait_until(lambda: new_alerts(cow) > before)  # noqa: B023
        delays_s.append(round(time.monotonic() - began, 2))
        if cow == well[0]:  # a note that is being typed must outlast the updates
            browser.find(f"#check-{cow} summary").click()
            browser.find(f"#check-{cow} [name=note]").send_keys("<b>vet</b>")
    print(f"From a fever's reading to the page, in seconds: {delays_s}")
    assert min(delays_s) < 2  # the best, as a loaded machine may delay any one
    assert browser.driver.switch_to.active_element.get_attribute("value") == "<b>vet</b>"
    browser.submit(f"#check-{well[0]} form")
    browser.sees(f"#check-{well[0]}", "Acknowledged by op: <b>vet</b>")
    browser.find(f"#check-{well[0]} .tag").click()
    browser.sees("#now", "risk, scored")
    assert browser.find("#risk path.line").get_attribute("d")
    browser.open("/")
    browser.sees("[data-farm=farm-01]", "Check now")


def keep_records(browser, tmp_path):
    browser.open("/farms/farm-02/records")
    browser.submit("#record", what="Somatic cell count (thousand a mL)", value=900, animal=2001)
    browser.find("#records .aside a").click()
    browser.sees("#record", "Correct a record")
    browser.find("#record [name=value]").clear()
    browser.submit("#record", value=950)
    browser.sees("#records", "Replaced")
    browser.submit("#record", what="Calving", animal=2002)
    (file := tmp_path / "sales.csv").write_text(f"cow;date;sale\n2003;{time.strftime('%Y-%m-%d')};yes\n")
    browser.submit("#upload", file=file)
    browser.sees(".flash", "1 record taken")
    wait_until(lambda: "Undelivered" not in browser.text("#records"))
    browser.open("/farms/farm-02")
    browser.sees("#breaches", "2001 Somatic cell count")
    assert "2002" in browser.text("#herd") and "2003" not in browser.text("#herd")


def steer_training(browser, live):
    browser.open("/learning")
    assert len(browser.driver.find_elements(By.CSS_SELECTOR, "#map circle")) == 3
    assert "farm-03" in browser.text("#members") and "of 8" in browser.text("#tiles")
    # A pause holds a campaign that has begun. This one insists, as three small herds are little evidence.
    live.act(lambda coordinator: (coordinator.train(insist=True), coordinator.pause(True)))
    browser.sees("h1", "paused")
    assert live.act(lambda coordinator: coordinator.engine.round) == 1
    browser.submit("#resume")
    browser.sees("#model-2", "on 3 nodes")
    browser.submit("#roll-back-1")
    browser.sees("#model-1", "on 3 nodes")
    browser.submit("#pin-2")
    browser.sees("#model-2", "on 3 nodes")
    assert "pinned" in browser.text("h1") and not browser.text("#train")
    browser.submit("#unpin")
    browser.submit("#pause")
    assert live.act(lambda coordinator: coordinator.paused)
    browser.submit("#resume")
    browser.submit("#train")
    browser.sees("#waiting", "waits for")


def lose_a_node(browser, live):
    browser.open("/")
    board = live.fleet.boards["farm-03"]
    live.act(lambda _: board.stop())
    browser.sees("[data-farm=farm-03]", "Silent")
    browser.open("/farms/farm-03/records")
    browser.submit("#record", animal=3001)
    assert "Undelivered" in browser.text("#records")
    live.act(lambda _: board.start())
    wait_until(lambda: "Undelivered" not in browser.text("#records"))


def audit(browser):
    browser.open("/audit")
    browser.submit("#choose", farm="farm-03")
    assert "is offline" in browser.text("#not-monitored") and "36.5 to 39.5" in browser.text("#limits")
    assert re.findall(r"Model (\d),", browser.text("#model")) == ["1", "2", "1", "2"]
    assert browser.driver.print_page()
    files = []
    for label, pattern in (("CSV", "*.csv"), ("Checkpoint", "*.json"), ("Whole log", "*.jsonl")):
        browser.driver.find_element(By.XPATH, f"//*[text()='{label}']").click()
        files += wait_until(lambda: [f for f in browser.downloads.glob(pattern) if f.stat().st_size])  # noqa: B023
    assert "is offline" in files[0].read_text()
    assert "match the checkpoint" in byre("audit", "verify", files[2], "--checkpoint", files[1]).stdout


def on_a_farmers_phone(browser):
    driver = browser.driver
    browser.be_a_phone()
    browser.sign_in("ann")
    for path in ("/learning", "/audit", "/farms/farm-02/records", "/farms/farm-02/animals/2001", "/"):
        browser.open(path)
        assert "farm-02" in driver.page_source and "farm-01" not in driver.page_source
        assert driver.execute_script("return document.documentElement.scrollWidth") <= PHONE["width"], path
        loaded = driver.execute_script("return performance.getEntriesByType('resource').map(r => r.name)")
        assert loaded and all(url.startswith(browser.url) for url in loaded)
    driver.set_network_conditions(offline=True, latency=0, throughput=0)
    wait_until(browser.find("#stale").is_displayed)
    driver.delete_network_conditions()
    wait_until(lambda: not browser.find("#stale").is_displayed())


def test_the_demo_prints_a_link_that_opens_a_morning_list(browser, tmp_path):
    command = [
        sys.executable,
        "-m",
        "byre_cli",
        "demo",
        "--farms=2",
        "--rounds=8",
        f"--out={tmp_path / 'run'}",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            browser.driver.get(
                next(line for line in demo.stdout if line.startswith("dashboard: ")).split()[1]
            )
            assert "Body temperature" in browser.text("#check-1050") and "50 animals" in browser.text("#herd")
            site = browser.driver.current_url.partition("/farms/")[0]
            browser.driver.get(f"{site}/farms/farm-01/audit")
            assert "100.0%" in browser.text("#report .tiles")
            browser.driver.get(site)
            assert "farm-02" in browser.text("#farms") and "synthetic" in browser.text(".notice")
            assert "0\nSilent" in browser.text("#tiles")
        finally:
            demo.send_signal(signal.SIGTERM)
    assert demo.returncode == 0 and (tmp_path / "run" / "report.json").exists()
