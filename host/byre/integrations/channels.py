"""The channels that byre.toml may configure, each as a section under [dashboard]."""

from collections.abc import Iterator

from byre.coordinator.hub import Hub
from byre.integrations import outbox
from byre.integrations.home_assistant import Settings as HomeAssistantSettings
from byre.integrations.webhook import Settings as WebhookSettings
from byre.integrations.worker import Worker
from byre.store.store import Store
from byre.task.fields import Section


class Channels(Section):
    """Each channel's settings have a method `worker(hub, store)`, which makes what runs it."""

    webhook: WebhookSettings | None = None
    home_assistant: HomeAssistantSettings | None = None

    def workers(self, hub: Hub, store: Store) -> Iterator[Worker]:
        for section in Channels.model_fields:
            if settings := getattr(self, section):
                yield settings.worker(hub, store)
            else:
                outbox.forget(store, section)
