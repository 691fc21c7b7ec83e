"""Build an update in the spare slot. Nothing that runs is touched, so it can stop and resume at any point.

The signed order names the manifest by its hash, and the manifest names each file by its own. A file that
the running slot already has is copied, and the node asks for the others, piece by piece.

The key that signs orders is on the server, so by itself it only renews the node's way to the broker. Any
other update must also have a signature from the site's signing key.
"""

import asyncio
import json
import sys
from hashlib import sha256
from struct import unpack_from

from byre_node.compat import const, seldom
from byre_node.storage import Storage
from byre_node.updates import files, seal
from byre_node.updates.files import Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any

    from byre_node.frames import Frame
    from byre_node.station.remote import Remote

PATCH = const("patch.json")  # the settings that the update changes: the manifest's first file
_MANIFEST = const("manifest-")
_RENEWABLE = const("host port tls authority wifi login user password salt")
_QUIET_BEATS = const(60)  # of 50 ms
_ASKS = const(10)  # in vain, after which the node waits for the order to come again
_TRIES = const(3)


@seldom
def check_patch(settings: "dict[str, Any]", patch: "dict[str, Any]", is_signed: bool = True) -> None:
    if not is_signed and any(name not in _RENEWABLE.split() for name in patch):
        raise Refused("it needs the site's signing key")
    if any(name in patch for name in ("key", "node", "farm")):
        raise Refused("it would change who the node is, which needs the cable")
    budget, releases = patch.get("budget", settings["budget"]), settings["releases"]
    if (
        (settings["budget"] is not None and (budget is None or budget > settings["budget"]))
        or any(name not in releases.split() for name in patch.get("releases", releases).split())
        or patch.get("shares_scores", False) > settings["shares_scores"]
        or (settings.get("masking") and not patch.get("masking", True))
    ):
        raise Refused("it would loosen the farm's privacy, which needs the cable")
    if patch.get("version", settings["version"]) < settings["version"]:
        raise Refused("its firmware is older than what runs")


@seldom
def _fields(line: str, name: str) -> tuple[int, str]:
    """The size and hash in a manifest's line, which must be that file's."""
    fields = line.split()
    if len(fields) != 3 or fields[0] != name or not fields[1].isdigit():
        raise Refused("its manifest does not have %s in its place" % name)
    return int(fields[1]), fields[2]


class Install:
    @seldom
    def __init__(self, remote: "Remote", key: bytes, order: "dict[str, Any]") -> None:
        self._remote, self._order = remote, order
        self._stream = seal.stream_key(key, order["hash"])
        self._running = sys.path[0]
        self._spare = files.spare_slot()
        self._file: IO[bytes] | None = None
        self._place = self._offset = self._end = 0

    def take(self, frame: "Frame") -> None:
        """Keep the piece if it is the next one."""
        if self._file and len(frame.body) > 6 and frame.model == self._order["number"]:
            data = frame.body[6:]
            is_next = unpack_from(seal.PIECE_FORMAT, frame.body) == (self._place, self._offset)
            if is_next and len(data) == min(seal.PIECE_BYTES, self._end - self._offset):
                self._offset += self._file.write(seal.crypt(self._stream, self._place, self._offset, data))

    async def run(self) -> bool:
        """True once the next boot will try it. False if the site has stopped answering."""
        order, spare = self._order, self._spare + "/"
        if not await self._alerts_are_sent():  # waiting alerts may be using the spare slot's flash
            return False
        files.erase("trial")  # or a restart could boot the slot while it holds unchecked pieces
        manifest = _MANIFEST + seal.fingerprint(order["hash"].encode())[:32]
        if order["keep"] or not Storage(self._spare).size(manifest):
            files.erase(self._spare)  # what another order left there was never checked against this one
        if not await self._get(0, manifest, order["bytes"], order["hash"]):
            return False
        with open(spare + manifest) as lines:
            # No name in the manifest is trusted until the signature is.
            for place, name in enumerate((PATCH, seal.SIGNATURE_FILE), 1):
                if line := lines.readline():
                    size, digest = _fields(line, name)
                    if not await self._get(place, name, size, digest):
                        return False
            self._is_signed = bool(line)
            if line:
                self._check_signature(spare + manifest)
            elif not order["keep"]:
                raise Refused("it needs the site's signing key")
            self._settings()  # refuse before the long download
            for place, line in enumerate(lines, 3):
                name = line.split()[0]
                size, digest = _fields(line, name)
                if not await self._get(place, name, size, digest):
                    return False
        if order["keep"]:
            for path in files.walk(self._running):
                files.copy(path, spare + path[2:])
                await asyncio.sleep(0)
        settings = self._settings()
        with open(spare + "update.json", "w") as file:
            json.dump(settings, file)
        return await self._hand_over()

    @seldom
    def _check_signature(self, manifest: str) -> None:
        settings, order = self._remote.settings, self._order
        digest = sha256(seal.heading(settings["node"], order["number"], order["keep"]))
        signer = settings.get("signer")
        del settings  # to make room
        with open(manifest, "rb") as lines:
            for place, line in enumerate(lines):
                if place != 1:
                    digest.update(line)
        with open(self._spare + "/" + seal.SIGNATURE_FILE, "rb") as file:
            if not seal.is_genuine(signer, file, digest.digest()):
                raise Refused("it is not signed with the signing key that this node was given")

    @seldom
    def _settings(self) -> "dict[str, Any]":
        with open(self._spare + "/" + PATCH) as file:
            patch = json.load(file)
        settings = self._remote.settings
        check_patch(settings, patch, self._is_signed)
        settings.update(patch)
        settings["release"] = self._order["number"]
        return settings

    @seldom
    async def _alerts_are_sent(self) -> bool:
        station = self._remote.station
        for _ in range(_QUIET_BEATS):
            if not (station and station.node.alerts.waiting):
                return True
            await asyncio.sleep(0.05)
        return False

    @seldom
    async def _hand_over(self) -> bool:
        station, seconds = self._remote.station, self._order["seconds"]
        trial = {"number": self._order["number"], "seconds": seconds, "layout": None, "reads": False}
        if station:
            # They name channels by number, and a new task may renumber those.
            if not await self._alerts_are_sent():
                return False
            trial["layout"] = station.node.task.layout
            trial["reads"] = station.expects_reading(1000 * seconds)
        Storage(".").write("trial", json.dumps(trial).encode(), b"\n")
        return True

    @seldom
    async def _get(self, place: int, name: str, size: int, digest: str) -> bool:
        path, own = self._spare + "/" + name, self._running + "/" + name
        for attempt in range(_TRIES + 1):
            await asyncio.sleep(0)
            if files.hash_of(path) == digest:
                return True
            if attempt == _TRIES:
                break
            if attempt or Storage(".").size(path) >= size:
                files.erase(path)
                await self._remote.say({"state": "damaged", "why": name + " failed its hash"})
            if not attempt and files.hash_of(own) == digest:
                files.copy(own, path)
            elif not await self._fetch(place, path, size):
                return False
        raise Refused(name + " keeps arriving damaged")

    @seldom
    async def _fetch(self, place: int, path: str, size: int) -> bool:
        files.make_room(path)
        self._place, self._offset, self._end, in_vain = place, Storage(".").size(path), size, 0
        while self._offset < size and in_vain < _ASKS:
            start, quiet, client = self._offset, 0, self._remote.link.client
            goal = min(size, start + seal.PIECES_AT_ONCE * seal.PIECE_BYTES)
            try:
                with open(path, "ab") as self._file:  # closing it is what makes these pieces last
                    await self._remote.say({"number": self._order["number"], "want": [place, start]})
                    session = client.sessions
                    while self._offset < goal and quiet < _QUIET_BEATS and session == client.sessions:
                        before = self._offset
                        await asyncio.sleep(0.05)
                        quiet = quiet + 1 if self._offset == before else 0
            finally:
                self._file = None
            in_vain = in_vain + 1 if self._offset == start else 0
        return self._offset >= size
