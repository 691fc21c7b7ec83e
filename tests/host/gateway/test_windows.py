"""Byre on conda-forge's Python for Windows, under Wine, against a site on this machine."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from runpy import run_path

import pytest

from byre.build import filesystem
from byre.site.folder import Site, create_site
from byre.system.processes import end, free_port, spawn
from byre_emulation.rom import RomLoader
from byre_emulation.windowed import scoring
from support import wait_until
from support.exports import ILL_COW, write_makers

WINE = run_path(str(Path(__file__).parents[3] / "tools" / "under_wine.py"))
needs_wine = pytest.mark.skipif(bool(WINE["missing"]()), reason=WINE["missing"]() or "")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
RUN_KEY = r"""
import subprocess, sys, winreg
key = winreg.OpenKey(winreg.HKEY_CURRENT_USER, r"Software\Microsoft\Windows\CurrentVersion\Run")
lines = [winreg.EnumValue(key, at)[1] for at in range(winreg.QueryInfoKey(key)[1])]
"""
# What Windows does at a sign-in. It lasts until its input is closed.
SIGN_IN = RUN_KEY + "child = subprocess.Popen(lines[-1]); sys.stdin.read(); child.kill()"


def windows(*arguments, status=0):
    command = WINE["python"](*arguments if arguments[0] == "-c" else ("-m", "byre_cli", *arguments))
    done = subprocess.run(command, input=b"", capture_output=True, env=WINE["environment"]())
    printed = (done.stdout + done.stderr).decode("cp1252")
    assert done.returncode == status and "Traceback" not in printed, printed
    return printed


@contextmanager
def running(*command):
    """It is killed at the end, as when the PC is switched off."""
    with spawn(command, env=WINE["environment"](), **PIPES) as process:
        try:
            yield
        finally:
            end(process)


@pytest.fixture
def site(tmp_path):
    return Site(create_site(tmp_path / "coop", "dairy-herd", port=free_port()).folder)


@needs_wine
def test_a_gateway_lists_cows_takes_late_rows_and_starts_with_the_pc(cli, site, served, query, tmp_path):
    folder, samples = tmp_path / "Łąka farm", write_makers(tmp_path / "samples")
    both = ["--sample", samples["afi"], "--sample", samples["bolus"]]
    cli("enroll", site.folder, "Łąka", "--gateway", folder, *both, "--set", "timezone=Europe/Warsaw")

    def export(sample, word="żółw"):
        (path := folder / "exports" / f"{word} {sample.name}").write_bytes(sample.read_bytes())
        os.utime(path, (time.time() - 10,) * 2)

    def has_reason(words):
        return query(f"SELECT 1 FROM alerts WHERE subject = '{ILL_COW}' AND about LIKE '%{words}%'")

    def log():
        return (folder / "gateway.log").read_text(encoding="utf-8")

    export(samples["bolus"])
    with running(*WINE["python"]("-m", "byre_cli", "gateway", folder)):
        wait_until(lambda: has_reason("pH"), 240)
        assert "running already" in windows("gateway", folder, status=1)
        export(samples["afi"])  # of the same days, so the gateway goes through them again
        wait_until(lambda: has_reason("yield"), 240)

    assert "sign in" in windows("gateway", folder, "--autostart")
    try:
        with subprocess.Popen(WINE["python"]("-c", SIGN_IN), env=WINE["environment"](), **PIPES):
            export(samples["afi"], "again")
            wait_until(lambda: "again afi.csv: 0 new readings" in log(), 240)
    finally:
        windows("gateway", folder, "--autostart", "off")
    assert windows("-c", RUN_KEY + "print(len(lines))").strip() == "0"
    assert "żółw bolus.csv: 384 new readings" in log() and "goes on by itself" not in log()


@needs_wine
def test_score_gives_the_same_list_and_serve_says_that_it_cannot_run(cli, tmp_path):
    arguments = [
        "score",
        "dairy-herd",
        "--source",
        "scr",
        "--data",
        write_makers(tmp_path)["collars"],
        "--out",
    ]
    cli(*arguments, tmp_path / "linux.csv")
    windows(*arguments, tmp_path / "windows.csv")
    assert (tmp_path / "windows.csv").read_text() == (tmp_path / "linux.csv").read_text()
    (line,) = windows("serve", tmp_path, status=1).splitlines()
    assert "needs Linux or macOS" in line


@needs_wine
def test_flash_writes_the_same_files_to_a_stand_in_for_the_chip(cli, tmp_path, micropython):
    site = create_site(tmp_path / "coop", "dairy-risk", port=free_port())
    cli("enroll", site.folder, "hill")
    arguments = ["flash", site.folder, "hill", "--firmware", micropython(), "--no-test", "--port"]
    with RomLoader("esp32c3", 4 << 20) as here, RomLoader("esp32c3", 4 << 20) as there:
        cli(*arguments, here.url)
        assert "written and verified" in windows(*arguments, there.url)
    linux, ours = (filesystem.read_image(bytes(rom.flash[0x200000:])) for rom in (here, there))
    assert ours.keys() == linux.keys()
    assert [name for name in linux if ours[name] != linux[name] and not name.endswith("settings.json")] == []


def test_scores_are_the_same_with_no_micropython(cli, tmp_path, monkeypatch):
    arguments = ["score", "dairy-herd", "--source", "afimilk", "--data", write_makers(tmp_path)["afi"]]
    arguments += ["--set", "table.day_first=true", "--out"]
    cli(*arguments, tmp_path / "with.csv")
    monkeypatch.setattr(scoring, "HAS_MICROPYTHON", False)
    cli(*arguments, tmp_path / "without.csv")
    assert (tmp_path / "without.csv").read_text() == (tmp_path / "with.csv").read_text()


def test_gateway_and_score_import_nothing_that_windows_lacks():
    script = (
        "import sys; sys.modules |= dict.fromkeys(['fcntl', 'termios', 'grp', 'resource', 'pty'])\n"
        "import byre.gateway.runner, byre.windowed.gateway, byre_emulation.windowed.family, byre_cli.main\n"
        "byre_cli.main.build_parser()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
