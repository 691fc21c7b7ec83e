"""The papers' experiments. A study is a module or package here, found by its name, with two functions:

    jobs(setup: Setup) -> dict[str, Job]
    report(setup: Setup, results: dict[str, Any]) -> Report

`runner.spec` has those types. The jobs may run in any order, in other processes or on other machines, and
`report` gets their results under the same names. The first line of the study's docstring is its title.
"""

import pkgutil


def names() -> list[str]:
    return [found.name for found in pkgutil.iter_modules(__path__) if found.name != "runner"]
