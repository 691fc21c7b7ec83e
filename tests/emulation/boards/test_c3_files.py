"""Where the emulated ESP32-C3 gets its ROM, and that its C builds cleanly."""

import hashlib
import http.server
import subprocess
import threading

import pytest

from byre.errors import ByreError
from byre_emulation.boards.esp32c3 import files
from support import require

ROM = b"moo" * 131072  # a stand-in of the right size


@pytest.fixture
def maker(tmp_path, monkeypatch):
    """A local server in Espressif's place, and an empty cache."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(server.content)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.content = 0, 200, ROM
        monkeypatch.setenv("BYRE_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv(files.ROM_VARIABLE, raising=False)
        monkeypatch.setattr(files, "ROM_URL", f"http://127.0.0.1:{server.server_port}/rom.bin")
        monkeypatch.setattr(files, "ROM_SHA256", hashlib.sha256(ROM).hexdigest())
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_rom_is_downloaded_once(maker):
    assert files.rom().read_bytes() == files.rom().read_bytes() == ROM
    assert maker.requests == 1


@pytest.mark.parametrize(("status", "content"), [(404, b""), (200, ROM[:-1]), (200, ROM[::-1])], ids="abc")
def test_a_bad_download_is_refused_and_not_kept(maker, status, content):
    maker.status, maker.content = status, content
    with pytest.raises(ByreError, match="set BYRE_C3_ROM"):
        files.rom()
    maker.status, maker.content = 200, ROM
    assert files.rom().read_bytes() == ROM


def test_a_setting_is_used_or_refused_and_never_passed_over(maker, tmp_path, monkeypatch):
    own = tmp_path / "own.bin"
    monkeypatch.setenv(files.ROM_VARIABLE, str(own))
    monkeypatch.setenv(files.FIRMWARE_VARIABLE, str(own))
    with pytest.raises(ByreError, match="not a file"):
        files.rom()
    own.write_bytes(ROM[:100])
    with pytest.raises(ByreError, match="393,216 bytes"):
        files.rom()
    with pytest.raises(ByreError, match="not an ESP32 image"):
        files.micropython()
    own.write_bytes(ROM)
    assert files.rom() == own
    assert maker.requests == 0


def test_the_chip_compiles_without_a_warning():
    require(files.missing_tools())
    sources = sorted(files.SOURCES.glob("*.c"))
    subprocess.run(["cc", "-fsyntax-only", "-Wall", "-Werror", *sources], check=True)
