"""The fleet in Prometheus's text format."""

from collections.abc import Iterable, Iterator

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from byre.coordinator.hub import Hub, View
from byre.status import fleet, learning
from byre.store import record_rows, training_rows
from byre.store.store import setting

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def render(hub: Hub, view: View, only: str | None) -> bytes:
    """With `only`, of that farm alone."""
    return generate_latest(_Fleet(hub, view, only))  # type: ignore[arg-type]


def _gauge(
    name: str, meaning: str, samples: Iterable[tuple[dict[str, str], float | None]]
) -> GaugeMetricFamily:
    """What is unknown is left out, as a zero would look healthy."""
    family = GaugeMetricFamily(f"byre_{name}", meaning)
    for labels, value in samples:
        if value is not None:
            family.add_sample(family.name, labels, float(value))
    return family


class _Fleet(Collector):
    def __init__(self, hub: Hub, view: View, only: str | None) -> None:
        self._hub, self._view, self._only = hub, view, only

    def collect(self) -> Iterator[GaugeMetricFamily]:
        view, db = self._view, self._view.db
        yield _gauge("up", "Whether a part works", (({"part": k}, v) for k, v in self._hub.health().items()))
        farms = [({"farm": farm.name}, farm) for farm in fleet.ranked(view, self._only)]
        for name, meaning in (
            ("risk", "The highest current risk of any animal, from 0 to 1"),
            ("alerts", "Open alerts of risk or limits"),
            ("urgent_alerts", "Open, unacknowledged alerts of risk or a sensor's limit"),
            ("sensor_faults", "Open sensor faults"),
            ("silent", "Whether a node of the farm is not monitoring"),
        ):
            yield _gauge(f"farm_{name}", meaning, ((labels, getattr(farm, name)) for labels, farm in farms))
        nodes = [(labels | {"node": node.name}, node) for labels, farm in farms for node in farm.nodes]
        heard = ((labels, node.heard_ms and node.heard_ms / 1000) for labels, node in nodes)
        yield _gauge("node_last_contact_timestamp_seconds", "When the node was last heard", heard)
        for name, key, meaning in (
            ("heap_free_bytes", "heap_free", "Free heap"),
            ("rssi_dbm", "rssi", "Wi-Fi signal"),
        ):
            yield _gauge(f"node_{name}", meaning, ((labels, node.status.get(key)) for labels, node in nodes))
        spent = ((labels, learning.epsilon(view, node.status.get("spent", 0))) for labels, node in nodes)
        yield _gauge("node_epsilon_spent", "The most privacy spent on any reading", spent)
        if self._only is None:
            for name, meaning, value in (
                ("records_undelivered", "Records that no node has yet", record_rows.undelivered(db)),
                ("model", "The current model's number", training_rows.current_model(db)),
                ("training_round", "Rounds so far, in all campaigns", training_rows.last_round(db)),
            ):
                yield _gauge(name, meaning, [({}, value)])
            yield _gauge("backup_failing", "Whether the daily backup failed", [({}, bool(self._hub.upkeep))])
            held = bool(setting(db, "paused") or setting(db, "pinned"))
            yield _gauge("training_paused", "Whether training is paused, or a model pinned", [({}, held)])
