"""Open what the first release stored, as a user would, and say what is seen.

`make.py` ran these functions with the first release and kept their answers. The tests run them with today's
code. So they may use only commands, the API and names that the manual shows.
"""

import contextlib
import csv
import io
import json
import re
import signal
import socket
import subprocess
import sys
import tarfile
import time
import urllib.request
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode

from byre_cli.main import main
from byre_emulation.boards.qemu import QemuBoard
from support import wait_until

STORED = Path(__file__).with_name("first_release")
LAST_READING_S = int(datetime(2026, 3, 18, 6, 0, tzinfo=UTC).timestamp())
OPENED_S = LAST_READING_S + 600  # the time to which the clock is set for opening them
PASSWORD = "a synthetic password"
FARMS = ("hill", "vale", "dale")
PATIENCE_S = 180
_ALERT = ("id", "animal", "kind", "about", "value", "time_ms", "until_ms", "acknowledged_by", "note")
_RECORD = ("id", "animal", "time_ms", "channel", "value", "author", "note", "superseded")
_AT_THIS_CLOCK = """\
import sys, time, time_machine
time_machine.travel(time.time() + float(sys.argv[1])).start()
from byre_cli.main import main
sys.exit(main(sys.argv[2:]))
"""


def unpack(name, folder):
    with tarfile.open(STORED / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name


def files_in(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def command(*arguments):
    """Run a command in this process, and return what it printed."""
    printed, handler = io.StringIO(), signal.getsignal(signal.SIGTERM)
    with contextlib.redirect_stdout(printed):
        status = main([str(argument) for argument in arguments])
    signal.signal(signal.SIGTERM, handler)
    assert status == 0, printed.getvalue()
    return printed.getvalue()


@contextlib.contextmanager
def running(name, folder, *options, ready):
    """Run a command in the background, with this process's clock. Gives a reader of what it has printed."""
    log = folder.with_name(f"{folder.name}-{name}.log")
    log.unlink(missing_ok=True)
    with log.open("wb") as out:
        ahead_s = time.time() - log.stat().st_mtime  # a file's date comes from the true clock
        line = [sys.executable, "-c", _AT_THIS_CLOCK, str(ahead_s), name, str(folder), *options]
        process = subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=out, stderr=out)
    try:
        wait_until(lambda: ready in log.read_text() or process.poll() is not None, PATIENCE_S)
        assert process.poll() is None, log.read_text()
        yield log.read_text
    finally:
        process.terminate()
        process.wait(PATIENCE_S)
    assert "Traceback" not in log.read_text(), log.read_text()


def move_to_free_port(site, *nodes):
    """The stored port may be taken here. `nodes` are the folders of nodes that must follow the broker."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = site / "byre.toml"
    settings.write_text(re.sub(r"(?m)^port = [1-9]\d*", f"port = {port}", settings.read_text()))
    for path in (node / "settings.json" for node in nodes):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"port": port}))


class Served:
    """A site's dashboard and API."""

    def __init__(self, printed, token):
        self.printed, self._token = printed, token
        self._url = re.search(r"dashboard: (\S+)", printed())[1]
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        self._open = urllib.request.build_opener(*handlers).open

    def api(self, path, **body):
        data, headers = json.dumps(body).encode(), {"Authorization": f"Bearer {self._token}"}
        request = urllib.request.Request(f"{self._url}/api/v1{path}", data if body else None, headers)
        with self._open(request, timeout=PATIENCE_S) as answer:
            return json.load(answer)

    def page(self, path, **form):
        with self._open(self._url + path, urlencode(form).encode() or None, PATIENCE_S) as answer:
            return answer.read().decode()

    def sign_in(self, name):
        token = re.search(r'name="csrf_token" value="([^"]+)"', self.page("/sign-in"))[1]
        self.page("/sign-in", csrf_token=token, name=name, password=PASSWORD)

    def status(self, farm):
        return self.api(f"/farms/{farm}")["nodes"][0]["status"]

    def await_node(self, farm):
        wait_until(lambda: f"{farm}: online" in self.printed(), PATIENCE_S)
        return self.status(farm)

    def alerts(self, farm):
        return [pick(alert, _ALERT) for alert in self.api(f"/farms/{farm}/alerts")["alerts"]]


@contextlib.contextmanager
def served(site, *options):
    with running("serve", site, *options, ready="dashboard: ") as printed:
        yield Served(printed, (STORED / "token.txt").read_text().strip())


def pick(facts, keys):
    return {key: facts[key] for key in keys}


def site_facts(site):
    learning = site.api("/learning")
    return {
        "farms": sorted(farm["name"] for farm in site.api("/farms")["farms"]),
        **{farm: _farm_facts(site, farm) for farm in FARMS},
        "learning": pick(learning, ("model", "auc", "epsilon", "paused", "pinned")),
        "models": len(learning["models"]),
        "rounds": len(learning["rounds"]),
    }


def _farm_facts(site, farm):
    summary, records = site.api(f"/farms/{farm}"), site.api(f"/farms/{farm}/records")["records"]
    animals = {}
    for name in sorted(animal["name"] for animal in summary["animals"]):
        animal = site.api(f"/farms/{farm}/animals/{name}")
        animals[name] = pick(animal, ("time_ms", "score", "sold")) | {"peaks": _peaks(animal["history"])}
    return {
        "animals": animals,
        "peaks": _peaks(summary["history"]),
        "alerts": site.alerts(farm),
        "records": sorted((pick(record, _RECORD) for record in records), key=lambda record: record["id"]),
    }


def _peaks(history):
    steps = enumerate(history["peaks"])
    return {str(history["start_ms"] + at * history["step_ms"]): peak for at, peak in steps if peak}


def board_with(flash, folder):
    """The heap is ample, since the point is what the flash holds."""
    board = QemuBoard(folder, heap_bytes=192 * 1024)
    board.write_files(files_in(flash))
    return board


def node_facts(site, farm, cows, give, is_final=bool):
    """Its status, then the score that each cow gets next, which rests on her window, baselines and model."""
    facts = pick(site.await_node(farm), ("spent", "model", "ready", "animals", "alerts_lost"))
    when = datetime.fromtimestamp(LAST_READING_S + 300, UTC)
    for cow in cows:
        give(cow, when)
        facts[cow] = wait_until(
            lambda cow=cow: (found := _score_at(site, farm, cow, when)) and is_final(found) and found,
            PATIENCE_S,
        )
    return facts


def _score_at(site, farm, cow, when):
    animal = site.api(f"/farms/{farm}/animals/{cow}")
    return animal["time_ms"] == 1000 * when.timestamp() and pick(animal, ("score", "parts"))


def board_facts(site, board):
    """The cows are the first, the last, and the one whose fever began while the link was down."""

    def give(cow, when):
        board.send_uart(f"cow={cow},water_l=80,time={when.isoformat()}\n".encode())

    facts = node_facts(site, "hill", ("1001", "1030", "1017"), give)
    held = {"animal": "1017", "kind": "risk"}.items()
    wait_until(lambda: any(held <= alert.items() for alert in site.alerts("hill")), PATIENCE_S)
    return facts | {"alerts": site.alerts("hill")}


def gateway_facts(site, gateway, is_final=bool):
    """Every stored export is saved again, and one of them gains a row."""
    exports = gateway / "exports"
    for path in list(exports.iterdir()):
        path.with_stem(f"{path.stem}-again").write_bytes(path.read_bytes())

    def give(cow, when):
        (exports / "water.csv").write_text(f"cow,time,water_l\n{cow},{when.isoformat()},80\n")

    with running("gateway", gateway, ready="Watching") as printed:
        facts = node_facts(site, "vale", ("2001",), give, is_final)
        grown = (exports / "latest.csv").read_text() + "2002,2026-03-18 06:05,38.6,,,\n"
        (exports / "latest.csv").write_text(grown)
        wait_until(lambda: re.search(r"latest\.csv: [1-9]", printed()), PATIENCE_S)
    counts = re.findall(r"(?<!water\.csv): ([\d,]+) new readings?", printed())
    return facts | {"new readings": sum(int(count.replace(",", "")) for count in counts)}


def scores_of(run, out):
    command("score", run / "run", "--data", run / "today.csv", "--out", out)
    with out.open(newline="") as file:
        return list(csv.DictReader(file))
