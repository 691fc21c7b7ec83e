"""Record-keeping through an emulated board's UART, a real broker and a site. Readings are synthetic."""

import struct
import time
import tomllib
from contextlib import closing

import pytest

from byre.build import image
from byre.site.wiring import Wiring, station_settings
from byre.task import compile_task, load_task
from byre_emulation.boards.qemu import QemuBoard
from byre_node import frames
from support import require, wait_until
from support.dairy import DAY, FARM, HOUR, MINUTE, Visited, temperatures

pytestmark = pytest.mark.board

FEVER, CELLS, DRUG = "body_temp_c", "somatic_cells", "withdrawal_h"
LONG_TAG = "IE 372 1234 5678 9012 34"


class Parlour(Visited):
    def __init__(self, compiled, broker, folder):
        super().__init__(compiled, broker, folder)
        wiring = station_settings(Wiring.model_validate(tomllib.loads("[lines]\nrx = 4\ntx = 5")), compiled)
        settings = {"node": "n1", "host": broker.host, "port": broker.port, "sources": [], "station": wiring}
        self.board = QemuBoard(folder / "board", heap_bytes=192 * 1024)
        self.board.write_files(image.node_files(compiled, self.board.arch, settings))
        self.board.start()
        self.settle()
        clock = frames.encode(frames.CLOCK, 0, struct.pack("<q", time.time_ns() // 10**6))
        self.site.link.publish("byre/n1/down", bytes(clock))
        self._marks = 0

    def read(self, rows):
        """Returns once they have had their effect, as an alert of the barn's that follows them shows."""
        self._marks += 1
        lines = [",".join(f"{key}={value}" for key, value in row.items()) for row in rows]
        lines.append(f"humidity_pct={(60, 99)[self._marks % 2]}")
        for at in range(0, len(lines), 10):
            self.board.send_uart("".join(f"{line}\n" for line in lines[at : at + 10]).encode())
        wait_until(
            lambda: (("", "humidity_pct") in super(Parlour, self).open_alerts()) == self._marks % 2, 120
        )

    def open_alerts(self):
        return [alert for alert in super().open_alerts() if alert[0]]

    def settle(self):
        wait_until(self.has_reviewed, 120)
        wait_until(lambda: not self.site.rows("SELECT 1 FROM records WHERE NOT delivered"), 120)

    def status(self, key):
        return self.farm()["nodes"][0]["status"].get(key)

    def close(self):
        self.board.stop()
        super().close()
        assert "Traceback" not in self.board.console_log.read_text()


@pytest.fixture
def farm(broker, tmp_path):
    require(QemuBoard.missing_tools())
    with closing(
        Parlour(compile_task(load_task("dairy-risk", ["herd.max_animals=5"])), broker, tmp_path)
    ) as made:
        yield made


def test_treatments_tags_and_late_readings(farm):
    given = farm.now - 2 * HOUR
    farm.read(
        [row for cow in ("Daisy", "982 000001234567", LONG_TAG) for row in temperatures(cow, farm.now, 1)]
    )
    treatments = [
        ("DAISY", given, "ceftiofur"),
        ("daisy", given, "pirlimycin"),
        ("LA 982 000001234567", given - DAY, "penicillin"),
        ("982000001234567", given, "penicillin"),
        (LONG_TAG.replace(" ", ""), farm.now - 60 * DAY, "penicillin"),
    ]
    old_fever = temperatures("Daisy", farm.now - 30 * DAY, 1, 41) + temperatures("Daisy", given, 1, 41)
    farm.read([{"cow": cow, "time": at, "treatment": drug} for cow, at, drug in treatments] + old_fever)
    assert farm.withheld() == {"Daisy": given + 168 * HOUR, "982 000001234567": given + 72 * HOUR}
    assert (
        not farm.open_alerts() and farm.person.api(f"{FARM}/animals/ie37212345678901234")["name"] == LONG_TAG
    )
    wait_until(lambda: farm.status("readings_late") == 2)
    assert farm.status("animals") == 3 and "Readings too late to use" in farm.page()

    # A mistyped tag takes no place, and a typed record moves no animal's time on.
    wrong = farm.record("Dasy", DRUG, "penicillin", given)
    farm.record("Daisy", DRUG, "penicillin", given, corrects=wrong)
    farm.settle()
    farm.read(temperatures("4", farm.now, 1) + temperatures("5", farm.now, 1))
    assert not farm.open_alerts() and not farm.site.rows("SELECT 1 FROM alerts WHERE kind = 'herd full'")
    assert farm.withheld()["Daisy"] == given + 168 * HOUR and "Dasy" not in farm.page()


def test_limits_hold_beyond_the_herds_room_and_through_a_restore(farm):
    earlier = farm.now - 70 * MINUTE

    def herd(until_ms, count, hot):
        rows = [
            row for cow in "1234567" for row in temperatures(cow, until_ms, count, 41 if cow in hot else 38.6)
        ]
        return sorted(rows, key=lambda row: row["time"])

    farm.read([*herd(earlier, 2, hot="16"), {"cow": "3", "time": earlier, CELLS: 900}])
    assert farm.open_alerts() == [("1", FEVER), ("3", CELLS), ("6", FEVER)]
    farm.back_up()
    farm.read([*herd(farm.now, 14, hot="27"), {"cow": "7", "time": farm.now, "treatment": "penicillin"}])
    expected = [("2", FEVER), ("3", CELLS), ("7", FEVER)]
    assert farm.open_alerts() == expected
    assert len(farm.site.rows("SELECT 1 FROM alerts WHERE about = ?", FEVER)) == 4

    farm.restore()
    farm.settle()
    assert farm.open_alerts() == expected and farm.withheld() == {"7": farm.now + 72 * HOUR}

    # A typed count ends her own breach only if it is later, and only while it stands.
    farm.record("3", CELLS, 100, earlier - HOUR)
    wrong = farm.record("3", CELLS, 100, earlier + 10 * MINUTE)
    assert ("3", CELLS) not in farm.open_alerts()
    farm.record("3", CELLS, None, corrects=wrong)
    farm.record("4", CELLS, 900, earlier)
    farm.settle()
    assert [cow for cow, about in farm.open_alerts() if about == CELLS] == ["3", "4"]
    farm.read([{"cow": cow, "time": farm.now, CELLS: 100} for cow in "34"])
    assert farm.open_alerts() == [("2", FEVER), ("7", FEVER)]
