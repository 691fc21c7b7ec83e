"""Rewrite one firmware module for the linker.

Constants are written in and annotations dropped. The modules have yet to be sorted into files, so each global
name becomes a mark that says which module defines it. A function that runs `seldom` is taken out.
"""

import ast
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from byre.build import sources
from byre.build.sources import FOR_THE_COMPILER, PACKAGE, Comprehension, LinkError, Source

MARK = re.compile("\0([^\0]+):([^\0]+)\0")
LATE_MARK = re.compile("\1([^\1]+):([^\1]+)\1")  # an import inside a function
PLACE_MARK = re.compile("\2(\\d+)\2, (a, k|a)")  # in a stand-in, before what it passes on
_BORROW, _CALL = (f"\0{PACKAGE}.paging:{name}\0" for name in ("borrow", "call_seldom"))


class Rewriter(ast.NodeTransformer):
    """Functions are taken out into `seldom`, and a stand-in calls each by its place there.

    `keywords` are the names by which any caller passes an argument.
    """

    def __init__(
        self,
        source: Source,
        read: Callable[[str], Source | None],
        omitted: Collection[str],
        seldom: list[str],
        keywords: Collection[str],
    ) -> None:
        self._source, self._read, self._omitted = source, read, omitted
        self._seldom, self._keywords = seldom, keywords
        self._locals: set[str] = set()  # of the functions around
        self._members: set[str] = set()  # of the class whose body this is
        self._classes: list[str] = []
        self._bases: list[ast.expr] = []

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
            taken = ast.Name(f"{_BORROW}(\1{source.name}:{name}\1")
            statements.append(ast.Assign([ast.Name(alias.asname or alias.name)], taken, lineno=0))
        return statements

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value is None:
            return ast.Pass()
        return ast.Assign([self.visit(node.target)], self.visit(node.value), lineno=0)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self._classes.append(node.name)
        self._rename(node)
        node.bases = self._bases = [self.visit(base) for base in node.bases]
        node.body = self._inside(node.body, self._locals, sources.bound_in(node))
        self._classes.pop()
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        if not self._locals and ".".join([self._source.name, *self._classes, node.name]) in self._omitted:
            return ast.Pass()
        name, decorators = node.name, node.decorator_list
        node.decorator_list = [each for each in decorators if ast.unparse(each) != "seldom"]
        is_seldom = len(node.decorator_list) < len(decorators)
        self._rename(node)
        if not sources.is_viper(node):  # whose annotations are its types
            node.returns = None
            for argument in (each for each in ast.walk(node.args) if isinstance(each, ast.arg)):
                argument.annotation = None
        self._visit_defaults(node.args)
        node.body = self._inside(node.body, self._locals | sources.bound_in(node), set())
        return self._take_out(node, name) if is_seldom else node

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

    def _take_out(self, node: ast.FunctionDef | ast.AsyncFunctionDef, name: str) -> ast.AST:
        """Returns its stand-in."""
        if node.decorator_list or self._locals:
            problem = "a function that runs seldom has no other decorator, and is in no other function"
            raise LinkError(self._source.name, node, problem)
        defaults = [each for each in node.args.defaults + node.args.kw_defaults if each]
        if any(not isinstance(each, ast.Constant) for each in defaults):
            raise LinkError(self._source.name, node, "a function that runs seldom has only literal defaults")
        inner = list(ast.walk(node))
        for each in inner:
            match each:
                case ast.Call(func=ast.Attribute(value=ast.Call(func=ast.Name(id="super"))) as method):
                    method.value = self._bases[0]
                    each.args.insert(0, ast.Name(node.args.args[0].arg))
        used = {each.id for each in inner if isinstance(each, ast.Name)}
        outside = [self._source.outside[alias] for alias in sorted(used & self._source.outside.keys())]
        shown, node.name = node.name, name  # which tracebacks give
        # Its own name is deleted, or it could hide a built-in from its body.
        self._seldom.append("\n".join([ast.unparse(node), f"function = {name}", f"del {name}", *outside]))
        by_name = node.args.kwarg or any(
            isinstance(each, ast.arg) and each.arg in self._keywords for each in inner
        )
        taken, passed = ("*a, **k", "a, k") if by_name else ("*a", "a")
        place = len(self._seldom) - 1
        stand_in: Any = ast.parse(f"def _({taken}): return _(_, {passed})").body[0]
        stand_in.body[0].value.args[0].id = f"\2{place}\2"
        stand_in.name, stand_in.body[0].value.func.id = shown, _CALL
        return stand_in
