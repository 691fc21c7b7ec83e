"""A node on a PC or Pi: the board's firmware under CPython, fed from a folder of exports.

settings.json, task.json   as on a board
gateway.json               the task in full, which says how to read a table
data/                      history, ledger, models and alerts
exports/                   where the farm's software saves its tables
"""

import json
from pathlib import Path

from byre import image
from byre.errors import ByreError
from byre.site.files import write_private
from byre.site.folder import Site
from byre.site.roster import Enrolment, Roster

FORMAT = 1


def write_gateway(site: Site, enrolment: Enrolment, folder: Path) -> None:
    """Writing it again keeps the node's history and ledger."""
    described = folder / "gateway.json"
    is_own = described.exists() and json.loads(described.read_bytes())["farm"] == enrolment.farm
    if not is_own and folder.exists() and any(folder.iterdir()):
        raise ByreError(f"{folder} is in use, and not as {enrolment.farm}'s gateway; choose a new folder.")
    compiled = site.compiled
    settings = Roster(site).connection(enrolment) | {"board": "cpython", "sources": []}
    task = compiled.task.model_dump(mode="json")
    write_private(described, json.dumps({"format": FORMAT, "farm": enrolment.farm, "task": task}))
    write_private(folder / "settings.json", image.settings_file(compiled, settings))
    write_private(folder / "task.json", compiled.json())
    (folder / "exports").mkdir(exist_ok=True)
