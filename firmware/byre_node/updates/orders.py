"""Check an order, obey it once, and say what came of it."""

import json
from binascii import unhexlify

from byre_node import frames
from byre_node.compat import const, seldom
from byre_node.station import journal
from byre_node.updates import files, seal
from byre_node.updates.files import Refused
from byre_node.updates.install import Install

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.station.remote import Remote

# What "clear" erases. The ledger stays, so no privacy is refunded, and so do alerts that are still held.
_REMADE = const(
    "history herd live draft local incoming unsent owed steps waiting backlog backlog-later "
    "projection masks own directions records correcting"
)


class Orders:
    """It lives until there is nothing left to do. An answer that is lost is asked for again."""

    @seldom
    def __init__(self, remote: "Remote") -> None:
        self._remote = remote
        self._key = unhexlify(remote.settings["key"])
        self._install: Install | None = None
        self._waiting: list[Any] = []  # a checked order, or why a message was refused

    def receive(self, payload: bytes) -> None:
        try:
            frame = frames.Frame(payload)
            if frame.kind == frames.PIECE:
                if self._install:
                    self._install.take(frame)
                return
            body = bytes(frame.body)
            if not seal.is_signed(self._key, body):
                raise ValueError("it is not signed with this node's key")
            news = json.loads(body[seal.SIGNATURE_BYTES :].decode())
        except ValueError as error:
            news = str(error)
        if news not in self._waiting and len(self._waiting) < 4:
            self._waiting.append(news)

    async def run(self) -> None:
        while self._waiting:
            order = self._waiting[0]
            number = 0 if isinstance(order, str) else order["number"]
            try:
                if not number:
                    raise Refused(order)
                await (self._update(order) if order["do"] == "update" else self._obey(order))
            except (Refused, OSError, MemoryError) as error:
                why = str(error) if isinstance(error, Refused) else repr(error)
                journal.log("refused an order: " + why)
                await self._remote.say({"number": number, "state": "refused", "why": why})
            self._install = None
            self._waiting.pop(0)

    async def _update(self, order: "dict[str, Any]") -> None:
        remote, memory, number = self._remote, files.recall(), order["number"]
        if number == memory["failed"]:
            await remote.say({"number": number, "state": "rolled back", "why": memory["why"]})
            return
        release = remote.settings["release"]
        if number == release:
            raise Refused("it is installed already")
        if number < max(release, memory["failed"]):
            raise Refused("it is older than what runs")
        self._install = Install(remote, self._key, order)
        if await self._install.run():
            journal.log("trying update %d" % number)
            await remote.say({"number": number, "state": "on trial"})
            await remote.restart()

    @seldom
    async def _obey(self, order: "dict[str, Any]") -> None:
        remote, number, action = self._remote, order["number"], order["do"]
        if action == "logs":  # which changes nothing, so a repeat is answered
            for part, name in enumerate((journal.OLD_LOG, journal.LOG)):
                try:
                    with open(name, "rb") as file:
                        text = file.read()
                except OSError:
                    text = b""
                await remote.say({"number": number, "state": "done" if part else "part"}, text)
            return
        last = max(files.recall()["order"], remote.settings["flashed_s"])
        if number < last:
            raise Refused("it is older than the last order")
        if number > last:
            files.remember({"order": number})
            journal.log("ordered to " + action)
        await remote.say({"number": number, "state": "done"})
        if number > last:
            await remote.restart(_clear if action == "clear" else None)


@seldom
def _clear() -> None:
    for name in _REMADE.split():
        files.erase("data/" + name)
