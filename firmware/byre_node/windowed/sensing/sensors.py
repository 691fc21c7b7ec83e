"""Read the wired sensors. A failure is a bad reading, never a value."""

from byre_node.compat import plug_in, ptr16
from byre_node.kernels.readings import BAD, MISSING
from byre_node.tags import NAME_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.windowed.station import WindowedStation


class Sensors:
    def __init__(self, station: "WindowedStation") -> None:
        self._station = station
        for sensor in station.wiring["sensors"]:  # now, so that their code is not scattered over the heap
            plug_in("drivers", sensor["part"])

    async def sample(self, time_ms: int) -> None:
        """Read every sensor, animal by animal, so that the intake joins her values into one reading.

        With no time given, the intake dates them.
        """
        station, readings = self._station, []
        for sensor in station.wiring["sensors"]:
            if station.clock.uptime_ms() >= sensor.get("resting_until_ms", 0):
                values = station.intake.blank()
                await self.read(sensor, values)
                readings.append((sensor["animal"].encode(), values))
        for subject, values in sorted(readings, key=lambda reading: reading[0]):
            station.intake.add(subject + bytes(NAME_BYTES - len(subject)), values, time_ms)

    async def read(self, sensor: "dict[str, Any]", values: "ptr16 | None" = None) -> "Any":
        """Fill in the sensor's channels, and return what it measured."""
        station, error = self._station, None
        values = values or station.intake.blank()
        try:
            measured = await plug_in("drivers", sensor["part"]).read(station, sensor, values)
        except Exception as failure:  # the frozen 1-Wire driver raises a bare one
            measured, error = (), failure
        for i, channel in enumerate(sensor["channels"]):
            if not measured:
                values[channel] = BAD
            elif values[channel] == MISSING:
                values[channel] = station.intake.level(channel, measured[i])
                if values[channel] == BAD:
                    error = ValueError("out of range")
        station.note(sensor["name"], error)
        return measured
