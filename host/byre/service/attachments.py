"""Run the dashboard, the integrations and the site's housekeeping beside a coordinator."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from byre.coordinator.hub import Hub
from byre.coordinator.service import Coordinator
from byre.dashboard import server
from byre.dashboard.accounts import Accounts
from byre.integrations.worker import running
from byre.service.housekeeping import Housekeeping
from byre.site.settings import DashboardSettings, is_loopback


@dataclass(frozen=True)
class Attachments:
    hub: Hub
    housekeeping: Housekeeping

    @property
    def url(self) -> str:
        return self.hub.url

    def poll(self) -> None:
        """Call it after each of the coordinator's polls."""
        self.housekeeping.poll()
        self.hub.poll()

    def first_account(self) -> Path | None:
        with closing(Accounts(self.hub.folder)) as accounts:
            return accounts.ensure_operator()


def link_for_farmers(url: str) -> str:
    """The dashboard's address, unless it serves this machine alone."""
    return "" if is_loopback(urlsplit(url).hostname or "localhost") else url


@contextmanager
def attach(
    coordinator: Coordinator, folder: Path, settings: DashboardSettings, host: str = ""
) -> Iterator[Attachments]:
    """`host` is this machine's name, for the dashboard's address."""
    coordinator.guarded = True
    hub, housekeeping = Hub(coordinator, folder, settings.zone), Housekeeping(coordinator)
    with ExitStack() as stack:
        housekeeping.hourly.append(stack.enter_context(server.serving(hub, settings, host)))
        for worker in settings.workers(hub, coordinator.store, link_for_farmers(hub.url)):
            stack.enter_context(running(worker))
        yield Attachments(hub, housekeeping)
