"""Give parameters and private attributes short names. Every distinct name stays in a board's heap for ever.

An attribute is renamed in the same way wherever it is used, so no two can be confused. Functions keep their
names, for tracebacks.
"""

import ast
import itertools
import re
import string
from collections.abc import Iterator, Mapping

from byre.build import sources
from byre.build.sources import LinkError, Source

_SHORT = re.compile(r"[A-Z]{1,2}_")


class Shortener:
    def __init__(self, texts: Mapping[str, str]) -> None:
        everything = "\n".join(texts.values())
        self.keywords = set(
            re.findall(r"[(,]\s*(\w+)\s*=(?!=)", everything)
        )  # by which a caller may pass one
        # A script's names are not counted, so that it can't change the firmware that it runs on.
        own = "\n".join(text for name, text in texts.items() if sources.is_own(name))
        private = set(re.findall(r"self\.(_[a-z]\w*)", own)) - set(re.findall(r"\b(?:def|class) (\w+)", own))
        self._attributes = dict(zip(sorted(private), _short_names(), strict=False))

    def shorten(self, source: Source) -> None:
        for node in ast.walk(source.tree):
            match node:
                case ast.Name(id=name) | ast.Attribute(attr=name) | ast.arg(arg=name) if _SHORT.fullmatch(
                    name
                ):
                    raise LinkError(source.name, node, f"names such as {name} are the linker's")
                case ast.Constant(value=str(name)) if name in self._attributes:
                    raise LinkError(source.name, node, f"it names the private {name} in a string")
        for node in ast.walk(source.tree):
            if isinstance(node, ast.Attribute) and not _is_a_modules(node, source):
                node.attr = self._attributes.get(node.attr, node.attr)
            elif isinstance(node, ast.ClassDef):
                for each in sources.in_scope(node):
                    if isinstance(each, ast.Name | ast.FunctionDef | ast.AsyncFunctionDef):
                        self._shorten_member(each, node)
        for function in _outermost_functions(source.tree):
            self._shorten_parameters(function)
        sources.bound_in.cache_clear()

    def _shorten_member(
        self, node: ast.Name | ast.FunctionDef | ast.AsyncFunctionDef, kind: ast.ClassDef
    ) -> None:
        if not isinstance(node, ast.Name):
            node.name = self._attributes.get(node.name, node.name)  # only a script's can be among them
        elif node.id in sources.bound_in(kind):
            node.id = self._attributes.get(node.id, node.id)

    def _shorten_parameters(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        """Every use of the name inside the function changes with it, in any scope there."""
        parameters = function.args.args
        nodes = [node for statement in function.body for node in ast.walk(statement)]
        kept = {"self", *self.keywords}
        for node in nodes:  # these spell a name as a plain string
            kept.update(getattr(node, "names", ()) if isinstance(node, ast.Nonlocal) else ())
            kept.add(getattr(node, "asname", None) or getattr(node, "name", None) or "")
            kept.update(sources.bound_in(node) if isinstance(node, ast.ClassDef) else ())
        short = dict(
            zip((each.arg for each in parameters if each.arg not in kept), _short_names(), strict=False)
        )
        for node in (*parameters, *nodes):
            if isinstance(node, ast.arg):
                node.arg = short.get(node.arg, node.arg)
            elif isinstance(node, ast.Name):
                node.id = short.get(node.id, node.id)


def _short_names() -> Iterator[str]:
    letters = string.ascii_uppercase
    for first, second in itertools.product(["", *letters], letters):
        yield f"{first}{second}_"


def _is_a_modules(node: ast.expr, source: Source) -> bool:
    """Whether it is taken from one of the firmware's modules, or from anything outside the firmware."""
    match node:
        case ast.Attribute(value=ast.Name(id=name)) if source.imports.get(name, ("", "?"))[1] == "":
            return True
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name) and node.id in source.outside


def _outermost_functions(scope: ast.AST) -> Iterator[ast.FunctionDef | ast.AsyncFunctionDef]:
    for node in sources.in_scope(scope):
        if isinstance(node, ast.ClassDef):
            yield from _outermost_functions(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node
