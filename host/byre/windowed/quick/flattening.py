"""Turn a method and what it calls into one function, with all that the task fixes worked out beforehand.

This is a partial evaluator for the small part of Python that the firmware's hot path uses. It follows the
source statement by statement. What it can work out, it does; the rest it writes down. It knows the task's
numbers and tables, constants, and which object each attribute holds, but nothing that changes.
"""

import ast
import dis
import operator
from array import array
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, reduce
from itertools import count
from types import FunctionType, ModuleType
from typing import Any

from byre.windowed.quick import syntax
from byre.windowed.quick.syntax import Block, assign, holds, name, negated

_MOST_TURNS = 40  # of a loop that are written out; any more stay a loop
_MOST_STATEMENTS = 20_000  # after which no loop is written out
_HEAP_LOCKS = ("lock_heap", "unlock_heap")  # they only spare a board the search for a frame
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}


@dataclass
class _Scope:
    """Of one call that is being written out."""

    globals: dict[str, Any]
    variables: dict[str, str]  # each local's name in the output


@cache
def _parsed(source: str) -> tuple[ast.FunctionDef, set[str]]:
    """The function, and the variables that it assigns."""
    function = ast.parse(source).body[0]
    assert isinstance(function, ast.FunctionDef)
    return function, syntax.names(function.body, ast.Store)


@cache
def _reassigned(classes: tuple[type, ...]) -> set[str]:
    """The attributes that some method other than `__init__` assigns."""
    methods = [
        method for each in classes for method in vars(each).values() if isinstance(method, FunctionType)
    ]
    steps = (
        step for method in methods if method.__name__ != "__init__" for step in dis.get_instructions(method)
    )
    return {step.argval for step in steps if step.opname == "STORE_ATTR"}


class Flattened:
    """`function` uses the globals in `objects`. `paths` says how to reach each from the method's `owner`."""

    def __init__(
        self, method: Any, task: Any, sources: Mapping[Any, str], settled: Mapping[type, str], called: str
    ) -> None:
        self.objects: dict[str, Any] = {}
        self.paths: dict[str, str] = {}
        self.arrays: dict[str, str] = {}  # the variables that hold one, each with its annotation
        self._task, self._sources, self._settled, self._called = task, sources, settled, called
        self._tables = {id(each) for each in vars(task).values() if isinstance(each, array)}
        self._names: dict[int, str] = {}
        self._known: dict[str, ast.expr] = {}  # the variables that hold a constant or one of `objects` now
        self._scope, self._numbers, self._written = _Scope({}, {}), count(), 0
        self._block: Block = []
        self._fixed(method.__self__, "owner")
        parameters = [each.arg for each in _parsed(sources[method.__func__])[0].args.args[1:]]
        result = self._inline(method, [name(each) for each in parameters])
        self.function = _parsed.__wrapped__(f"def {called}({', '.join(parameters)}): pass")[0]
        self.function.body = syntax.without_unused([*self._block, ast.Return(result)])

    def _fixed(self, value: Any, path: str) -> ast.expr:
        if value is None or isinstance(value, (int, str, bytes)):
            return ast.Constant(value)
        if id(value) not in self._names:
            found = self._names[id(value)] = f"{self._called}{len(self._names)}"
            self.objects[found], self.paths[found] = value, path
        return name(self._names[id(value)])

    def _object(self, expression: ast.expr) -> Any:
        return self.objects.get(expression.id) if isinstance(expression, ast.Name) else None

    def _temporary(self) -> str:
        return f"t{next(self._numbers)}_"

    def _variable(self, local: str) -> str:
        return self._scope.variables.get(local, local)

    def _set(self, variable: str, value: ast.expr) -> None:
        self._block.append(assign(variable, value))
        self._known.pop(variable, None)
        if isinstance(value, ast.Constant) or self._object(value) is not None:
            self._known[variable] = value

    def _held(self, value: ast.expr) -> ast.expr:
        """The value as it is now, whatever is assigned later."""
        self._set(variable := self._temporary(), value)
        return self._known.get(variable, name(variable))

    # Statements

    def _run(self, block: Iterable[ast.stmt]) -> None:
        for statement in block:
            self._written += 1
            self._statement(statement)

    def _statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Expr(ast.Constant()) | ast.Pass():
                pass
            case ast.Expr(ast.Call(ast.Name(called))) if called in _HEAP_LOCKS:
                pass
            case ast.Try(body, [], [], [ast.Expr(ast.Call(ast.Name(called)))]) if called in _HEAP_LOCKS:
                self._run(body)
            case ast.Expr(value):
                self._held(self._value(value))
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                held = [self._held(self._value(each)) for each in values]
                for target, value in zip(targets, held, strict=True):
                    self._store(target, value)
            case ast.Assign([target], ast.IfExp(test, body, orelse)):
                self._branch(test, [assign(target, body)], [assign(target, orelse)])
            case ast.Assign([target], value):
                self._store(target, self._value(value))
            case ast.Assign(targets, value):
                value = self._held(self._value(value))
                for target in targets:
                    self._store(target, value)
            case ast.AugAssign(target, op, value) if not holds([target], ast.Call):
                self._store(target, self._value(ast.BinOp(target, op, value)))
            case ast.If(test, body, orelse):
                self._branch(test, body, orelse)
            case ast.While(test, body, []):
                self._loop(test, body, [])
            case ast.For(ast.Name() as target, ast.Call(ast.Name("range"), limits), body, []):
                start, stop, step = (*[ast.Constant(0)] * (len(limits) == 1), *limits, ast.Constant(1))[:3]
                step, at, end = self._value(step), self._temporary(), self._temporary()
                assert isinstance(step, ast.Constant) and isinstance(step.value, int) and step.value > 0
                self._run([assign(at, start), assign(end, stop)])
                onward = assign(at, ast.BinOp(name(at), ast.Add(), step))
                test = ast.Compare(name(at), [ast.Lt()], [name(end)])
                self._loop(test, [assign(target, name(at)), *body], [onward])
            case _:
                raise NotImplementedError(f"Can't flatten: {ast.unparse(statement)}")

    def _store(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Name):
            return self._set(self._variable(target.id), value)
        value = self._held(value) if holds([target], ast.Call) else value
        place = self._value(target)
        if not isinstance(place, (ast.Attribute, ast.Subscript)):
            raise NotImplementedError(f"Can't flatten: {ast.unparse(target)} is taken to be fixed")
        return self._block.append(assign(place, value))

    def _apart(self, block: Block) -> tuple[Block, dict[str, ast.expr]]:
        """Write out statements that may not run. Also returns what is known if they do."""
        outer, known = self._block, self._known
        self._block, self._known = [], dict(known)
        self._run(block)
        found = self._block, self._known
        self._block, self._known = outer, known
        return found

    def _branch(self, test: ast.expr, body: Block, orelse: Block) -> None:
        if isinstance(test := self._test(test), ast.Constant):
            return self._run(body if test.value else orelse)
        (body, if_so), (orelse, if_not) = self._apart(body), self._apart(orelse)
        self._known = {
            variable: value
            for variable, value in if_so.items()
            if (other := if_not.get(variable)) and (other is value or ast.dump(other) == ast.dump(value))
        }
        return self._block.append(ast.If(test, body, orelse))

    def _loop(self, test: ast.expr, body: Block, onward: Block) -> None:
        done = self._temporary()
        body = [assign(done, 0), *syntax.without_exits(body, ast.Continue, "", done), *onward]
        for _ in range(_MOST_TURNS):
            if not isinstance(now := self._test(test), ast.Constant) or self._written > _MOST_STATEMENTS:
                break
            if not now.value:
                return
            self._run(body)
        for local in syntax.names(body, ast.Store):
            self._known.pop(self._variable(local), None)
        length, test = len(self._block), self._test(test)
        if len(self._block) > length:
            raise NotImplementedError("Can't flatten: a loop's test is more than an expression")
        self._block.append(ast.While(test, self._apart(body)[0], []))

    def _inline(self, target: Any, arguments: list[ast.expr]) -> ast.expr:
        function = getattr(target, "__func__", target)
        if function is not target:
            arguments = [name(self._names[id(target.__self__)]), *arguments]
        tree, assigned = _parsed(self._sources[function])
        parameters, outer = tree.args.args, self._scope
        if left_out := len(parameters) - len(arguments):
            arguments = [*arguments, *map(ast.Constant, function.__defaults__[-left_out:])]
        prefix = function.__qualname__.replace(".", "_")
        variables = {local: f"{prefix}_{local}" for local in assigned}
        for parameter, argument in zip(parameters, arguments, strict=True):
            if isinstance(argument, ast.Name) and parameter.arg not in assigned:
                variables[parameter.arg] = argument.id
            else:
                self._set(variables.setdefault(parameter.arg, f"{prefix}_{parameter.arg}"), argument)
            if isinstance(kind := parameter.annotation, ast.Name) and kind.id.startswith("ptr"):
                self.arrays[variables[parameter.arg]] = kind.id
        result, done = self._temporary(), self._temporary()
        self._scope = _Scope(function.__globals__, variables)
        self._run([assign(done, 0), *syntax.without_exits(tree.body, ast.Return, result, done)])
        self._scope = outer
        for local in assigned:
            self._known.pop(variables[local], None)
        gives_none = ast.unparse(tree.returns or ast.Constant(None)) == "None"
        return ast.Constant(None) if gives_none else self._known.pop(result, name(result))

    # Expressions. Each returns what is left to work out, and may first write statements.

    def _values(self, expressions: Iterable[ast.expr]) -> list[ast.expr]:
        """Left to right: a value is put aside if a later one needs statements, which might change it."""
        found = [(self._value(each), len(self._block)) for each in expressions]
        values, end = [], len(self._block)
        for value, length in reversed(found):
            if length < end and not isinstance(value, (ast.Constant, ast.Name)):
                self._block.insert(length, assign(variable := self._temporary(), value))
                value = name(variable)
            values.append(value)
        return values[::-1]

    def _through(self, statements: Callable[[str], Block]) -> ast.expr:
        """The value that these statements leave in the variable that they are given."""
        self._run(statements(variable := self._temporary()))
        return self._known.pop(variable, name(variable))

    def _value(self, expression: ast.expr) -> ast.expr:
        match expression:
            case ast.Constant():
                return expression
            case ast.Name(local) if local in self._scope.globals and local not in self._scope.variables:
                module = f"__import__({self._scope.globals['__name__']!r}, None, None, ('_',))"
                return self._fixed(self._scope.globals[local], f"{module}.{local}")
            case ast.Name(local):
                return self._known.get(self._variable(local)) or name(self._variable(local))
            case ast.Attribute(owner, attribute):
                return self._attribute(self._value(owner), attribute)
            case ast.Subscript(table, index):
                return self._item(*self._values([table, index]))
            case ast.BinOp(left, op, right):
                left, right = self._values([left, right])
                if (
                    isinstance(op, (ast.Add, ast.Sub))
                    and isinstance(right, ast.Constant)
                    and right.value == 0
                ):
                    return left
                return _folded(ast.BinOp(left, op, right), op, left, right)
            case ast.Compare(left, [comparison], [right]):
                left, right = self._values([left, right])
                return _folded(ast.Compare(left, [comparison], [right]), comparison, left, right)
            case ast.UnaryOp(ast.Not()) | ast.Compare():
                return self._value(ast.IfExp(expression, ast.Constant(True), ast.Constant(False)))
            case ast.UnaryOp(sign, operand):
                operand = self._value(operand)
                return _folded(ast.UnaryOp(sign, operand), sign, operand)
            case ast.IfExp():
                return self._through(lambda result: [assign(result, expression)])
            case ast.BoolOp(kind, [first, *others]):
                goes_on = (lambda test: test) if isinstance(kind, ast.And) else negated
                rest = ast.BoolOp(kind, others) if others[1:] else others[0]
                return self._through(
                    lambda t: [assign(t, first), ast.If(goes_on(name(t)), [assign(t, rest)], [])]
                )
            case ast.NamedExpr(target, value):
                self._store(target, self._value(value))
                return self._value(target)
            case ast.Call(function, arguments, []):
                return self._call(function, arguments)
        raise NotImplementedError(f"Can't flatten: {ast.unparse(expression)}")

    def _attribute(self, owner: ast.expr, attribute: str) -> ast.expr:
        found = ast.Attribute(owner, attribute, ast.Load())
        if (held := self._object(owner)) is None:
            return found
        value = getattr(held, attribute)
        may_change = value is None or isinstance(value, (int, str, bytes)) or callable(value)
        may_change = may_change or attribute in _reassigned(type(held).__mro__)
        is_settled = any(attribute in self._settled.get(each, "").split() for each in type(held).__mro__)
        if may_change and not (is_settled or held is self._task or isinstance(held, ModuleType)):
            return found
        return self._fixed(value, ast.unparse(found))

    def _item(self, table: ast.expr, index: ast.expr) -> ast.expr:
        held = self._object(table)
        if isinstance(held, array) and isinstance(index, ast.Constant) and isinstance(index.value, int):
            if id(held) in self._tables and index.value < len(held):
                return ast.Constant(held[index.value])
            if index.value < 0:
                index = ast.Constant(index.value + len(held))
        return ast.Subscript(table, index, ast.Load())

    def _call(self, function: ast.expr, arguments: list[ast.expr]) -> ast.expr:
        match function, arguments:
            case ast.Name("min" | "max" as which), [first, second]:
                other, better = self._temporary(), ast.Lt() if which == "min" else ast.Gt()
                return self._through(
                    lambda t: [
                        assign(t, first),
                        assign(other, second),
                        ast.If(ast.Compare(name(other), [better], [name(t)]), [assign(t, name(other))], []),
                    ]
                )
            case ast.Name("abs"), [first]:
                return self._through(
                    lambda t: [
                        assign(t, first),
                        ast.If(
                            ast.Compare(name(t), [ast.Lt()], [ast.Constant(0)]),
                            [assign(t, ast.UnaryOp(ast.USub(), name(t)))],
                            [],
                        ),
                    ]
                )
        function, values = self._value(function), self._values(arguments)
        target = self._object(function)
        if isinstance(function, ast.Attribute) and (owner := self._object(function.value)) is not None:
            target = getattr(owner, function.attr)
        if getattr(target, "__func__", target) in self._sources:
            return self._inline(target, values)
        is_length = isinstance(function, ast.Name) and function.id == "len"
        if is_length and isinstance(held := self._object(values[0]), (array, bytearray)):
            return ast.Constant(len(held))
        return ast.Call(function, values, [])

    def _test(self, test: ast.expr) -> ast.expr:
        """An expression of which only the truth matters."""
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                found = self._test(operand)
                return ast.Constant(not found.value) if isinstance(found, ast.Constant) else negated(found)
            case ast.Compare(left, [_, _, *_] as ops, others) if not holds(others[:-1], ast.Call):
                links = zip([left, *others], ops, others, strict=False)
                return self._test(ast.BoolOp(ast.And(), [ast.Compare(a, [op], [b]) for a, op, b in links]))
            case ast.BoolOp(kind, parts):
                return self._all_or_any(kind, parts)
        return self._value(test)

    def _all_or_any(self, kind: ast.boolop, parts: list[ast.expr]) -> ast.expr:
        needs_all, length, known = isinstance(kind, ast.And), len(self._block), dict(self._known)
        left: list[ast.expr] = []
        for part in parts:
            before, found = len(self._block), self._test(part)
            if left and len(self._block) > before:  # its statements may run only if it is reached
                del self._block[length:]
                self._known = known
                return self._through(lambda t: _nested(t, parts, needs_all))
            if not isinstance(found, ast.Constant):
                left.append(found)
            elif bool(found.value) != needs_all:
                return ast.BoolOp(kind, [*left, found]) if holds(left, ast.Call) else found
        return ast.BoolOp(kind, left) if left[1:] else left[0] if left else ast.Constant(needs_all)


def _nested(result: str, parts: list[ast.expr], needs_all: bool) -> Block:
    """`and` or `or`, as one `if` inside another."""
    tests = parts if needs_all else [negated(part) for part in parts]
    last: ast.stmt = assign(result, int(needs_all))
    return [
        assign(result, int(not needs_all)),
        reduce(lambda s, test: ast.If(test, [s], []), tests[::-1], last),
    ]


def _folded(expression: ast.expr, op: ast.AST, *operands: ast.expr) -> ast.expr:
    values = [each.value for each in operands if isinstance(each, ast.Constant)]
    try:
        return ast.Constant(_OPERATORS[type(op)](*values)) if len(values) == len(operands) else expression
    except (ZeroDivisionError, ValueError):  # in a branch that is never taken
        return expression
