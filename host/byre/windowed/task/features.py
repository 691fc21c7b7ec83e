"""The list of features that a task's channels give."""

from dataclasses import dataclass

from byre.task.channel import Channel
from byre_node.kernels import window

_STATISTICS = {
    "mean": (window.MEAN, "mean"),
    "latest": (window.LATEST, "latest value"),
    "recent": (window.RECENT, "recent mean"),
    "change": (window.CHANGE, "change from earlier readings"),
    "deviation": (window.DEVIATION, "distance from her own baseline"),
    "median": (window.MEDIAN, "median"),
    "p10": (window.P10, "low readings"),
    "p90": (window.P90, "high readings"),
    "std": (window.VARIANCE, "variability"),
    "range": (window.RANGE, "range"),
    "iqr": (window.IQR, "spread"),
}
_LEVELS = {window.MEAN, window.LATEST, window.RECENT, window.MEDIAN, window.P10, window.P90}


@dataclass(frozen=True)
class Feature:
    name: str
    title: str  # for people
    channel: str
    modality: str
    statistic: int  # its place in the node's statistics
    is_record: bool

    @property
    def is_level(self) -> bool:
        """Whether it moves with a farm's normal level on its sensor."""
        return self.statistic in _LEVELS and not self.is_record


def features_of(name: str, channel: Channel) -> list[Feature]:
    kinds: list[tuple[str, int, str]] = [(kind, *_STATISTICS[kind]) for kind in channel.features]
    for i, (low, high) in enumerate(channel.bands_hz):
        kinds.append((f"{low:g}-{high:g}hz", window.BANDS + i, f"energy at {low:g}-{high:g} Hz"))
    return [
        Feature(
            f"{name}.{kind}",
            f"{channel.title or name}: {title}",
            name,
            channel.modality,
            at,
            channel.is_record,
        )
        for kind, at, title in kinds
    ]


def phrase(feature_title: str) -> str:
    """A feature's title as it reads in a sentence."""
    name, _, statistic = feature_title.rpartition(": ")
    name = name[:1].lower() + name[1:] if name[1:2].islower() else name
    if statistic in ("mean", "latest value"):
        return name
    if statistic == "distance from her own baseline":
        return f"{name} unlike her usual"
    return f"{name} ({statistic})"
