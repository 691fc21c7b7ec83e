"""No module is in an import cycle at run time. import-linter holds the layers between packages."""

import graphlib

import grimp


def test_no_module_is_in_an_import_cycle():
    """Imports inside functions count, and those that only a type checker sees do not."""
    packages = "byre", "byre_cli", "byre_node", "byre_emulation"
    graph = grimp.build_graph(*packages, exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "byre.task.base" in imports["byre.task"]
    graphlib.TopologicalSorter(imports).prepare()  # its error lists a cycle
