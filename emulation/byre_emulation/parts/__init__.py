"""Run a farm's node against models of its parts, on any emulated board.

The files in `onboard` go on the board's flash beside the unchanged firmware.
"""

import functools
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from byre.build import image
from byre.build.compile import compile_app, compile_module
from byre.site.wiring import Wiring, station_settings
from byre.windowed import Compiled
from byre_emulation.boards.base import Board
from byre_emulation.boards.script import run_on

_PACKAGE = "byre_emulation/parts/onboard"


@functools.cache
def onboard_files(arch: str | None) -> dict[str, bytes]:
    sources = sorted(Path(__file__).with_name("onboard").glob("[a-z]*.py"))
    return {
        f"{_PACKAGE}/{path.stem}.mpy": compile_module(path.name, path.read_bytes(), arch) for path in sources
    }


def wired_files(compiled: Compiled, wiring: Wiring, arch: str | None, **settings: Any) -> dict[str, bytes]:
    """A node with the models beside it. With no `host` and `port` in `settings` it stays offline."""
    offline = {
        "node": "rig",
        "host": "",
        "port": 0,
        "board": "rig",
        "sources": [],
        "wifi": [],
        "flashed_s": 0,
    }
    settings = offline | {"station": station_settings(wiring, compiled)} | settings
    app = compile_app(arch, program=compiled.program)  # with every driver
    whole = {f"{image.SLOT}/{name}": code for name, code in app.items()}
    return image.node_files(compiled, arch, settings) | whole | onboard_files(arch)


def run_wired(board: Board, files: dict[str, bytes], scenario: str, timeout_s: float = 120) -> list[Any]:
    """Boot the node, and run `scenario`: source that defines `async def scenario(rig)`.

    Returns what it gave to `rig.report`.
    """
    main = "\nfrom byre_emulation.parts.onboard.rig import Rig\nRig().run(scenario)"
    printed = run_on(board, scenario + main, files, timeout_s, linked=True)
    return [json.loads(line[8:]) for line in printed.splitlines() if line.startswith("report: ")]


def farm_script(compiled: Compiled, wiring: Wiring, rows: pd.DataFrame) -> bytes:
    """One simulated farm's readings, as the file "farm" that `Rig.play` acts out, a tick to a line.

    What a wired sensor measures goes to its model, and all the rest arrives as lines on the UART.
    """
    names = compiled.task.table
    columns = {each.column or name for name, each in compiled.channels.items()} & set(rows)
    ticks = []
    for time, tick in rows.groupby(names.time):
        cells = {
            str(row[names.subject]): {key: row[key] for key in sorted(columns) if pd.notna(row[key])}
            for _, row in tick.iterrows()
        }
        measured = []
        for sensor in wiring.sensor:
            whose = [str(sensor.animal)] if sensor.animal else list(cells)
            values = [cells.get(animal, {}).pop(sensor.channels[0], None) for animal in whose]
            measured.append(None if values[0] is None else float(values[0]))
        time_s = int(np.datetime64(time, "s").astype(int))
        lines = [
            ",".join(
                f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}"
                for key, value in fields.items()
            )
            + f",{names.subject}={animal},{names.time}={time_s}"
            for animal, fields in cells.items()
            if fields and wiring.lines
        ]
        ticks.append(json.dumps([time_s, measured, lines]))
    return "\n".join(ticks).encode()
