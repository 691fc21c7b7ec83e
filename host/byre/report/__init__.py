"""A run's reports: report.json for programs, and report.html for people."""

import json
from typing import Any

from byre.report import verdict
from byre.report.runs import Run
from byre.system.files import write_whole


def write_json(run: Run[Any], facts: dict[str, Any]) -> None:
    """`facts` gains its verdict."""
    facts["verdict"] = verdict.of_run(facts)
    write_whole(run.folder / "report.json", json.dumps(facts, indent=1, allow_nan=False))


def render(template: str, title: str, **values: Any) -> str:
    """A page from a template in this folder: one file that needs nothing else."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined)
    return environment.get_template(template).render(title=title, **values)


def write_html(run: Run[Any], facts: dict[str, Any]) -> None:
    from byre.report import plots

    page = render("report.html", facts["task"], facts=facts, plots=plots.draw(facts), task=run.compiled.task)
    write_whole(run.folder / "report.html", page)
