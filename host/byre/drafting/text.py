"""A task file being written: TOML with comments, which no library keeps this short."""

import json
import math
import re
import textwrap
from typing import Any

_WIDTH = 110


class Text:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self.guesses: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self._lines) + "\n"

    def section(self, *names: str) -> None:
        self._lines += ["", f"[{'.'.join(map(_key, names))}]"]

    def comment(self, words: str) -> None:
        printable = "".join(character if character.isprintable() else " " for character in words)
        self._lines += textwrap.wrap(
            printable, _WIDTH, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False
        )

    def guess(self, words: str) -> None:
        """A guess that decides what is learned, which the command repeats."""
        self.guesses.append(words)
        self.comment(f"GUESS: {words}")

    def set(self, **settings: Any) -> None:
        """Settings that are None or empty are left out."""
        for key, value in settings.items():
            if value not in (None, ""):
                line = f"{key} = {_value(value)}"
                is_numbers = isinstance(value, list) and all(isinstance(each, float) for each in value)
                self._lines += textwrap.wrap(line, _WIDTH, subsequent_indent="    ") if is_numbers else [line]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {_value(each)}' for key, each in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, float):
        return f"{value + 0.0:.10g}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def free_name(name: str, taken: set[str]) -> str:
    """A name for a channel or target, which is then taken."""
    while name in taken or name in ("row", "node", "time"):
        name += "_"
    taken.add(name)
    return name


def round_up(number: float) -> float:
    """To the next of 1, 2, 5, 10, 20 and so on."""
    power = 10.0 ** math.floor(math.log10(number))
    return next(step * power for step in (1, 2, 5, 10, 20) if step * power >= number)
