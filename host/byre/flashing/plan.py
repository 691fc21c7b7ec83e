"""Decide what to write to a board. Everything that can be refused is refused here, before any write."""

import json
import time
from dataclasses import dataclass
from typing import Any

from littlefs import LittleFS

from byre.build import filesystem, footprint, image
from byre.errors import ByreError
from byre.flashing import firmware as images
from byre.flashing.chips import Chip, check_pins
from byre.flashing.firmware import Firmware, Partition
from byre.flashing.loader import Loader
from byre.flashing.remote import RemoteFlash
from byre.site import signing, wiring
from byre.site.files import read_toml
from byre.site.folder import Site
from byre.site.roster import Roster

_STALE = ("boots", "trial", "tried", "orders")  # a cable starts these afresh
_SEARCH_BYTES = 32 * 1024
_WIPE = "or give --wipe to erase its history and privacy ledger"


class NodeImage:
    """An enrolled node, as it goes on a board. `ram_bytes` overrides the chip's, for a board with PSRAM."""

    def __init__(self, site: Site, name: str, ram_bytes: int | None = None) -> None:
        roster = Roster(site)
        self.compiled, self.enrolment, self.ram_bytes = site.compiled, roster.find(name), ram_bytes
        self.name = self.enrolment.node
        if not self.compiled.runs_on_board:
            raise ByreError(
                f"The model of {site.settings.task} does not run on a wired board; "
                "enroll the node with --gateway, and use `byre gateway`."
            )
        self._place = roster.wiring_file(self.name)
        self._wiring = read_toml(self._place, wiring.Wiring)
        wiring.check_channels(self._wiring, self.compiled, self._place)
        self.settings: dict[str, Any] = roster.connection(self.enrolment) | {
            "farm": self.enrolment.farm,
            "wifi": self.enrolment.wifi,
            "flashed_s": int(time.time()),
            "release": int(time.time()),
            "key": self.enrolment.key,
            "signer": signing.fingerprint(site),
            "setup": self.enrolment.setup_network,
            "sources": [],
            "station": wiring.station_settings(self._wiring, self.compiled),
        }

    def check_chip(self, chip: Chip) -> None:
        check_pins(self._wiring, chip, self._place, has_psram=bool(self.ram_bytes))
        needed = self.compiled.heap_bytes(self.settings["station"])
        code = footprint.machine_code_bytes(self.compiled, chip.arch, self.settings)
        room = footprint.heap_room_bytes(
            self.ram_bytes or chip.ram_bytes, max(0, code - chip.instruction_ram_bytes), self.settings
        )
        if needed > room:
            raise ByreError(
                f"The task {self.compiled.task.name} needs about {needed // 1024} KiB of heap as wired, "
                f"and Wi-Fi, TLS and machine code leave {max(0, room) // 1024} KiB on an {chip.name}; "
                "use fewer trees or animals, an ESP32-S3, or --ram-kb for a board with PSRAM. "
                "A gateway has no such limit."
            )

    def check_room(self, chip: Chip, size_bytes: int) -> None:
        if (needed := footprint.flash_bytes(self.compiled, chip.arch, self.settings)) > size_bytes:
            spare = 4 * self.compiled.form["max_blocks"]  # each block may round up
            most = self.compiled.history_kilobytes - (needed - size_bytes) // 1024 - spare
            shorten = f"set history.kilobytes to {most} or less, or " if most >= 48 else ""
            raise ByreError(
                f"The task {self.compiled.task.name} needs {needed // 1024:,} KiB of flash once its history "
                f"is full, and the board has {size_bytes // 1024:,} KiB for it; {shorten}use a larger flash."
            )

    def files(self, chip: Chip, slot: str = image.SLOT) -> dict[str, bytes]:
        return image.slot_files(
            slot, self.compiled, chip.arch, self.settings | {"chip": [chip.name, self.ram_bytes]}, {}
        )


@dataclass(frozen=True)
class Plan:
    writes: list[tuple[int, bytes]]
    summary: str


def merged_image(node: NodeImage, firmware: Firmware, flash_bytes: int) -> bytes:
    """The whole flash, to write at offset 0."""
    chip, place = firmware.chip, images.filesystem_partition(firmware.table, flash_bytes)
    node.check_chip(chip)
    node.check_room(chip, place.size)
    start = (b"\xff" * chip.offset + firmware.data).ljust(place.offset, b"\xff")
    return start + filesystem.build_image(node.files(chip), place.size)


def plan_for(node: NodeImage, loader: Loader, firmware: Firmware | None, wipe: bool) -> Plan:
    """With no `firmware`, a suitable MicroPython on the board stays, unless PSRAM must be turned on."""
    chip = loader.chip
    if firmware or node.ram_bytes:
        psram_bytes = node.ram_bytes and (loader.built_in_psram_bytes() or node.ram_bytes)
        firmware = images.choose(chip, firmware, psram_bytes)
    node.check_chip(chip)
    table = images.partitions(loader.read(images.TABLE_AT, images.TABLE_BYTES))
    version = _installed_version(loader, table)
    if not firmware and not (version and images.OLDEST <= version <= images.NEWEST):
        firmware = images.download(chip)
    place = images.filesystem_partition(firmware.table if firmware else table, loader.flash_bytes)
    node.check_room(chip, place.size)
    # With no MicroPython there may still be a filesystem, left by a write that was cut short.
    was = images.filesystem_partition(table, loader.flash_bytes) if version else place
    writes = [(chip.offset, firmware.data)] if firmware else []
    what = f"MicroPython {images.dotted(firmware.version)} and the app" if firmware else "the app alone"
    flash = RemoteFlash(loader.read, was.offset)
    try:
        mounted = None if wipe else _mount(loader, flash, was, bool(version))
        if mounted is None:
            fresh = filesystem.build_image(node.files(chip), place.size)
            return Plan([*writes, (place.offset, fresh)], f"{what}, with a new filesystem")
        writes += _update(node, loader, mounted, flash, place, moved=was != place)
        return Plan(writes, f"{what}, keeping its history")
    finally:
        flash.check()  # a broken line explains whatever else went wrong


def _installed_version(loader: Loader, table: list[Partition]) -> tuple[int, int] | None:
    """The banner is among the constants, which are an app's first segment."""
    if not (app := images.app_partition(table)) or app.offset + app.size > loader.flash_bytes:
        return None
    header = loader.read(app.offset, 32)
    size = min(app.size - _SEARCH_BYTES, int.from_bytes(header[28:], "little")) if header[0] == 0xE9 else 0
    for at in range(0, size, _SEARCH_BYTES - 64):
        if version := images.version_in(loader.read(app.offset + at, _SEARCH_BYTES)):
            return version
    return None


def _mount(loader: Loader, flash: RemoteFlash, place: Partition, expected: bool) -> LittleFS | None:
    try:
        return filesystem.mount(flash, place.size)
    except ByreError:
        start = flash.read(None, 0, 0, 64) + flash.read(None, 1, 0, 64)
        if b"littlefs" in start or (expected and set(start) != {0xFF}):
            raise ByreError(
                f"The board on {loader.port} has a filesystem that can't be read; save it with "
                f"`esptool read-flash`, {_WIPE}."
            ) from None
        return None


def _update(
    node: NodeImage, loader: Loader, mounted: LittleFS, flash: RemoteFlash, place: Partition, moved: bool
) -> list[tuple[int, bytes]]:
    """The new app goes in the spare slot, and nothing under data/ is changed."""
    sizes = filesystem.sizes(mounted)
    old = filesystem.read_files(mounted, sizes.keys() & {"slot", "settings.json", "main.py"})
    if "slot" in old and (farm := _farm_in(old.get("settings.json", b""))) not in (None, node.enrolment.farm):
        raise ByreError(f"The board on {loader.port} belongs to {farm!r}; plug in the right one, {_WIPE}.")
    foreign = [name for name in sizes if not name.startswith(("a/", "b/", "data/")) and name not in old]
    node.check_room(loader.chip, place.size - sum(sizes[name] for name in foreign))
    slot = "b" if old.get("slot") == b"a" and not moved else "a"
    files = node.files(loader.chip, slot)
    if "main.py" in old and "slot" not in old:  # someone's own program
        files = {"main.before-byre.py": old["main.py"]} | files
    if moved:
        kept = filesystem.read_files(mounted, [name for name in sizes if not name.startswith(("a/", "b/"))])
        kept = {name: content for name, content in kept.items() if name not in _STALE}
        return [(place.offset, filesystem.build_image(kept | files, place.size))]
    for name in sizes:
        if name in _STALE or (name.startswith(slot + "/") and name not in files):
            mounted.remove(name)
    filesystem.write_files(mounted, {name: data for name, data in files.items() if old.get(name) != data})
    return list(flash.changes())


def _farm_in(settings: bytes) -> str | None:
    try:
        return json.loads(settings)["farm"]
    except (ValueError, KeyError, TypeError):
        return None
