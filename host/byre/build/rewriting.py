"""Rewrite one firmware module for the linker.

Constants are written in and annotations dropped. The modules have yet to be sorted into files, so each global
name becomes a mark that says which module defines it. A function that runs `seldom` is taken out.
"""

import ast
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from byre.build import sources
from byre.build.sources import FOR_THE_COMPILER, PACKAGE, Comprehension, LinkError, Source

MARK = re.compile("\0([^\0]+):([^\0]+)\0")
LATE_MARK = re.compile("from \1([^\1]+):([^\1]+)\1 import _")  # an import inside a function
IMPORTS_MARK = "\2"  # where a function that was taken out imports its global names


@dataclass
class Seldom:
    """A function that was taken out. `outside` are the imports that it needs from outside the firmware."""

    text: str
    outside: list[str]


class Rewriter(ast.NodeTransformer):
    """`seldom` has each file's functions so far. A stand-in calls one by its place there."""

    def __init__(
        self,
        source: Source,
        read: Callable[[str], Source | None],
        omitted: Collection[str],
        seldom: dict[str, list[Seldom]],
    ) -> None:
        self._source, self._read, self._omitted, self._seldom = source, read, omitted, seldom
        self._locals: set[str] = set()  # of the functions around
        self._members: set[str] = set()  # of the class whose body this is
        self._bases: list[ast.expr] = []
        self.taken_out: list[Seldom] = []

    def visit_Name(self, node: ast.Name) -> ast.expr:
        source, name = self._source, node.id
        is_global = name in source.constants or name in source.defined or name in source.imports
        if name in self._members and is_global and isinstance(node.ctx, ast.Load):
            raise LinkError(source.name, node, f"{name} is both the class's and the module's; rename one")
        if not is_global or name in self._locals or name in self._members or name in FOR_THE_COMPILER:
            return node
        return self._global(node, *source.imports.get(name, (source.name, name)))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.value.id not in self._locals | self._members:
            module, name = self._source.imports.get(node.value.id, ("", "?"))
            if not name:
                if not isinstance(node.ctx, ast.Load):
                    raise LinkError(self._source.name, node, f"it changes {module} from outside")
                return self._global(node, module, node.attr)
        return self.generic_visit(node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | list[ast.stmt]:
        """The firmware's own are inside a function, and so wait until they are needed."""
        if not (node.module and sources.is_own(node.module)):
            return node
        statements: list[ast.stmt] = []
        for alias in node.names:
            source, name = self._resolve(node, node.module, alias.name)
            if name in source.constants:
                raise LinkError(self._source.name, node, f"import the constant {name} at the top")
            taken = [ast.alias("_", alias.asname or alias.name)]
            statements.append(ast.ImportFrom(f"\1{source.name}:{name}\1", taken, 0))
        return statements

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value is None:
            return ast.Pass()
        return ast.Assign([self.visit(node.target)], self.visit(node.value), lineno=0)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self._rename(node)
        node.bases = self._bases = [self.visit(base) for base in node.bases]
        node.body = self._inside(node.body, self._locals, sources.bound_in(node))
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        if not self._locals | self._members and f"{self._source.name}.{node.name}" in self._omitted:
            return ast.Pass()
        name, occasion = node.name, _occasion(node)
        self._rename(node)
        if not sources.is_viper(node):  # whose annotations are its types
            node.returns = None
            for argument in (each for each in ast.walk(node.args) if isinstance(each, ast.arg)):
                argument.annotation = None
        self._visit_defaults(node.args)
        node.body = self._inside(node.body, self._locals | sources.bound_in(node), set())
        return self._take_out(node, name, occasion) if occasion else node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        self._visit_defaults(node.args)
        node.body = self._inside([node.body], self._locals | sources.bound_in(node), set())[0]
        return node

    def visit_ListComp(self, node: Comprehension) -> ast.AST:
        first = node.generators[0]
        over, first.iter = self.visit(first.iter), ast.Constant(None)  # it belongs to the scope around
        around = self._locals, self._members
        self._locals, self._members = self._locals | sources.bound_in(node), set()
        self.generic_visit(node)
        (self._locals, self._members), first.iter = around, over
        return node

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def _inside(self, body: Sequence[ast.AST], local: set[str], members: set[str]) -> list:  # type: ignore[type-arg]
        around = self._locals, self._members
        self._locals, self._members = local, members
        holder = ast.Module(list(body), [])  # type: ignore[arg-type]
        self.generic_visit(holder)
        self._locals, self._members = around
        return holder.body

    def _visit_defaults(self, arguments: ast.arguments) -> None:
        arguments.defaults = [self.visit(default) for default in arguments.defaults]
        arguments.kw_defaults = [default and self.visit(default) for default in arguments.kw_defaults]

    def _rename(self, node: sources.Definition) -> None:
        node.decorator_list = [self.visit(decorator) for decorator in node.decorator_list]
        if node.name not in self._locals | self._members and node.name in self._source.defined:
            node.name = f"\0{self._source.name}:{node.name}\0"

    def _global(self, node: ast.Name | ast.Attribute, module: str, name: str) -> ast.expr:
        source, name = self._resolve(node, module, name)
        if name in source.constants:
            return ast.parse(repr(source.constants[name]), mode="eval").body
        return ast.Name(f"\0{source.name}:{name}\0", node.ctx)

    def _resolve(self, node: ast.AST, module: str, name: str) -> tuple[Source, str]:
        """The module that defines what is taken from `module`, and its name there."""
        user = self._source.name
        if not name:
            raise LinkError(user, node, f"it uses the module {module} as a value")
        if not (source := self._read(module)):
            raise LinkError(user, node, f"there is no module {module} with code in it")
        if name in source.imports:
            return self._resolve(node, *source.imports[name])
        if name not in source.defined and name not in source.constants and name not in source.outside:
            raise LinkError(user, node, f"{module} has no {name}")
        return source, name

    def _take_out(self, node: ast.FunctionDef | ast.AsyncFunctionDef, name: str, occasion: str) -> ast.AST:
        """Returns its stand-in."""
        inner = [each for statement in node.body for each in ast.walk(statement)]
        if node.decorator_list or self._locals or any(isinstance(each, sources.Function) for each in inner):
            problem = "a function that runs seldom has no other decorator, and no function in or around it"
            raise LinkError(self._source.name, node, problem)
        if any(
            not isinstance(each, ast.Constant | None) for each in node.args.defaults + node.args.kw_defaults
        ):
            raise LinkError(self._source.name, node, "a function that runs seldom has only literal defaults")
        for each in inner:
            match each:
                case ast.Call(func=ast.Attribute(value=ast.Call(func=ast.Name(id="super"))) as method):
                    method.value = self._bases[0]
                    each.args.insert(0, ast.Name(node.args.args[0].arg))
        used = {each.id for each in inner if isinstance(each, ast.Name)} - sources.bound_in(node)
        outside = [self._source.outside[alias] for alias in sorted(used & self._source.outside.keys())]
        shown, node.name = node.name, name
        node.body.insert(0, ast.Expr(ast.Name(IMPORTS_MARK)))
        file = f"{PACKAGE}._for_{occasion}"
        functions = self._seldom.setdefault(file, [])
        functions.append(Seldom(ast.unparse(node), outside))
        self.taken_out.append(functions[-1])
        stand_in = ast.parse(f"def _(*a, **k): return _({file!r}, {len(functions) - 1}, a, k)").body[0]
        stand_in.name = shown  # type: ignore[attr-defined]
        stand_in.body[0].value.func.id = f"\0{PACKAGE}.compat:call_seldom\0"  # type: ignore[attr-defined]
        return stand_in


def _occasion(node: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    """Take off its `seldom` decorator, if it has one."""
    for decorator in node.decorator_list:
        match decorator:
            case ast.Call(func=ast.Name(id="seldom"), args=[ast.Constant(value=str(occasion))]):
                node.decorator_list.remove(decorator)
                return occasion
    return ""
