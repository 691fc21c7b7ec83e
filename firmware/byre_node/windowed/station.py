"""A windowed node on a farm, which reads sensors and lines, and sends its scores as summaries."""

from byre_node.compat import seldom
from byre_node.station.station import ON_TIME_MS, Station
from byre_node.windowed.reporting.summaries import Summaries
from byre_node.windowed.sensing.herd import time_of
from byre_node.windowed.sensing.intake import Intake
from byre_node.windowed.sensing.lines import ReadingLines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.net.link import Link
    from byre_node.windowed.node import Node


class WindowedStation(Station):
    node: "Node"

    @seldom
    def __init__(self, node: "Node", link: "Link", settings: "dict[str, Any]") -> None:
        super().__init__(node, link, settings)
        self.summaries = node.summaries = Summaries(node, link)
        self.intake = Intake(self)
        if self.wiring["lines"]:
            self.lines = ReadingLines(self)
        if self.wiring["sensors"]:
            from byre_node.windowed.sensing.sensors import Sensors

            self.sensors = Sensors(self)
        self.jobs += [self.intake.run(), self.summaries.run()]

    @seldom
    def save(self) -> None:
        self.intake.close()
        self.summaries.save()
        self.node.save()

    @seldom
    def expects_reading(self, within_ms: int) -> bool:
        pipeline, recent_ms = self.node.pipeline, 2 * self.node.task.period_ms
        age_ms = (self.clock.now_ms() or 0) - time_of(pipeline.herd.barn)
        return bool(pipeline.readings) and abs(age_ms) < recent_ms <= within_ms

    @seldom
    def mend_times(self, time_ms: int) -> None:
        node = self.node
        if time_of(node.pipeline.herd.barn) > time_ms + 2 * node.task.period_ms + ON_TIME_MS:
            from byre_node.windowed.sensing.rewind import rewind

            rewind(node, time_ms)

    @seldom
    def losses(self) -> "dict[str, int]":
        return {"readings_lost": self.intake.lost, "readings_future": self.intake.future}
