"""The smallest heap of a node that is wired for a farm, beside the estimate that `byre flash` uses.

    python tools/station_heap.py [TASK]...

The emulated board has no buses, so the drivers are loaded and run, and find nothing. It has no ESP32 board
layer either; the estimate allows for that and for the console.
"""

import functools
import sys

from byre.site.wiring import Wiring, station_settings
from byre.task import compile_task, load_task
from byre_emulation.fleet.costs import smallest_heap
from byre_emulation.windowed.bench import fits

LINES = {"alarm_pin": 25, "led_pin": 2, "lines": {"rx": 4, "tx": 5}}
WIRINGS = {
    "lines": LINES,
    "lines, clock and five sensors": LINES
    | {
        "clock": "ds3231",
        "i2c": {"sda": 21, "scl": 22},
        "sensor": [
            {"part": "ds18b20", "pin": 18, "animal": 1},
            {"part": "lis3dh", "animal": 1},
            {"part": "ezo_ph", "animal": 1},
            {"part": "ze03", "rx": 16, "tx": 17},
            {"part": "sht3x"},
        ],
    },
}


def measure(task: str, wiring: str) -> tuple[int, int]:
    compiled = compile_task(load_task(task))
    station = station_settings(Wiring.model_validate(WIRINGS[wiring]), compiled)
    trial = functools.partial(fits, settings={"station": station})
    return smallest_heap(compiled, lambda *_: None, trial), compiled.heap_bytes(station)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["dairy-risk"]:
        for kind in WIRINGS:
            print("{}, {}: {:,} bytes; estimated {:,}".format(name, kind, *measure(name, kind)), flush=True)
