"""Make signed orders, and put them in the queue."""

import json
import secrets
import statistics
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from byre.build import image
from byre.errors import ByreError
from byre.flashing.chips import chip_named
from byre.flashing.plan import NodeImage
from byre.site.folder import Site
from byre.site.roster import Enrolment, Roster
from byre.site.signing import SigningKey
from byre.updates.queue import OrderQueue, hash_of
from byre_node.crypto import hmac
from byre_node.updates import seal
from byre_node.updates.install import PATCH

TRIAL_S = 900
_AHEAD_S = 86400
_NETWORK = ("host", "port", "tls", "authority", "wifi")


@dataclass(frozen=True)
class Update:
    """For one node. With no `files` it keeps its firmware and task. With no `key` it can only renew."""

    enrolment: Enrolment
    patch: Mapping[str, Any]
    files: Mapping[str, bytes]
    key: SigningKey | None = None


def statuses(site: Site) -> dict[str, dict[str, Any]]:
    """The last of each node in service."""
    with closing(site.store()) as store:
        return {name: json.loads(row["status"]) for name, row in store.nodes().items()}


def obstacle(status: Mapping[str, Any]) -> str:
    """Why a node with this status takes no orders, if it does not."""
    if isinstance(status.get("release"), int):
        return ""
    return "it takes no orders; look after it on the farm" if "task" in status else "it has never connected"


def out_of_step(queue: OrderQueue, statuses: Mapping[str, Mapping[str, Any]]) -> set[str]:
    """Those of the nodes whose last order is dated well after both the clock and most of the others'.

    The nodes of one update share its number, which must be above each one's last. These would drag it ahead.
    """
    last = {
        node: queue.last_number(node, each["release"])
        for node, each in statuses.items()
        if not obstacle(each)
    }
    usual = max(time.time(), statistics.median_low(last.values())) if last else 0
    return {node for node, number in last.items() if number > usual + _AHEAD_S}


def signed(enrolment: Enrolment, order: Mapping[str, Any]) -> bytes:
    text = json.dumps(order).encode()
    return hmac(bytes.fromhex(enrolment.key), text) + text


def prepare(site: Site, node: str, status: Mapping[str, Any], key: SigningKey | None) -> Update:
    """What the site's files now say of the node, or with no `key` of its network alone.

    Whatever flashing would refuse is refused.
    """
    roster = Roster(site)
    enrolment = roster.find(node)
    settings = roster.connection(enrolment) | {"wifi": enrolment.wifi}
    patch = {name: settings[name] for name in _NETWORK} | enrolment.renewal()
    if not key:
        return Update(enrolment, patch, {})
    try:
        chip_name, ram_bytes = status["chip"]
        chip, flash_bytes = chip_named(str(chip_name)), int(status["flash_bytes"])
        node_image = NodeImage(site, node, ram_bytes and int(ram_bytes))
    except (KeyError, TypeError, ValueError):
        raise ByreError(f"{node} has not said what board it is; flash it by cable.") from None
    node_image.check_chip(chip)
    node_image.check_room(chip, flash_bytes)
    files = image.app_files(site.compiled, chip.arch, node_image.settings)
    patch |= site.compiled.permissions() | image.versions(files)
    patch |= {"station": node_image.settings["station"], "program": site.compiled.program}
    patch["signer"] = node_image.settings["signer"]  # new to a node that the first release flashed
    return Update(enrolment, patch, files, key)


def add_update(
    queue: OrderQueue, update: Update, number: int, wave: int, trial_s: int, task: str | None
) -> None:
    # The manifest's hashes are no secret to rely on, so salt keeps the Wi-Fi password from being guessed.
    patch = json.dumps({**update.patch, "salt": secrets.token_hex(16)}).encode()
    files = dict(update.files)
    if update.key:
        heading = seal.heading(update.enrolment.node, number, not files)
        files = {seal.SIGNATURE_FILE: update.key.sign(heading + _manifest({PATCH: patch, **files})), **files}
    manifest = _manifest({PATCH: patch, **files})
    order = {"do": "update", "number": number, "hash": hash_of(manifest), "bytes": len(manifest)}
    order |= {"keep": not update.files, "seconds": trial_s}
    queue.keep_files(files)
    queue.add(
        {
            "node": update.enrolment.node,
            "number": number,
            "action": "update",
            "wave": wave,
            "signed": signed(update.enrolment, order),
            "stream": seal.stream_key(bytes.fromhex(update.enrolment.key), hash_of(manifest)),
            "manifest": manifest,
            "patch": patch,
            "task": task if update.files else None,
        }
    )


def _manifest(files: Mapping[str, bytes]) -> bytes:
    return "".join(f"{name} {len(data)} {hash_of(data)}\n" for name, data in files.items()).encode()


def roll_out(
    site: Site, queue: OrderQueue, updates: Sequence[Update], first: str | None, trial_s: int
) -> int:
    """The farm `first` tries it before the others. Returns the update's number."""
    known = statuses(site)
    with queue.db:
        task = queue.keep_task(site.compiled)
        number = queue.next_number(
            {each.enrolment.node: known[each.enrolment.node]["release"] for each in updates}
        )
        for update in updates:
            add_update(queue, update, number, first not in (None, update.enrolment.farm), trial_s, task)
        queue.drop_unused_files()
    return number


def give(queue: OrderQueue, enrolment: Enrolment, action: str, installed: int) -> int:
    """Order "logs", "reboot" or "clear". Returns the order's number."""
    with queue.db:
        number = queue.next_number({enrolment.node: installed})
        order = signed(enrolment, {"do": action, "number": number})
        queue.add({"node": enrolment.node, "number": number, "action": action, "signed": order})
    return number
