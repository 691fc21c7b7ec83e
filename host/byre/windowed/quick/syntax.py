"""Rewritings of Python's syntax that need to know no values."""

import ast
import inspect
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

Block = list[ast.stmt]


def source_of(function: Any) -> str:
    return textwrap.dedent(inspect.getsource(function))


def name(identifier: str) -> ast.Name:
    return ast.Name(identifier, ast.Load())


def assign(target: str | ast.expr, value: ast.expr | int) -> ast.Assign:
    place = ast.Name(target, ast.Store()) if isinstance(target, str) else target
    return ast.Assign([place], ast.Constant(value) if isinstance(value, int) else value, lineno=0)


def negated(test: ast.expr) -> ast.expr:
    return ast.UnaryOp(ast.Not(), test)


def nodes(parts: Sequence[ast.AST]) -> Iterator[Any]:
    return (node for part in parts for node in ast.walk(part))


def holds(parts: Sequence[ast.AST], kind: type[ast.AST]) -> bool:
    return any(isinstance(node, kind) for node in nodes(parts))


def names(parts: Sequence[ast.AST], use: type[ast.expr_context]) -> set[str]:
    """The variables that are read (`ast.Load`) or assigned (`ast.Store`)."""
    return {node.id for node in nodes(parts) if isinstance(node, ast.Name) and isinstance(node.ctx, use)}


def without_exits(block: Block, kind: type[ast.stmt], result: str, done: str) -> Block:
    """The same work with no `return`, or no `continue`: what would be skipped goes under an `if`."""

    def again(part: Block) -> Block:
        return without_exits(part, kind, result, done)

    for at, statement in enumerate(block):
        before, rest = block[:at], block[at + 1 :]
        if isinstance(statement, kind):
            value = getattr(statement, "value", None)
            return [*before, *([assign(result, value)] if value else []), assign(done, 1)]
        if isinstance(statement, ast.If) and holds([statement], kind):
            if isinstance(statement.body[-1], kind):
                return [
                    *before,
                    ast.If(statement.test, again(statement.body), again(statement.orelse + rest)),
                ]
            first = ast.If(statement.test, again(statement.body), again(statement.orelse))
            return [*before, first, ast.If(negated(name(done)), again(rest), [])]
    return block


def without_unused(block: Block) -> Block:
    """Drops the assignments that nothing reads, and the `if`s that this leaves empty."""

    def kept(part: Block) -> Iterator[ast.stmt]:
        for statement in part:
            match statement:
                case ast.Assign([ast.Name(variable)], value) if variable not in read:
                    if holds([value], ast.Call):
                        yield ast.Expr(value)
                case ast.If(test, body, orelse):
                    body, orelse = list(kept(body)), list(kept(orelse))
                    if body or orelse:
                        yield ast.If(test, body, orelse) if body else ast.If(negated(test), orelse, [])
                    elif holds([test], ast.Call):
                        yield ast.If(test, [ast.Pass()], [])
                case ast.While(test, body):
                    yield ast.While(test, list(kept(body)) or [ast.Pass()], [])
                case _:
                    yield statement

    read = names(block, ast.Load)
    while True:
        block = list(kept(block))
        if read == (read := names(block, ast.Load)):
            return block
