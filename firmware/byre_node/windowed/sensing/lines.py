"""Readings that arrive as lines on a UART: `cow=214,time=2026-03-01T05:40:00Z,body_temp_c=38.6`."""

from byre_node.compat import seldom
from byre_node.kernels.readings import BAD, MISSING
from byre_node.station.uart import Lines
from byre_node.windowed.sensing.pipeline import BARN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.windowed.station import WindowedStation


class ReadingLines(Lines):
    station: "WindowedStation"

    @seldom
    def __init__(self, station: "WindowedStation") -> None:
        super().__init__(station)
        self._names = "\n%s\n" % station.node.task.channels.lower()  # a list would take three times the heap

    def take(self, fields: "dict[str, str]") -> None:
        intake, task = self.station.intake, self.station.node.task
        values, names = intake.blank(), self._names
        first = len(values)
        for name, text in fields.items():
            if (at := names.find("\n%s\n" % name)) >= 0:
                channel = names.count("\n", 0, at)
                values[channel] = self._level(channel, self.settings["words"].get(name), text)
                first = min(first, channel)
        if first == len(values):
            raise ValueError("it has none of the task's channels")
        subject = self.subject(fields) if first < task.animal_channels else BARN
        intake.add(subject, values, self.time_ms(fields))

    @seldom
    def shorten_tag(self, tag: str) -> bytes:
        """The site is told a long tag in full when she first comes, unless it is just a number."""
        from byre_node.windowed.sensing.review import spelling

        name, node = super().shorten_tag(tag), self.station.node
        herd = node.pipeline.herd
        if not name.rstrip(b"\0").isdigit() and herd.find(name) < 0 and herd.count < node.task.max_subjects:
            for event in spelling(tag):
                node.alerts.add(*event)
        return name

    def _level(self, channel: int, words: "dict[str, float] | None", text: str) -> int:
        try:
            value = words[text.lower()] if words else float(text.replace(",", "."))
        except (KeyError, ValueError):
            return BAD if self.is_measured(text) else MISSING
        return self.station.intake.level(channel, value)
