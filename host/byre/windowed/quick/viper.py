"""A flattened function in the form that MicroPython's viper takes, for a 64-bit PC.

Viper keeps numbers in machine words and reads arrays through pointers, but converts nothing by itself.
"""

import ast
from array import array

from byre.windowed.quick.flattening import Flattened
from byre.windowed.quick.syntax import Block, assign, name, negated, nodes

_POINTERS = {"B": "ptr8", "H": "ptr16", "I": "ptr32"}
_LITERALS = range(-(1 << 30), 1 << 30)  # to viper, any other is an object
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def typed(flat: Flattened) -> tuple[ast.FunctionDef, set[str]]:
    """The function, in which the global `nothing` is None, and those of its variables that are numbers."""
    function, typing = flat.function, _Typing(flat)
    body = typing.block(function.body)
    given = {*flat.objects, *(each.arg for each in function.args.args)}
    function.body = [*map(typing.pointer, sorted(typing.indexed & given)), *body]
    if isinstance(last := body[-1], ast.Return) and last.value and typing.is_number(last.value):
        function.returns, last.value = name("int"), _cast("int", last.value)
    function.decorator_list = [ast.Attribute(name("micropython"), "viper", ast.Load())]
    return function, typing.numbers


def _cast(kind: str, value: ast.expr) -> ast.expr:
    return ast.Call(name(kind), [value], [])


class _Typing:
    def __init__(self, flat: Flattened) -> None:
        self._kinds = flat.arrays | {
            variable: _POINTERS[getattr(held, "typecode", "B")]
            for variable, held in flat.objects.items()
            if isinstance(held, (array, bytearray))
        }
        everything = list(nodes(flat.function.body))
        tables = (node.value for node in everything if isinstance(node, ast.Subscript))
        self.indexed = {each.id for each in tables if isinstance(each, ast.Name)} & set(self._kinds)
        # A variable is a number if anything that is assigned to it is.
        self.numbers: set[str] = set()
        stores = [(node.targets[0], node.value) for node in everything if isinstance(node, ast.Assign)]
        left = [(target.id, value) for target, value in stores if isinstance(target, ast.Name)]
        while found := {variable for variable, value in left if self.is_number(value)}:
            self.numbers |= found
            left = [each for each in left if each[0] not in found]

    def pointer(self, variable: str) -> ast.stmt:
        return assign(f"{variable}_at", _cast(self._kinds[variable], name(variable)))

    def block(self, block: Block) -> Block:
        out: Block = []
        for statement in block:
            match statement:
                case ast.Assign([target], value):
                    convert = self._number if self.is_number(target) else self._value
                    out.append(assign(self._value(target), convert(value)))
                    if isinstance(target, ast.Name) and target.id in self.indexed:
                        out.append(self.pointer(target.id))
                case ast.If(test, body, orelse):
                    out.append(ast.If(self._value(test), self.block(body), self.block(orelse)))
                case ast.While(test, body):
                    out.append(ast.While(self._value(test), self.block(body), []))
                case ast.Expr(value):
                    out.append(ast.Expr(self._value(value)))
                case _:
                    out.append(statement)
        return out

    def is_number(self, expression: ast.expr) -> bool:
        match expression:
            case ast.Constant(int() as value):
                return value in _LITERALS
            case ast.Name(variable):
                return variable in self.numbers
            case ast.Subscript(ast.Name(table)):
                return table in self.indexed
            case ast.Compare(left, [op], [right]) if not isinstance(op, _ORDERINGS):
                return self.is_number(left) or self.is_number(right)
        return isinstance(expression, (ast.BinOp, ast.UnaryOp, ast.Compare))

    def _number(self, expression: ast.expr) -> ast.expr:
        if isinstance(expression, ast.Constant) and isinstance(expression.value, bool):
            return ast.Constant(int(expression.value))
        is_ready = self.is_number(expression) and not isinstance(expression, ast.Compare)
        return self._value(expression) if is_ready else _cast("int", self._value(expression))

    def _value(self, expression: ast.expr) -> ast.expr:
        match expression:
            case ast.Subscript(ast.Name(table), index) if table in self.indexed:
                return ast.Subscript(name(f"{table}_at"), self._number(index), ast.Load())
            case ast.Subscript(table, index):
                return ast.Subscript(self._value(table), self._value(index), ast.Load())
            case ast.BinOp(left, op, right):
                return ast.BinOp(self._number(left), op, self._number(right))
            case ast.UnaryOp(ast.Not(), operand):
                return negated(self._value(operand))
            case ast.UnaryOp(sign, operand):
                return ast.UnaryOp(sign, self._number(operand))
            case ast.Compare(left, ops, [right]) if self.is_number(expression):
                return ast.Compare(self._number(left), ops, [self._number(right)])
            case ast.Compare(left, ops, [ast.Constant(None)]):  # to viper, that literal is no object
                return ast.Compare(self._value(left), ops, [name("nothing")])
            case ast.Compare(left, ops, [right]):
                return ast.Compare(self._value(left), ops, [self._value(right)])
            case ast.BoolOp(kind, parts):
                return ast.BoolOp(kind, [*map(self._value, parts)])
            case ast.Call(function, arguments):
                return ast.Call(function, [*map(self._value, arguments)], [])
        return expression
