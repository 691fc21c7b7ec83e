"""Read a firmware module for the linker: what it defines, and what it takes from other modules."""

import ast
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from byre.errors import ByreError

PACKAGE = "byre_node"
FOR_THE_COMPILER = {"const", "micropython", "ptr8", "ptr16", "ptr32", "TYPE_CHECKING", "__all__"}

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Scope = Function | Comprehension | ast.ClassDef
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class LinkError(ByreError):
    def __init__(self, module: str, node: ast.AST, problem: str) -> None:
        super().__init__(f"{module}, line {getattr(node, 'lineno', 1)}, can't be linked: {problem}.")


@dataclass
class Source:
    """`tree` lacks the constants, the firmware's imports and whatever is only for a type checker."""

    name: str
    tree: ast.Module
    imports: dict[str, tuple[str, str]] = field(default_factory=dict)  # alias: module, and a name or ""
    outside: dict[str, str] = field(default_factory=dict)  # alias: its import, from outside the firmware
    constants: dict[str, object] = field(default_factory=dict)
    defined: set[str] = field(default_factory=set)
    other_names: set[str] = field(default_factory=set)  # those that a global from elsewhere must not become
    has_machine_code: bool = False


def is_viper(node: ast.AST) -> bool:
    return any(ast.unparse(each) == "micropython.viper" for each in getattr(node, "decorator_list", ()))


def is_own(module: str | None) -> bool:
    return (module or "").partition(".")[0] == PACKAGE


def read(name: str, text: str, known: Mapping[str, str]) -> Source:
    source = Source(name, ast.parse(text))
    statements = source.tree.body[::-1]
    body: list[ast.stmt] = []
    while statements:
        match statements.pop():
            case ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=otherwise):
                statements += otherwise[::-1]
            case ast.ImportFrom(module=str(module), names=names) if is_own(module) and names[0].name != "*":
                for alias in names:
                    whole = f"{module}.{alias.name}"
                    target = (whole, "") if whole in known else (module, alias.name)
                    name_here = alias.asname or alias.name
                    if alias.asname == alias.name:  # exported on purpose, so the module must have it
                        name_here = f"_exported_{alias.name}"
                        body += ast.parse(f"{alias.name} = {name_here}").body
                    source.imports[name_here] = target
            case ast.Assign(
                targets=[ast.Name(id=target)], value=ast.Call(func=ast.Name(id="const"), args=[value])
            ):
                try:
                    source.constants[target] = ast.literal_eval(value)
                except ValueError:
                    raise LinkError(name, value, f"give {target} as a plain literal") from None
            case ast.Assign(targets=[ast.Name(id=target), *_]) if target in FOR_THE_COMPILER:
                pass
            case statement:
                body.append(statement)
    source.tree.body = body
    for node in sorted(in_scope(source.tree), key=lambda node: getattr(node, "lineno", 0)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            origin = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
            source.outside |= {
                _bound_by(alias): f"{origin}import {ast.unparse(alias)}" for alias in node.names
            }
    source.defined = bound_in(source.tree) - source.outside.keys() - FOR_THE_COMPILER
    nodes = list(ast.walk(source.tree))
    _check(source, nodes)
    scopes = [node for node in nodes if isinstance(node, Scope)]
    late = [node for node in nodes if isinstance(node, ast.ImportFrom) and is_own(node.module)]
    imported = {alias.name for node in late for alias in node.names if not alias.asname}
    source.other_names = {name for scope in scopes for name in bound_in(scope)} - imported | {*source.outside}
    source.has_machine_code = any(map(is_viper, scopes))
    for scope in scopes:
        _split_assignments(scope)
    return source


def in_scope(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a module, class, function or comprehension, without those of the scopes inside it."""
    waiting = list(ast.iter_child_nodes(scope))
    while waiting:
        node = waiting.pop()
        yield node
        if not isinstance(node, Scope):
            waiting += ast.iter_child_nodes(node)
        elif isinstance(node, Comprehension):  # `:=` there binds in the scope around it
            yield from (each.target for each in ast.walk(node) if isinstance(each, ast.NamedExpr))


@functools.lru_cache(maxsize=1024)
def bound_in(scope: ast.AST) -> set[str]:
    """The names that are this scope's own."""
    names, shared = set(), set()
    for node in in_scope(scope):
        match node:
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.arg(arg=name):
                names.add(name)
            case ast.ExceptHandler(name=str(name)):
                names.add(name)
            case ast.alias():
                names.add(_bound_by(node))
            case ast.Nonlocal(names=outer):
                shared.update(outer)
            case _ if isinstance(node, Definition):
                names.add(node.name)
    return names - shared


def _bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _split_assignments(function: ast.AST) -> None:
    """`a, b = x, y` makes a tuple on the heap. It becomes two statements where nothing could tell."""
    inner = (node for node in in_scope(function) if isinstance(node, Scope))
    private = bound_in(function) - {name for scope in inner for name in _names(scope)}

    def split(statement: ast.stmt) -> list[ast.stmt]:
        match statement:
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values) as whole):
                names = {target.id for target in targets if isinstance(target, ast.Name)}
                is_plain = not any(isinstance(value, ast.Starred) for value in values)
                if (
                    is_plain
                    and len(names) == len(targets) == len(values)
                    and names <= private - _names(whole)
                ):
                    pairs = zip(targets, values, strict=True)
                    return [
                        ast.copy_location(ast.Assign([target], value), statement) for target, value in pairs
                    ]
            case ast.If() | ast.For() | ast.While():  # but not `try` or `with`, which could see half of it
                statement.body, statement.orelse = split_all(statement.body), split_all(statement.orelse)
        return [statement]

    def split_all(body: list[ast.stmt]) -> list[ast.stmt]:
        return [each for statement in body for each in split(statement)]

    if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
        function.body = split_all(function.body)


def _names(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _check(source: Source, nodes: list[ast.AST]) -> None:
    for node in nodes:
        match node:
            case ast.Global():
                raise LinkError(source.name, node, "keep the value in an object, as `global` is not followed")
            case ast.Import(names=names) if any(is_own(alias.name) for alias in names):
                raise LinkError(source.name, node, f"write it as `from {PACKAGE}... import name`")
            case ast.ImportFrom(level=level, names=names) if level or names[0].name == "*":
                raise LinkError(source.name, node, "name the module in full, and each thing taken from it")
    if twice := (source.defined | source.outside.keys()) & {*source.constants, *source.imports}:
        raise LinkError(source.name, source.tree, f"{min(twice)} is both assigned, and imported or constant")
