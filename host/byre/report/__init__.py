"""A run's reports: report.json for programs, and report.html for people."""

import json
from typing import Any

from byre.report.runs import Run


def write_json(run: Run[Any], facts: dict[str, Any]) -> None:
    (run.folder / "report.json").write_text(json.dumps(facts, indent=1, allow_nan=False), encoding="utf-8")


def render(template: str, title: str, **values: Any) -> str:
    """A page from a template in this folder: one file that needs nothing else."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined)
    return environment.get_template(template).render(title=title, **values)


def write_html(run: Run[Any], facts: dict[str, Any]) -> None:
    from byre.report import plots

    page = render("report.html", facts["task"], facts=facts, plots=plots.draw(facts), task=run.compiled.task)
    (run.folder / "report.html").write_text(page, encoding="utf-8")
