"""A real gateway with nobody at the PC: its disk fills, its exports go wrong, and it starts with the PC."""

import json
import os
import plistlib
import resource
import shlex
import subprocess
import sys
import time
from contextlib import closing

import pytest

from byre.dashboard.accounts import Accounts
from byre.site.folder import Site
from byre.system.processes import end, spawn
from support import wait_until
from support.served import Visitor, add_accounts


def add(path, cow, level):
    with path.open("a") as file:
        file.write(f"{cow},{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime(time.time() - 60))},{level}\n")
    os.utime(path, (time.time() - 10,) * 2)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it limits a running process, as only Linux can")
def test_it_says_what_is_wrong_on_the_farms_page_and_goes_on(cli, site, daemon, query, tmp_path):
    folder = tmp_path / "pc"
    cli("enroll", site.folder, "hill", "--gateway", folder)
    site.settings_file.write_text(
        site.settings_file.read_text().replace("[dashboard]\n", "[dashboard]\nport = 0\n")
    )
    add_accounts(Site(site.folder).folder)
    (log := folder / "exports/log.csv").write_text("cow,time,body_temp_c\n")
    add(log, 1, "<b>Err")
    add(log, 2, 40.5)

    def fevers():
        return {cow for (cow,) in query("SELECT subject FROM alerts WHERE kind = 'limit'")}

    def notices():
        return " ".join(
            json.loads(query("SELECT status FROM nodes WHERE name = 'hill'")[0][0]).get("files", [])
        )

    with daemon("serve", site.folder, ready="dashboard: ") as served:
        visitor = Visitor(served().partition("dashboard: ")[2].split()[0].rstrip("/"))
        with closing(Accounts(site.folder)) as accounts:
            visitor.get(accounts.link("op").removeprefix(visitor.url))
        command = [sys.executable, "-m", "byre_cli", "gateway", folder]
        gateway = spawn(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        try:
            wait_until(lambda: fevers() == {"2"} and "log.csv, line 2" in notices(), 120)
            assert "&lt;b&gt;Err" in visitor.get("/farms/hill").text
            # No file of the gateway's can now grow, as on a full disk.
            resource.prlimit(gateway.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
            add(log, 3, 40.5)
            wait_until(lambda: "no export is being read" in notices(), 120)
            assert "no export is being read" in visitor.get("/farms/hill").text
            resource.prlimit(gateway.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            wait_until(lambda: fevers() == {"2", "3"} and "no export" not in notices(), 120)
        finally:
            end(gateway, grace_s=20)
    with gateway.stdout:
        printed = gateway.stdout.read().decode()
    assert gateway.returncode == 0 and "full" in printed and "Traceback" not in printed, printed
    assert "new readings" in (folder / "gateway.log").read_text()


@pytest.mark.parametrize("system", ["linux", "darwin"])
def test_it_can_start_with_the_pc(cli, site, tmp_path, monkeypatch, system):
    folder = tmp_path / "Dale's 100% PC"
    cli("enroll", site.folder, "hill", "--gateway", folder)
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setattr(
        "byre.gateway.autostart.sys", type("sys", (), {"platform": system, "executable": "/py"})
    )
    assert "will start" in cli("gateway", folder, "--autostart")
    if system == "darwin":
        command = plistlib.loads(next(home.glob("Library/LaunchAgents/*")).read_bytes())["ProgramArguments"]
    else:
        unit = next(home.glob(".config/systemd/user/default.target.wants/*")).read_text()
        command = shlex.split(unit.partition("ExecStart=")[2].splitlines()[0].replace("%%", "%"))
    assert command == ["/py", "-m", "byre_cli", "gateway", str(folder)]
    cli("gateway", folder, "--autostart", "off")
    assert not list(home.rglob("byre-*"))
