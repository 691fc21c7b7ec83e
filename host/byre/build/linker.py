"""Rewrite the firmware's source so that it takes about half the heap once loaded.

MicroPython keeps every module's dictionary, and every distinct name, in the heap. So:

- the modules that every node loads are joined into one, `byre_node.core`; the others are plug-ins;
- a `const` is written in wherever it is used, in any module, and its name goes;
- parameters and private attributes share a few short names.

Firmware must therefore import its own modules only as `from byre_node... import name`, and must not reach a
private attribute by a string or from another class. Functions keep their names, for tracebacks.
"""

import ast
import itertools
import string
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

PACKAGE = "byre_node"
CORE = f"{PACKAGE}.core"
HEADER = "# linked"
_EARLY = (f"{PACKAGE}.start", f"{PACKAGE}.task", f"{PACKAGE}.compat")  # loaded before it
_FOR_THE_COMPILER = {"const", "micropython", "ptr8", "ptr16", "ptr32", "TYPE_CHECKING", "__all__"}
# A built-in is found only after a search of the module's whole dictionary has failed, unless it is in there.
_EPILOGUE = "\nabs, divmod, len, max, min = abs, divmod, len, max, min\n"

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass
class _Module:
    name: str
    tree: ast.Module
    imports: dict[str, tuple[str, str]] = field(default_factory=dict)  # alias: module, and a name or ""
    constants: dict[str, object] = field(default_factory=dict)
    defined: set[str] = field(default_factory=set)


def link(sources: Mapping[str, str], program: str = "") -> dict[str, str]:
    """From and to source text by module name. A module outside the package is a plug-in like any other.

    The core is `running`, in the `program`'s package if there is one, and what that imports.
    """
    modules = {name: _read(name, text, sources) for name, text in sources.items()}
    core: list[str] = []
    _gather(".".join((PACKAGE, program or "windowed", "running")), modules, core)
    linker = _Linker(modules, core)
    linked = {name: linker.rewrite([name]) for name in modules if name not in core}
    return linked | {CORE: linker.rewrite(core) + _EPILOGUE}


def _read(name: str, text: str, known: Mapping[str, str]) -> _Module:
    """Parse a module, and take out its own package's imports, its constants and what is for type checkers."""
    module = _Module(name, ast.parse(text))
    statements = module.tree.body[::-1]
    body: list[ast.stmt] = []
    while statements:
        match statements.pop():
            case ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=otherwise):
                statements += otherwise[::-1]
            case ast.ImportFrom(module=str(source), names=names) if source.startswith(PACKAGE):
                for alias in names:
                    whole = f"{source}.{alias.name}"
                    if alias.asname == alias.name:  # exported on purpose
                        body.append(ast.ImportFrom(source, [alias], 0))
                        continue
                    module.imports[alias.asname or alias.name] = (
                        (whole, "") if whole in known else (source, alias.name)
                    )
            case ast.Assign(
                targets=[ast.Name(id=target)], value=ast.Call(func=ast.Name(id="const"), args=[value])
            ):
                module.constants[target] = ast.literal_eval(value)
            case ast.Assign(targets=[ast.Name(id=target), *_]) if target in _FOR_THE_COMPILER:
                pass
            case statement:
                body.append(statement)
                if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                    module.defined.add(statement.name)
                elif isinstance(statement, ast.Assign | ast.AnnAssign):
                    module.defined |= _bound(statement)
    module.tree.body = body
    return module


def _gather(name: str, modules: dict[str, _Module], order: list[str]) -> None:
    if name not in order and name not in _EARLY:
        for source, _ in modules[name].imports.values():
            _gather(source, modules, order)
        order.append(name)


def _bound(tree: ast.AST) -> set[str]:
    """Every name that is assigned or is a parameter, at any depth."""
    nodes = list(ast.walk(tree))
    names = {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}
    names |= {node.name for node in nodes if isinstance(node, ast.ExceptHandler) and node.name}
    return names | {node.arg for node in nodes if isinstance(node, ast.arg)}


def _short_names() -> Iterator[str]:
    for length in itertools.count(1):
        for letters in itertools.product(string.ascii_uppercase, repeat=length):
            yield "".join(letters) + "_"


class _Linker:
    def __init__(self, modules: dict[str, _Module], core: list[str]) -> None:
        self.modules, self.core = modules, core
        # Each module's count is of its own names alone, so that a script can't change the core.
        own = [module for name, module in modules.items() if name.startswith(PACKAGE)]
        nodes = [node for module in own for node in ast.walk(module.tree)]
        self.keywords = {node.arg for node in nodes if isinstance(node, ast.keyword)}
        self._uses = Counter(name for module in own for name in module.defined)
        self._locals = {name for node in nodes if isinstance(node, Function) for name in _bound(node)}
        methods = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
        self.attributes = self._share_attributes(own, methods)

    def global_name(self, module: str, name: str) -> str:
        """In the core, a name that could clash starts with its module's."""
        if module in self.core and (self._uses[name] > 1 or name in self._locals):
            return "_".join([*module.split(".")[1:], name.lstrip("_")])
        return name

    def rewrite(self, names: list[str]) -> str:
        imports: set[str] = set()
        body = []
        for name in names:
            rewriter = _Rewriter(self, self.modules[name], imports)
            body += rewriter.visit(self.modules[name].tree).body
        header = [HEADER] if names[0].startswith(PACKAGE) else []
        return "\n".join([*header, *sorted(imports), ast.unparse(ast.Module(body, []))])

    def _share_attributes(self, modules: list[_Module], methods: set[str]) -> dict[str, dict[str, str]]:
        """By module. Modules in which one class extends another's must agree."""
        families = {module.name: module.name for module in modules}
        for module in modules:
            bases = [
                base for node in module.tree.body if isinstance(node, ast.ClassDef) for base in node.bases
            ]
            for node in (node for base in bases for node in ast.walk(base)):
                if isinstance(node, ast.Name) and node.id in module.imports:
                    joined = families[module.name], families[module.imports[node.id][0]]
                    families = {
                        name: joined[1] if head in joined else head for name, head in families.items()
                    }
        stored: dict[str, set[str]] = {head: set() for head in families.values()}
        for module in modules:
            for node in ast.walk(module.tree):
                match node:
                    case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store(), attr=attribute):
                        if attribute.startswith("_") and attribute not in methods:
                            stored[families[module.name]].add(attribute)
        return {
            name: dict(zip(sorted(stored[head]), _short_names(), strict=False))
            for name, head in families.items()
        }


class _Rewriter(ast.NodeTransformer):
    def __init__(self, linker: _Linker, module: _Module, imports: set[str]) -> None:
        self._linker, self._module, self._imports = linker, module, imports
        self._scope: dict[str, str] = {}  # local names, and what they become
        self._depth = 0  # of functions and classes

    def visit_Name(self, node: ast.Name) -> ast.expr:
        module = self._module
        if node.id in self._scope:
            return ast.Name(self._scope[node.id], node.ctx)
        if node.id in module.constants or node.id in module.defined:
            return self._refer(module.name, node.id)
        if node.id in module.imports and node.id not in _FOR_THE_COMPILER:
            return self._refer(*module.imports[node.id])
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        match node.value:
            case ast.Name(id="self"):
                node.attr = self._linker.attributes.get(self._module.name, {}).get(node.attr, node.attr)
            case ast.Name(id=alias) if (
                alias not in self._scope and self._module.imports.get(alias, "?")[-1] == ""
            ):
                return self._refer(self._module.imports[alias][0], node.attr)
        return self.generic_visit(node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        """One that is inside a function, and so waits until it is needed."""
        if node.module in self._linker.core:
            names = [(self._linker.global_name(node.module, alias.name), alias) for alias in node.names]
            return ast.ImportFrom(
                CORE, [ast.alias(name, alias.asname or alias.name) for name, alias in names], 0
            )
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST | list[ast.AST]:
        """`a, b = x, y` makes a tuple on the heap. Where order can't matter, it becomes two statements."""
        self.generic_visit(node)
        match node:
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
                names = [target.id for target in targets if isinstance(target, ast.Name)]
                read = {each.id for each in ast.walk(node.value) if isinstance(each, ast.Name)}
                plain = not any(isinstance(value, ast.Starred) for value in values)
                if plain and len(names) == len(targets) == len(values) and read.isdisjoint(names):
                    return [
                        ast.Assign([target], value, lineno=0)
                        for target, value in zip(targets, values, strict=True)
                    ]
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value is None:
            return ast.Pass()
        return ast.Assign([self.visit(node.target)], self.visit(node.value), lineno=0)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self._name(node)
        self._depth += 1
        self.generic_visit(node)
        self._depth -= 1
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        self._name(node)
        arguments, outer = node.args, self._scope
        arguments.defaults = [self.visit(default) for default in arguments.defaults]
        arguments.kw_defaults = [default and self.visit(default) for default in arguments.kw_defaults]
        self._scope = outer | {name: outer.get(name, name) for name in _bound(node)}
        if not outer:  # an inner function keeps its outer one's names
            renamed = [
                each.arg for each in arguments.args if each.arg not in {"self", *self._linker.keywords}
            ]
            self._scope |= dict(zip(renamed, _short_names(), strict=False))
        is_viper = any(ast.unparse(decorator) == "micropython.viper" for decorator in node.decorator_list)
        for argument in (each for each in ast.walk(arguments) if isinstance(each, ast.arg)):
            argument.arg = self._scope[argument.arg]
            argument.annotation = argument.annotation if is_viper else None
        self._depth += 1
        node.body = [self.visit(statement) for statement in node.body]
        self._depth -= 1
        self._scope = outer
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_arg(self, node: ast.arg) -> ast.arg:
        """A lambda's."""
        return ast.arg(self._scope.get(node.arg, node.arg))

    def _name(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
        if not self._depth:
            node.name = self._linker.global_name(self._module.name, node.name)

    def _refer(self, source: str, name: str) -> ast.expr:
        linker, module = self._linker, self._linker.modules[source]
        if not name:
            raise SyntaxError(
                f"{self._module.name} uses the module {source} as a value, which can't be linked"
            )
        if name in module.constants:
            return ast.parse(repr(module.constants[name]), mode="eval").body
        if name in module.imports:
            return self._refer(*module.imports[name])
        linked = linker.global_name(source, name)
        if source != self._module.name and not (source in linker.core and self._module.name in linker.core):
            alias = linked if linked not in self._module.defined | self._scope.keys() else f"{linked}_"
            self._imports.add(f"from {CORE if source in linker.core else source} import {linked} as {alias}")
            linked = alias
        return ast.Name(linked, ast.Load())
