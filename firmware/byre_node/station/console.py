"""Commands on the serial console. Each gets one line back: `byre: COMMAND` and a JSON object."""

import json

from byre_node.compat import const, plug_in, seldom
from byre_node.memory import measure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.station.station import Station

_REST_MS = const(600000)  # a probe in a buffer must raise no alert


async def obey(station: "Station", words: "list[str]") -> None:
    if not words or words[0] not in ("state", "test", "ph"):
        return
    try:
        if words[0] == "ph":
            answer = await _ph(station, words[1:])
        else:
            answer = {"sensors": await _test(station)} if words[0] == "test" else _state(station)
    except (OSError, ValueError, IndexError, ImportError) as error:
        answer = {"error": str(error)}
    print("byre:", words[0], json.dumps(answer))


@seldom
def _state(station: "Station") -> "dict[str, Any]":
    client, board, lines = station.link.client, station.node.board, station.lines
    state = {
        "linked": client.connected,
        "link_error": client.error and str(client.error),
        "wifi": board.wifi_state() if hasattr(board, "wifi_state") else None,
        "time_ms": station.clock.now_ms(),
        "lines": lines and [lines.taken, lines.refused],
        "faults": station.faults,
        "probes": [each["name"] for each in station.wiring["sensors"] if each["part"] == "ezo_ph"],
    }
    state.update(measure())
    return state


@seldom
async def _test(station: "Station") -> "list[Any]":
    names, results = station.node.task.channels.split("\n"), []
    for sensor in station.wiring["sensors"]:
        measured = await station.sensors.read(sensor)
        values = {names[channel]: value for channel, value in zip(sensor["channels"], measured)}
        results.append([sensor["name"], values, station.faults.get(sensor["name"])])
    return results


@seldom
async def _ph(station: "Station", words: "list[str]") -> "dict[str, Any]":
    """`ph PROBE read CELSIUS`, `ph PROBE mid|low|high PH`, `ph PROBE slope` or `ph PROBE done`."""
    sensor = [each for each in station.wiring["sensors"] if each["part"] == "ezo_ph"][int(words[0])]
    driver, action = plug_in("drivers", "ezo_ph"), words[1]
    sensor["resting_until_ms"] = 0 if action == "done" else station.clock.uptime_ms() + _REST_MS
    if action == "read":
        return {"ph": await driver.measure(station, sensor, float(words[2]))}
    if action == "slope":
        return {"slope": await driver.command(station, sensor, "Slope,?")}
    if action == "mid" or (action in ("low", "high") and sensor.get("has_middle")):
        await driver.command(station, sensor, "Cal,%s,%.2f" % (action, float(words[2])))
        sensor["has_middle"] = True
    elif action == "done":
        sensor["has_middle"] = False
    else:
        raise ValueError("calibrate the middle point first, as it clears the others")
    return {}
