"""The self-test's verdict on memory, and finding a board again after a restart over its own USB."""

import socket
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest
from esptool.targets import ESP32C3ROM, ESP32S3ROM

from byre.errors import ByreError
from byre.flashing import console, ports
from byre.flashing.console import Console, self_test
from byre.flashing.loader import Loader
from byre_emulation.rom import RomLoader

KIB = 1024


class Answers:
    """A console whose node is in each of these states in turn, and stays in the last."""

    def __init__(self, *changes):
        well = {"linked": True, "link_error": None, "wifi": None, "time_ms": 1, "lines": None, "faults": {}}
        self.states = [well | {"heap_free": 20 * KIB} | change for change in changes]

    def await_node(self, _):
        return self.ask("state")

    def ask(self, command, _=0):
        if command == "test":
            return {"sensors": []}
        return self.states.pop(0) if len(self.states) > 1 else self.states[0]


def memory(linked, free_kib, largest_kib=18):
    sizes = {"heap_bytes": 100 * KIB, "system_free": free_kib * KIB, "system_largest": largest_kib * KIB}
    return {"linked": linked, **sizes}


def verdict(*states, **options):
    said = []
    return self_test(Answers(*states), said.append, 0, **options), "\n".join(said)


@pytest.mark.parametrize(
    ("state", "lack"),
    [
        (memory(True, 20, 8), None),
        (memory(True, 19), "need 20 KiB free with the link up"),
        (memory(False, 47), None),
        (memory(False, 46), "need 47 KiB free with the link down"),
        (memory(False, 60, 16), "17 KiB in one piece"),
    ],
)
def test_too_little_system_ram_fails(monkeypatch, state, lack):
    monkeypatch.setattr(console, "_HANDSHAKE_S", 0)
    passed, said = verdict(state)
    assert passed == (lack is None) == ("FAILED" not in said) and (lack or "") in said
    assert "heap: 20 KiB free of 100 KiB" in said and f"RAM: {state['system_free'] // KIB} KiB free" in said


def test_a_node_caught_in_its_handshake_passes():
    assert verdict(memory(False, 18), memory(True, 23))[0]


@pytest.mark.parametrize(
    "state", [{}, {"heap_bytes": 100 * KIB, "system_free": None, "system_largest": None}]
)
def test_a_board_that_does_not_report_its_system_ram_passes_unless_psram_is_claimed(state):
    passed, said = verdict(state)
    assert passed and "system RAM: not reported" in said
    assert not verdict(state, ram_bytes=4096 * KIB)[0]


def test_psram_is_confirmed():
    assert verdict(memory(True, 4000), ram_bytes=4096 * KIB)[0]
    passed, said = verdict(memory(True, 60), ram_bytes=4096 * KIB)
    assert not passed and "PSRAM: FAILED, the board has 160 KiB of RAM, not 4,096 KiB" in said


@pytest.fixture
def plug(monkeypatch):
    """Say what is plugged in: for each port, its maker and USB socket."""

    def run(devices):
        found = [SimpleNamespace(device=name, vid=vid, location=at) for name, (vid, at) in devices.items()]
        monkeypatch.setattr(ports.list_ports, "comports", lambda: found)

    return run


@pytest.mark.parametrize(("chip", "registers"), [("esp32c3", ESP32C3ROM), ("esp32s3", ESP32S3ROM)])
@pytest.mark.parametrize("is_native", [True, False])
def test_the_watchdog_restarts_a_board_on_its_own_usb(plug, monkeypatch, chip, registers, is_native):
    monkeypatch.setattr("esptool.loader.ESPLoader.get_usb_vid_pid", lambda _: (None, None))
    with RomLoader(chip) as rom:
        plug({rom.url: (0x303A if is_native else 0x10C4, "1-2:1.0")})
        Loader(rom.url, 115200).close()
    assert bool(rom.written.get(registers.RTC_CNTL_WDTCONFIG0_REG, 0) >> 31) == is_native


def test_a_board_is_followed_to_its_new_name_and_not_taken_for_its_neighbour(plug):
    first, second = "loop://?logging=error", "loop://"
    plug({first: (0x303A, "1-2:1.0"), second: (0x303A, "1-3:1.0")})
    usb = ports.native_usb(first)
    plug({first: (0x303A, "1-3:1.0")})  # it is restarting, and the other has taken its name
    with closing(Console(first, usb)) as line:
        with pytest.raises(ByreError, match="has gone"):
            line.open()
        plug({first: (0x303A, "1-3:1.0"), second: (0x303A, "1-2:1.2")})
        assert "state" in "".join(line.lines(0.3, "state\n")) and line.port == second


def test_the_loader_is_reached_when_starting_it_changes_the_port(plug, monkeypatch):
    monkeypatch.setattr("byre.flashing.loader._RETURN_S", 0)
    with RomLoader("esp32s3") as rom, socket.create_server(("127.0.0.1", 0)) as micropython:
        before = f"socket://127.0.0.1:{micropython.getsockname()[1]}"
        plug({before: (0x303A, "1-2:1.0")})

        def restart():
            with micropython.accept()[0]:
                plug({rom.url: (0x303A, "1-2:1.0")})

        threading.Thread(target=restart, daemon=True).start()
        with closing(Loader(before, 115200)) as loader:
            assert (loader.port, loader.chip.name) == (rom.url, "ESP32-S3")
