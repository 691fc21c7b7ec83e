"""Any sensor with a voltage output, calibrated by straight lines through points of millivolts and value."""

import asyncio

from byre_node.compat import ptr16

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.station.station import Station


async def read(station: "Station", sensor: "dict[str, Any]", values: ptr16) -> "tuple[float, ...]":
    from machine import ADC, Pin

    adc, samples = ADC(Pin(sensor["pin"]), atten=ADC.ATTN_11DB), []
    for _ in range(9):  # their median ignores the radio's spikes
        samples.append(adc.read_uv())
        await asyncio.sleep(0.01)
    millivolts = sorted(samples)[4] / 1000
    low, high = sensor.get("valid_mv", (150, 2450))  # beyond these the converter is not linear
    if not low <= millivolts <= high:
        raise OSError("its voltage is out of range")
    points, i = sensor["points"], 1
    while i < len(points) - 1 and millivolts > points[i][0]:
        i += 1
    (left, left_value), (right, right_value) = points[i - 1], points[i]
    return (left_value + (right_value - left_value) * (millivolts - left) / (right - left),)
