"""Takes the machine code of a module's viper functions out of its .mpy file (format 6)."""

import ast
import io
from dataclasses import dataclass
from pathlib import Path

from byre.build.compile import compile_module
from byre.errors import ByreError

_BYTECODE, _NATIVE, _VIPER = range(3)
_FUNCTION_TABLE, _STR, _BYTES, _INT, _TUPLE = 0, 5, 6, 7, 10


@dataclass(frozen=True)
class ViperFunction:
    argument_count: int
    code: bytes


@dataclass(frozen=True)
class ViperModule:
    functions: dict[str, ViperFunction]
    # The module's table of objects: an int's value, None for the runtime's function table, else 0.
    objects: list[int | None]


def compile_viper(source: Path, arch: str) -> ViperModule:
    """Compile `source` as the firmware is compiled, and return its top-level viper functions."""
    text = source.read_bytes()
    reader = _Reader(compile_module(source.name, text, arch))
    if reader.read(4)[:2] != b"M\x06":
        raise ByreError("This mpy-cross does not write .mpy format 6. Install a version from 1.25 to 1.29.")
    name_count, object_count = reader.number(), reader.number()
    for _ in range(name_count):
        size = reader.number()
        if not size & 1:  # else a built-in name
            reader.read((size >> 1) + 1)
    objects = [reader.constant() for _ in range(object_count)]
    codes = [code for kind, code, _ in reader.scope()[2] if kind == _VIPER]

    # Machine code carries no name, but comes in the order of the definitions.
    definitions = [
        node
        for node in ast.parse(text).body
        if isinstance(node, ast.FunctionDef) and "micropython.viper" in map(ast.unparse, node.decorator_list)
    ]
    if len(definitions) != len(codes):
        raise ByreError(f"{source} defines a viper function inside a statement. Move it to the top level.")
    functions = {
        node.name: ViperFunction(len(node.args.args), code)
        for node, code in zip(definitions, codes, strict=True)
    }
    return ViperModule(functions, objects)


_Scope = tuple[int, bytes, list["_Scope"]]  # kind, code, children


class _Reader(io.BytesIO):
    """Follows py/persistentcode.c."""

    def number(self) -> int:
        value = 0
        while True:
            byte = self.read(1)[0]
            value = value << 7 | byte & 0x7F
            if byte < 0x80:
                return value

    def constant(self) -> int | None:
        kind = self.read(1)[0]
        if kind == _FUNCTION_TABLE:
            return None
        if kind == _TUPLE:
            for _ in range(self.number()):
                self.constant()
        elif kind >= _STR:
            content = self.read(self.number() + (kind in (_STR, _BYTES)))
            if kind == _INT:
                return int(content)
        return 0

    def scope(self) -> _Scope:
        header = self.number()
        kind, code = header & 3, self.read(header >> 3)
        if kind != _BYTECODE:
            for _ in range(1 if kind in (_NATIVE, _VIPER) else 3):  # its prelude's offset, or flags and types
                self.number()
        return kind, code, [self.scope() for _ in range(self.number() if header & 4 else 0)]
