"""Starts a gateway with the PC, by the means that each system gives a user who is no administrator."""

import importlib
import os
import plistlib
import subprocess
import sys
import zlib
from pathlib import Path
from typing import Any

from byre.errors import ByreError
from byre.system.files import write_whole

_RUN_KEY = r"Software\Microsoft\Windows\CurrentVersion\Run"
_LONGEST_RUN = 260  # Windows passes over a longer command in that key
_UNIT = """\
[Unit]
Description=Byre gateway

[Service]
ExecStart={}
Restart=on-failure
RestartSec=30

[Install]
WantedBy=default.target
"""


def set_autostart(folder: Path, exports: Path | None, is_on: bool) -> str:
    """Returns what to tell the user. The gateway's own loop restarts it after a fault."""
    name = f"byre-gateway-{zlib.crc32(os.fsencode(folder)):08x}"
    command = [sys.executable, "-m", "byre_cli", "gateway", str(folder)]
    command += ["--exports", str(exports)] * bool(exports)
    install = {"win32": _windows, "darwin": _mac}.get(sys.platform, _systemd)
    when = install(name, command if is_on else None)
    if not is_on:
        return f"The gateway in {folder} no longer starts with this PC."
    return f"The gateway in {folder} will start {when}. What it prints goes to gateway.log in that folder."


def _windows(name: str, command: list[str] | None) -> str:
    winreg: Any = importlib.import_module("winreg")
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, _RUN_KEY) as key:
        line = ""
        if command:
            windowless = Path(command[0]).with_name("pythonw.exe")
            line = subprocess.list2cmdline([windowless if windowless.exists() else command[0], *command[1:]])
        if len(line) > _LONGEST_RUN:
            raise ByreError(f"Windows can't start so long a command ({line}); use shorter paths.")
        winreg.SetValueEx(key, name, 0, winreg.REG_SZ, line)
        if not command:
            winreg.DeleteValue(key, name)
    return "with no window each time that you sign in"


def _mac(name: str, command: list[str] | None) -> str:
    path = Path.home() / "Library" / "LaunchAgents" / f"{name}.plist"
    path.unlink(missing_ok=True)
    if command:
        agent = {"Label": name, "ProgramArguments": command, "KeepAlive": {"SuccessfulExit": False}}
        write_whole(path, plistlib.dumps(agent | {"RunAtLoad": True}))
    return "each time that you log in"


def _systemd(name: str, command: list[str] | None) -> str:
    units = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd" / "user"
    unit, link = units / f"{name}.service", units / "default.target.wants" / f"{name}.service"
    for path in (link, unit):
        path.unlink(missing_ok=True)
    if command:
        escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$", "\n": "\\n"})
        write_whole(unit, _UNIT.format(" ".join(f'"{word.translate(escapes)}"' for word in command)))
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(unit)  # which is all that `systemctl --user enable` does
    return "when you log in or, once you have run `loginctl enable-linger`, when the PC starts"
