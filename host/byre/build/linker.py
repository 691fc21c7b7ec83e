"""Join the firmware's modules into a few files, which take about half the heap once loaded.

MicroPython keeps a dictionary for every module, and every distinct name, in the heap. So the linker writes
each `const` in wherever it is used, and sorts the modules into four kinds of file:

- `byre_node.kernels` has all the machine code. A board never frees that, so it is loaded only once.
- A resident file has some roots and all that they import at their top. It stays in the heap.
- A plug-in is a module that is imported inside a function, with whatever only it imports. It is read afresh
  each time, and stays in the heap only while something refers to it, so it must keep no state of its own.
- A function marked `@seldom` is a file by itself, and leaves a stand-in. `byre_node.paging` reads it.

Apart from that, it shortens some names, and splits tuple assignments, which would each make an object.
What the linker can't follow, it refuses with a `LinkError`.
"""

import ast
import builtins
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from byre.build import sources
from byre.build.rewriting import LATE_MARK, MARK, PLACE_MARK, Rewriter
from byre.build.shortening import Shortener
from byre.build.sources import PACKAGE, LinkError, Source

CORE = f"{PACKAGE}.core"
KERNELS = f"{PACKAGE}.kernels"
SELDOM = f"{PACKAGE}.seldom_"  # and its place
HEADER = "# linked"
_PLUG_IN = f"{PACKAGE}._"
# A built-in is found only after a search of the module's whole dictionary has failed, unless it is in there.
_EPILOGUE = "\nabs, divmod, len, max, min = abs, divmod, len, max, min\n"


@dataclass(frozen=True)
class Layout:
    """`entries` are imported by a string, so they keep their names. `resident` gives each file its roots;
    a module that several of them reach goes in the first. `omitted` modules and functions never run here.
    """

    entries: Sequence[str]
    resident: Mapping[str, Sequence[str]]
    omitted: Collection[str] = ()


def link(texts: Mapping[str, str], layout: Layout) -> dict[str, str]:
    """From and to source text, by module name. Only what the entries can reach is in the result."""
    linker = _Linker(texts, layout)
    files = {name: linker.write(name) for name in dict.fromkeys(linker.files.values())}
    return files | {f"{SELDOM}{place}": linker.write_seldom(place) for place in range(len(linker.seldom))}


class _Linker:
    def __init__(self, texts: Mapping[str, str], layout: Layout) -> None:
        self._texts, self._omitted = texts, layout.omitted
        self._sources: dict[str, Source] = {}
        self._needs: dict[str, list[str]] = {}  # the modules that each one needs as soon as it is loaded
        self._plug_ins: set[str] = set()
        self._marked: dict[str, str] = {}  # each module's text
        self.seldom: list[str] = []
        self._homes: list[str] = []  # the module that each of those came from
        self._shortener = Shortener(texts)
        for name in layout.entries:
            self._reach(name)
        self.files = self._sort(layout)
        # A script's names are not counted, so that it can't change the firmware that it runs on.
        own = [self.source(name) for name in self._needs if sources.is_own(name)]
        self._taken = Counter(name for each in own for name in each.defined)
        self._taken.update({*dir(builtins), *(name for each in own for name in each.other_names)})

    def source(self, module: str) -> Source:
        if module not in self._sources:
            self._sources[module] = sources.read(module, self._texts[module], self._texts)
        return self._sources[module]

    def write(self, file: str) -> str:
        members = [self.source(name) for name in self._in_order(self.files) if self.files[name] == file]
        outside: dict[str, str] = {}
        for source in members:
            for alias, origin in source.outside.items():
                if outside.setdefault(alias, origin) != origin:
                    raise LinkError(source.name, source.tree, f"{alias} is another thing elsewhere in {file}")
            if len(members) > 1 and source.name == file and (hidden := source.defined & {*dir(builtins)}):
                raise LinkError(file, source.tree, f"its {min(hidden)} would hide the built-in from others")
        body, imports = self._fill_in("\n".join(self._marked[source.name] for source in members), file)
        own = (place for place, home in enumerate(self._homes) if self.files[home] == file)
        imports += self._fill_in(" ".join(mark for place in own for mark in self._lent(place)), file)[1]
        header = [HEADER] if sources.is_own(file) else []
        return "\n".join([*header, *imports, body]) + _EPILOGUE * (file == CORE)

    def write_seldom(self, place: int) -> str:
        text, home = self.seldom[place], self.files[self._homes[place]]
        for mark in self._lent(place):
            text = text.replace(mark, f"home_[{self._fill_in(mark, home)[0]!r}]")
        text, imports = self._fill_in(text, f"{SELDOM}{place}")
        return "\n".join([HEADER, text, *imports, ""])

    def _lent(self, place: int) -> list[str]:
        """The marks that a plug-in's function takes from the copy of the plug-in that calls it.

        Importing them would load a second copy, with other classes.
        """
        if not self.files[self._homes[place]].startswith(_PLUG_IN):
            return []
        marks = MARK.finditer(self.seldom[place])
        return [mark[0] for mark in marks if self.files.get(mark[1], "").startswith(_PLUG_IN)]

    def _pass_home(self, mark: re.Match[str]) -> str:
        place, passed = int(mark[1]), mark[2]
        if not self._lent(place):
            return f"{place}, {passed}"
        return f"{place}, a, {'None' if passed == 'a' else 'k'}, globals()"

    def _fill_in(self, text: str, file: str) -> tuple[str, list[str]]:
        """The text with a name for each mark, and the imports that those need."""
        imports: dict[str, set[str]] = {}

        def refer(mark: re.Match[str]) -> str:
            module, name = mark.groups()
            if self._is_omitted(module, name):
                return name  # never reached
            if self.files[module] == file:
                return self._name_in_file(module, name)
            alias = self._unique(module, name) if sources.is_own(file) else self._long_name(module, name)
            imports.setdefault(self.files[module], set()).add(
                f"{self._name_in_file(module, name)} as {alias}"
            )
            return alias

        text = LATE_MARK.sub(self._load_later, MARK.sub(refer, text))
        text = PLACE_MARK.sub(self._pass_home, text)
        return text, [f"from {other} import {', '.join(sorted(imports[other]))}" for other in sorted(imports)]

    def _is_omitted(self, module: str, name: str) -> bool:
        return module in self._omitted or f"{module}.{name}" in self._omitted

    def _read(self, module: str) -> Source | None:
        return self.source(module) if module in self._texts else None

    def _reach(self, module: str) -> None:
        if module in self._needs or module in self._omitted:
            return
        source = self.source(module)
        self._shortener.shorten(source)
        first, rewriter = (
            len(self.seldom),
            Rewriter(source, self._read, self._omitted, self.seldom, self._shortener.keywords),
        )
        self._marked[module] = ast.unparse(rewriter.visit(source.tree))
        self._homes += [module] * (len(self.seldom) - first)
        text = "".join([self._marked[module], *self.seldom[first:]])
        used = dict.fromkeys(other for other, name in MARK.findall(text) if not self._is_omitted(other, name))
        self._needs[module] = [other for other in used if other != module]
        later = [other for other, _ in LATE_MARK.findall(text)]
        self._plug_ins.update(later)
        for other in self._needs[module] + later:
            self._reach(other)

    def _in_order(self, roots: Iterable[str]) -> list[str]:
        """The roots and all that they need, each after its own needs."""
        order: list[str] = []

        def visit(module: str, path: tuple[str, ...]) -> None:
            if module in path:
                raise LinkError(module, self.source(module).tree, f"it imports itself through {path[-1]}")
            if module not in order:
                for other in self._needs[module]:
                    visit(other, (*path, module))
                order.append(module)

        for root in roots:
            visit(root, ())
        return order

    def _sort(self, layout: Layout) -> dict[str, str]:
        """Each module's file."""
        native = [name for name in self._needs if sources.is_own(name) and self.source(name).has_machine_code]
        files = dict.fromkeys(self._in_order(sorted(native)), KERNELS)
        for file, roots in layout.resident.items():
            files = dict.fromkeys(self._in_order(root for root in roots if root in self._needs), file) | files
        for entry in layout.entries:
            if files.setdefault(entry, entry) != entry:
                raise LinkError(entry, self.source(entry).tree, f"it is an entry, but {files[entry]} has it")
        staying = self._in_order(name for name in layout.entries if sources.is_own(name))
        for module in reversed(self._in_order(self._needs)):  # so that each comes after those that need it
            if module not in files:
                users = {files[user] for user, needs in self._needs.items() if module in needs}
                if len(users) == 1 and module not in self._plug_ins and all(map(sources.is_own, users)):
                    files[module] = users.pop()
                else:  # in one folder, as each folder costs a board two blocks of flash
                    start, parts = f"{PACKAGE}." if module in staying else _PLUG_IN, module.split(".")[1:]
                    is_taken = module in staying or start + parts[-1] in files.values()
                    files[module] = start + ("_".join(parts) if is_taken else parts[-1])
        return files

    def _load_later(self, mark: re.Match[str]) -> str:
        module, name = mark.groups()
        if module in self._omitted:
            return f"{module!r}).{name}"
        return f"{self.files[module]!r}).{self._name_in_file(module, name)}"

    def _name_in_file(self, module: str, name: str) -> str:
        keeps_it = self.files[module] == module or name in self.source(module).outside
        return name if keeps_it else self._unique(module, name)

    def _unique(self, module: str, name: str) -> str:
        if self._taken[name] == 1:
            return name
        others = [
            each for each in sorted(self._needs) if sources.is_own(each) and name in self.source(each).defined
        ]
        short = f"{name}_{others.index(module)}" if module in others else ""
        return short if short and not self._taken[short] else self._long_name(module, name)

    @staticmethod
    def _long_name(module: str, name: str) -> str:
        return "_".join([*module.split(".")[1:], name])
