"""The channels that byre.toml may configure, each as a section under [dashboard]."""

from collections.abc import Iterator

from byre.coordinator.hub import Hub
from byre.integrations.farm_messages import FarmCourier
from byre.integrations.home_assistant import Settings as HomeAssistantSettings
from byre.integrations.outbox import Courier, Outbox
from byre.integrations.webhook import Settings as WebhookSettings
from byre.integrations.worker import Worker
from byre.store.store import Store
from byre.task.fields import Section


class Channels(Section):
    """Each one's settings have a method `make(hub)`. It returns a `Courier` for the outbox, or a `Worker`."""

    webhook: WebhookSettings | None = None
    home_assistant: HomeAssistantSettings | None = None

    def workers(self, hub: Hub, store: Store, link: str) -> Iterator[Worker]:
        """`link` is the dashboard's address for farmers, if they can reach it."""
        made = {name: each.make(hub) for name in Channels.model_fields if (each := getattr(self, name))}
        yield from (each for each in made.values() if isinstance(each, Worker))
        couriers = {name: each for name, each in made.items() if isinstance(each, Courier)}
        yield Outbox(hub, store, couriers, FarmCourier(link))
