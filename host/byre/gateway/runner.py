"""A node on a PC or Pi: it is fed from a folder of exports, and run by its task's family.

settings.json, task.json   as on a board
gateway.json               the task in full
source.toml                how this farm's exports are read
gateway.log                what it has printed
morning.html               the farm's morning list, to print
data/                      history, ledger, models and alerts
exports/                   where the farm's software saves its tables
"""

import asyncio
import contextlib
import json
import sys
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

from byre.build import image
from byre.errors import ByreError
from byre.gateway import sheet
from byre.gateway.lasting import keep_running, logged
from byre.site.folder import Site
from byre.site.pause import alone
from byre.site.roster import Enrolment, Roster
from byre.system import Say
from byre.system.files import write_private
from byre.task import Compiled, compile_task
from byre.task.loading import restore_task

FORMAT = 1


def check_gateway(compiled: Compiled) -> None:
    if not compiled.gateway:
        raise ByreError(
            f"The task {compiled.task.name} runs on a board, not on a gateway; "
            "enroll the node without --gateway, and use `byre flash`."
        )


def write_gateway(site: Site, enrolment: Enrolment, folder: Path) -> None:
    """Writing it again keeps the node's history and ledger."""
    described = folder / "gateway.json"
    is_own = described.exists() and json.loads(described.read_bytes())["farm"] == enrolment.farm
    if not is_own and folder.exists() and any(folder.iterdir()):
        raise ByreError(f"{folder} is in use, and not as {enrolment.farm}'s gateway; choose a new folder.")
    compiled = site.compiled
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    settings = Roster(site).connection(enrolment) | {"board": "cpython", "sources": []}
    settings["site_zone"] = site.settings.dashboard.timezone
    task = compiled.task.model_dump(mode="json")
    write_private(described, json.dumps({"format": FORMAT, "farm": enrolment.farm, "task": task}))
    write_private(folder / "settings.json", image.settings_file(compiled, settings))
    write_private(folder / "task.json", compiled.json())
    (folder / "exports").mkdir(exist_ok=True)


def check_folders(folder: Path, exports_folder: Path | None) -> None:
    if not (folder / "gateway.json").is_file():
        raise ByreError(
            f"{folder} is not a gateway's folder; make one with `byre enroll SITE FARM --gateway DIR`."
        )
    if exports_folder and not exports_folder.is_dir():
        raise ByreError(
            f"{exports_folder} is not a folder; give the one that the farm's software exports to."
        )


def run_gateway(folder: Path, exports_folder: Path | None, say: Say) -> None:
    """Until interrupted."""
    folder = folder.absolute()
    watched = (exports_folder or folder / "exports").absolute()
    # With no window, nobody would see a refusal, and a network drive may come after the gateway starts.
    check_folders(folder, exports_folder if sys.stdout else None)
    (folder / "exports").mkdir(exist_ok=True)  # some ways of copying a folder leave out the empty ones
    with (
        alone(folder / "gateway.lock", f"{folder} has a gateway running already; stop that first."),
        logged(folder),
        contextlib.chdir(folder),
    ):
        described = json.loads((folder / "gateway.json").read_bytes())
        if described["format"] != FORMAT:
            raise ByreError(
                f"{folder} has format {described['format']}, from another Byre; upgrade this one."
            )
        compiled = compile_task(restore_task(described["task"], str(folder / "gateway.json")))
        check_gateway(compiled)
        run = resolve_name(compiled.gateway)
        if not compiled.scores_files:
            run = partial(run, show=partial(sheet.write, folder, described["farm"]))
        keep_running(lambda: asyncio.run(run(compiled, described["farm"], folder, watched, say)), folder)
