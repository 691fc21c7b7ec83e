"""Viper for CPython: LLVM turns a flattened function into machine code, on any system that a gateway has.

As in viper, numbers are machine words, arrays are read through pointers, and all else is left to the
interpreter, here through its C API. Unlike viper, it checks every index and divisor.
"""

import ast
import builtins
import ctypes
import sys
from collections.abc import Callable
from itertools import count
from typing import Any

from llvmlite import binding

from byre.windowed.quick import viper
from byre.windowed.quick.flattening import Flattened

_POINTERS = {"ptr8": 1, "ptr16": 2, "ptr32": 4}  # the bytes of an item
_ARITHMETIC: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.LShift: "shl",
    ast.RShift: "ashr",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}
_COMPARISONS: dict[type, str] = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "slt",
    ast.LtE: "sle",
    ast.Gt: "sgt",
    ast.GtE: "sge",
}
_PY_EQ = 2
_BUFFER_WORDS = 16  # enough for a Py_buffer, which has its address at word 0 and its length at word 2


def compiled(flat: Flattened) -> Callable[..., Any]:
    """The function keeps its variables in one place, so it must not be called while it runs."""
    writer = _Writer(flat)
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(opt=0, jit=True)
    module = binding.parse_assembly("\n".join(writer.lines))
    module.verify()
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    kind = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.py_object] * len(flat.function.args.args))
    function: Any = kind(engine.get_function_address("flat"))
    function.needs = engine, writer.kept
    return function


class _Writer:
    """Writes LLVM's assembly. `_object` gives a new reference, which whoever uses it releases."""

    def __init__(self, flat: Flattened) -> None:
        function, self._numbers = viper.typed(flat)
        self._globals: dict[str, Any] = vars(builtins) | flat.objects | {"nothing": None}
        self._names, self._slots = count(), dict[str, int]()
        self._objects: list[Any] = []  # the variables that are not numbers
        self._pointers: dict[
            str, tuple[int, str, str]
        ] = {}  # an item's bytes; a fixed array's address and size
        self.kept: list[Any] = [self._objects]  # all that the code has the address of
        parameters = [each.arg for each in function.args.args]
        self._locals = set(parameters) | {
            each.id
            for each in ast.walk(function)
            if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
        }
        self._words: dict[str, str] = {}
        self.lines = [f"define ptr @flat({', '.join(f'ptr %{each}' for each in parameters)}) {{", "entry:"]
        self._add(f"%buffer = alloca [{_BUFFER_WORDS} x i64]")
        for each in parameters:
            self._api("void", "Py_IncRef", f"ptr %{each}")
            self._store(each, f"%{each}")
        self._block(function.body)
        self.lines += ["unreachable", "failed:", "ret ptr null"]
        for label, error, text in (
            ("outside", IndexError, "index out of range"),
            ("by_zero", ZeroDivisionError, "division by zero"),
        ):
            self._add(f"{label}:")
            self._api("void", "PyErr_SetObject", f"ptr {self._address(error)}", f"ptr {self._address(text)}")
            self._add("br label %failed")
        self._add("}")

    # Instructions

    def _add(self, line: str) -> None:
        self.lines.append(line)

    def _do(self, instruction: str) -> str:
        self._add(f"{(result := f'%v{next(self._names)}')} = {instruction}")
        return result

    def _label(self) -> str:
        return f"b{next(self._names)}"

    def _require(self, holds: str, otherwise: str = "failed") -> None:
        self.lines += [f"br i1 {holds}, label %{(onward := self._label())}, label %{otherwise}", f"{onward}:"]

    def _address(self, held: Any) -> str:
        self.kept.append(held)
        return _at(id(held))

    def _word(self, variable: str) -> str:
        """The address of a number."""
        if variable not in self._words:
            self.kept.append(word := ctypes.c_int64())
            self._words[variable] = _at(ctypes.addressof(word))
        return self._words[variable]

    def _api(self, result: str, function: str, *arguments: str) -> str:
        """Call Python's C API. The code stops if that fails, and ctypes then raises the exception."""
        address = ctypes.cast(getattr(ctypes.pythonapi, function), ctypes.c_void_p).value or 0
        call = f"call {result} {_at(address)}({', '.join(arguments)})"
        if result == "void":
            self._add(call)
            return ""
        found = self._do(call)
        if result != "i64" and function != "PyErr_Occurred":
            self._require(
                self._do(f"icmp ne ptr {found}, null" if result == "ptr" else f"icmp sge i32 {found}, 0")
            )
        return found

    def _using(self, result: str, function: str, objects: list[str], *others: str) -> str:
        found = self._api(result, function, *(f"ptr {each}" for each in objects), *others)
        self._release(*objects)
        return found

    def _release(self, *objects: str) -> None:
        for each in objects:
            self._api("void", "Py_DecRef", f"ptr {each}")

    # Statements

    def _block(self, block: list[ast.stmt]) -> None:
        for statement in block:
            match statement:
                case ast.Assign([ast.Name(pointer)], ast.Call(ast.Name(kind), [ast.Name() as held])) if (
                    kind in _POINTERS
                ):
                    self._point(pointer, _POINTERS[kind], held)
                case ast.Assign([ast.Name(variable)], value) if variable in self._numbers:
                    self._add(f"store i64 {self._number(value)}, ptr {self._word(variable)}")
                case ast.Assign([ast.Name(variable)], value):
                    self._store(variable, self._object(value))
                case ast.Assign([ast.Subscript(ast.Name(pointer), index)], value) if (
                    pointer in self._pointers
                ):
                    number, (kind, item) = self._number(value), self._item(pointer, index)
                    self._add(f"store {kind} {self._do(f'trunc i64 {number} to {kind}')}, ptr {item}")
                case ast.Assign([ast.Subscript(table, index)], value):
                    self._using("i32", "PyObject_SetItem", [*map(self._object, (table, index, value))])
                case ast.Assign([ast.Attribute(owner, name)], value):
                    self._using("i32", "PyObject_SetAttr", [*map(self._object, (owner, _text(name), value))])
                case ast.If(test, body, orelse):
                    yes, no, after = self._label(), self._label(), self._label()
                    self._branch(test, yes, no)
                    self._part(yes, body, after)
                    self._part(no, orelse, after)
                    self._add(f"{after}:")
                case ast.While(test, body):
                    top, yes, after = self._label(), self._label(), self._label()
                    self.lines += [f"br label %{top}", f"{top}:"]
                    self._branch(test, yes, after)
                    self._part(yes, body, top)
                    self._add(f"{after}:")
                case ast.Expr(value):
                    self._release(self._object(value))
                case ast.Return(ast.expr() as value):
                    self.lines += [f"ret ptr {self._object(value)}", f"{self._label()}:"]
                case ast.Pass():
                    pass
                case _:
                    raise NotImplementedError(f"Can't compile: {ast.unparse(statement)}")

    def _part(self, label: str, block: list[ast.stmt], onward: str) -> None:
        self._add(f"{label}:")
        self._block(block)
        self._add(f"br label %{onward}")

    def _slot(self, variable: str) -> list[str]:
        """The arguments that find it in `_objects`."""
        if variable not in self._slots:
            self._slots[variable] = len(self._objects)
            self._objects.append(None)
        return [f"ptr {_at(id(self._objects))}", f"i64 {self._slots[variable]}"]

    def _store(self, variable: str, value: str) -> None:
        self._api("i32", "PyList_SetItem", *self._slot(variable), f"ptr {value}")  # which takes the reference

    def _point(self, pointer: str, item_bytes: int, held: ast.Name) -> None:
        if held.id not in self._locals:
            view = memoryview(self._globals[held.id]).cast("B")  # while this lasts, the array can't move
            self.kept.append(view)
            address = ctypes.addressof(ctypes.c_char.from_buffer(view)) if view else 0
            self._pointers[pointer] = item_bytes, _at(address), str(len(view) // item_bytes)
            return
        self._pointers[pointer] = item_bytes, "", ""
        self._using("i32", "PyObject_GetBuffer", [self._object(held)], "ptr %buffer", "i32 0")
        self._add(f"store ptr {self._do('load ptr, ptr %buffer')}, ptr {self._word(pointer)}")
        length = self._do(f"load i64, ptr {self._do('getelementptr i64, ptr %buffer, i64 2')}")
        self._add(
            f"store i64 {self._do(f'udiv i64 {length}, {item_bytes}')}, ptr {self._word(pointer + ' size')}"
        )
        self._api("void", "PyBuffer_Release", "ptr %buffer")  # the variable keeps the array

    # Expressions

    def _item(self, pointer: str, index: ast.expr) -> tuple[str, str]:
        """Its type and address."""
        item_bytes, address, size = self._pointers[pointer]
        at, kind = self._number(index), f"i{8 * item_bytes}"
        size = size or self._do(f"load i64, ptr {self._word(pointer + ' size')}")
        if not (at.isdigit() and size.isdigit() and int(at) < int(size)):
            self._require(self._do(f"icmp ult i64 {at}, {size}"), "outside")
        address = address or self._do(f"load ptr, ptr {self._word(pointer)}")
        return kind, self._do(f"getelementptr {kind}, ptr {address}, i64 {at}")

    def _is_number(self, expression: ast.expr) -> bool:
        match expression:
            case ast.Name(name) | ast.Subscript(ast.Name(name)):
                return name in (self._numbers if isinstance(expression, ast.Name) else self._pointers)
            case ast.Constant(value):
                return type(value) is int
            case ast.Call(ast.Name("int")):
                return True
        return isinstance(expression, ast.BinOp | ast.UnaryOp | ast.Compare)

    def _number(self, expression: ast.expr) -> str:
        if not self._is_number(expression):
            found = self._using("i64", "PyLong_AsLongLong", [self._object(expression)])
            odd, after = self._label(), self._label()
            self.lines += [
                f"br i1 {self._do(f'icmp eq i64 {found}, -1')}, label %{odd}, label %{after}",
                f"{odd}:",
            ]
            self._require(self._do(f"icmp eq ptr {self._api('ptr', 'PyErr_Occurred')}, null"))
            self.lines += [f"br label %{after}", f"{after}:"]
            return found
        match expression:
            case ast.Constant(value):
                return str(value)
            case ast.Name(variable):
                return self._do(f"load i64, ptr {self._word(variable)}")
            case ast.Call(_, [value]):
                return self._number(value)
            case ast.Subscript(ast.Name(pointer), index):
                kind, item = self._item(pointer, index)
                return self._do(f"zext {kind} {self._do(f'load {kind}, ptr {item}')} to i64")
            case ast.UnaryOp(ast.USub() | ast.Invert() as sign, value):
                return self._do(f"sub i64 {-isinstance(sign, ast.Invert)}, {self._number(value)}")
            case ast.BinOp(left, ast.FloorDiv() | ast.Mod() as op, right):
                return self._divide(self._number(left), self._number(right))[isinstance(op, ast.Mod)]
            case ast.BinOp(left, op, right):
                return self._do(f"{_ARITHMETIC[type(op)]} i64 {self._number(left)}, {self._number(right)}")
            case ast.Compare():
                return self._do(f"zext i1 {self._truth(expression)} to i64")
        raise NotImplementedError(f"Can't compile: {ast.unparse(expression)}")

    def _divide(self, left: str, right: str) -> tuple[str, str]:
        """As `divmod`. The machine rounds towards zero, and Python down."""
        self._require(self._do(f"icmp ne i64 {right}, 0"), "by_zero")
        quotient = self._do(f"sdiv i64 {left}, {right}")
        rest = self._do(f"sub i64 {left}, {self._do(f'mul i64 {quotient}, {right}')}")
        differ = self._do(f"icmp slt i64 {self._do(f'xor i64 {rest}, {right}')}, 0")
        is_over = self._do(f"and i1 {differ}, {self._do(f'icmp ne i64 {rest}, 0')}")
        quotient = self._do(f"sub i64 {quotient}, {self._do(f'zext i1 {is_over} to i64')}")
        return quotient, self._do(f"sub i64 {left}, {self._do(f'mul i64 {quotient}, {right}')}")

    def _object(self, expression: ast.expr) -> str:
        if self._is_number(expression):
            make = "PyBool_FromLong" if isinstance(expression, ast.Compare) else "PyLong_FromLongLong"
            return self._api("ptr", make, f"i64 {self._number(expression)}")
        match expression:
            case ast.Constant(value):
                found = self._address(value)
            case ast.Name(variable) if variable in self._locals:
                found = self._api("ptr", "PyList_GetItem", *self._slot(variable))
            case ast.Name(variable):
                found = self._address(self._globals[variable])
            case ast.Attribute(owner, name):
                return self._using(
                    "ptr", "PyObject_GetAttr", [self._object(owner), self._object(_text(name))]
                )
            case ast.Subscript(table, index):
                return self._using("ptr", "PyObject_GetItem", [self._object(table), self._object(index)])
            case ast.Call(function, arguments, []):
                called, values = self._object(function), [*map(self._object, arguments)]
                packed = self._api("ptr", "PyTuple_New", f"i64 {len(values)}")
                for at, value in enumerate(values):
                    self._api("i32", "PyTuple_SetItem", f"ptr {packed}", f"i64 {at}", f"ptr {value}")
                return self._using("ptr", "PyObject_CallObject", [called, packed])
            case _:
                raise NotImplementedError(f"Can't compile: {ast.unparse(expression)}")
        self._api("void", "Py_IncRef", f"ptr {found}")
        return found

    def _truth(self, test: ast.expr) -> str:
        match test:
            case ast.Compare(left, [ast.Is() | ast.IsNot() as op], [right]):
                self._release(*(both := [self._object(left), self._object(right)]))
                return self._do(f"icmp {'eq' if isinstance(op, ast.Is) else 'ne'} ptr {', '.join(both)}")
            case ast.Compare(left, [op], [right]) if self._is_number(left) and self._is_number(right):
                return self._do(
                    f"icmp {_COMPARISONS[type(op)]} i64 {self._number(left)}, {self._number(right)}"
                )
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as op], [right]):
                both = [self._object(left), self._object(right)]
                found = self._using("i32", "PyObject_RichCompareBool", both, f"i32 {_PY_EQ}")
                return self._do(f"icmp eq i32 {found}, {int(isinstance(op, ast.Eq))}")
            case ast.Compare(left, [ast.In() | ast.NotIn() as op], [right]):
                found = self._using("i32", "PySequence_Contains", [self._object(right), self._object(left)])
                return self._do(f"icmp eq i32 {found}, {int(isinstance(op, ast.In))}")
            case ast.Compare():
                raise NotImplementedError(f"Can't compile: {ast.unparse(test)}")
        if self._is_number(test):
            return self._do(f"icmp ne i64 {self._number(test)}, 0")
        return self._do(f"icmp ne i32 {self._using('i32', 'PyObject_IsTrue', [self._object(test)])}, 0")

    def _branch(self, test: ast.expr, yes: str, no: str) -> None:
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                self._branch(operand, no, yes)
            case ast.BoolOp(kind, [*firsts, last]):
                for part in firsts:
                    onward = self._label()
                    self._branch(part, *((onward, no) if isinstance(kind, ast.And) else (yes, onward)))
                    self._add(f"{onward}:")
                self._branch(last, yes, no)
            case _:
                self._add(f"br i1 {self._truth(test)}, label %{yes}, label %{no}")


def _at(address: int) -> str:
    return f"inttoptr (i64 {address} to ptr)"


def _text(name: str) -> ast.Constant:
    return ast.Constant(sys.intern(name))  # Python finds an attribute soonest by such a string
