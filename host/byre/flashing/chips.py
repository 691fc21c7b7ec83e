"""What differs between the chips, and the checks that follow from it."""

from dataclasses import dataclass
from pathlib import Path

from byre.errors import ByreError
from byre.site.wiring import Wiring

_FLASH, _CONSOLE, _USB = "belongs to the flash", "is the serial console", "is the USB port"
_STRAP = "decides how the chip boots"


@dataclass(frozen=True)
class Chip:
    name: str  # as esptool gives it
    board: str  # as MicroPython's downloads do
    image_id: int
    offset: int  # of the bootloader
    arch: str
    pins: frozenset[int]
    reserved: dict[int, str]
    adc1: range
    uarts: int  # besides the console's
    ram_bytes: int  # Python's first heap and the system's free RAM at boot, with no PSRAM
    instruction_ram_bytes: int = 0  # free besides that, for machine code alone
    input_only: range = range(0)
    takes_psram: bool = True
    psram_pins: tuple[int, ...] = ()  # which a module with PSRAM uses, besides those in `reserved`

    @property
    def key(self) -> str:
        return self.name.lower().replace("-", "")


_ALL = (
    Chip(
        "ESP32",
        "ESP32_GENERIC",
        0,
        0x1000,
        "xtensawin",
        pins=frozenset(range(40)) - {20, 24, 28, 29, 30, 31},
        reserved=dict.fromkeys(range(6, 12), _FLASH) | {1: _CONSOLE, 3: _CONSOLE, 0: _STRAP, 12: _STRAP},
        adc1=range(32, 40),
        uarts=2,
        ram_bytes=208_000,  # from a log of MicroPython 1.27
        instruction_ram_bytes=11_000,
        input_only=range(34, 40),
        psram_pins=(16, 17),
    ),
    Chip(
        "ESP32-S3",
        "ESP32_GENERIC_S3",
        9,
        0,
        "xtensawin",
        pins=frozenset(range(49)) - {22, 23, 24, 25},
        reserved=dict.fromkeys(range(26, 38), _FLASH + " or PSRAM")
        | {19: _USB, 20: _USB, 43: _CONSOLE, 44: _CONSOLE, 0: _STRAP, 45: _STRAP, 46: _STRAP},
        adc1=range(1, 11),
        uarts=2,
        ram_bytes=240 * 1024,  # from users' logs
    ),
    Chip(
        "ESP32-C3",
        "ESP32_GENERIC_C3",
        5,
        0,
        "rv32imc",
        pins=frozenset(range(22)),
        reserved=dict.fromkeys(range(11, 18), _FLASH)
        | {18: _USB, 19: _USB, 20: _CONSOLE, 21: _CONSOLE, 9: _STRAP},
        adc1=range(5),
        uarts=1,
        takes_psram=False,
        ram_bytes=222_700,  # measured with MicroPython 1.28
    ),
)
CHIPS = {chip.key: chip for chip in _ALL}


def chip_named(name: str) -> Chip:
    if chip := CHIPS.get(name.lower().replace("-", "")):
        return chip
    raise ByreError(f"Byre does not support the {name}; use one of: {', '.join(CHIPS)}.")


def check_pins(wiring: Wiring, chip: Chip, place: Path, has_psram: bool = False) -> None:
    reserved = chip.reserved | dict.fromkeys(chip.psram_pins if has_psram else (), "belongs to the PSRAM")
    free = sorted(chip.pins - reserved.keys())
    taken = {pin for _, pin, _ in wiring.pins()}
    for key, pin, use in wiring.pins():
        fit = [each for each in free if use == "input" or each not in chip.input_only]
        if use == "analogue":
            fit = [each for each in free if each in chip.adc1]
        if pin in fit:
            continue
        if pin not in chip.pins:
            cause = "does not exist"
        elif use == "analogue" and pin not in reserved:
            cause = "is not on ADC1, and ADC2 fails while Wi-Fi is on"
        else:
            cause = reserved.get(pin, "can only be an input")
        choices = ", ".join(str(each) for each in fit if each not in taken)
        raise ByreError(f"{place}, {key}: pin {pin} of the {chip.name} {cause}; use one of {choices}.")
    if (needed := sum(key.endswith(".rx") for key, _, _ in wiring.pins())) > chip.uarts:
        raise ByreError(
            f"{place}: it needs {needed} UARTs, and the {chip.name} has {chip.uarts} free; "
            "use another chip, or a second node for the farm."
        )
