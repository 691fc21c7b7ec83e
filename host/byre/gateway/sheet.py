"""The farm's morning list as a page in the gateway's folder, ready to print. It needs no network."""

from functools import cache
from pathlib import Path

import jinja2

from byre.coordinator.hub import View
from byre.status import morning
from byre.system.files import write_whole

FILE_NAME = "morning.html"


def write(folder: Path, farm: str, view: View) -> None:
    write_whole(folder / FILE_NAME, _template().render(found=morning.of_farm(view, farm)))


@cache
def _template() -> jinja2.Template:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("byre.gateway", "."), autoescape=True)
    return pages.get_template("sheet.html")
