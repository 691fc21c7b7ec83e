"""Sensor parts, one to a file. The file has a class `Sensor`, and the name of the part's driver.

docs/extending.md shows how to add one.
"""

import importlib
import pkgutil

from byre.site.parts.base import BaseSensor


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if module.name != "base"]


def read_sensor(section: object) -> BaseSensor:
    """A [[sensor]] section, checked by its own part. Raises ValueError."""
    if not isinstance(section, dict) or "part" not in section:
        raise ValueError(f"it needs a `part`; use {', '.join(names())}")
    if section["part"] not in names():
        raise ValueError(f"there is no part {section['part']!r}; use {', '.join(names())}")
    return importlib.import_module(f"{__name__}.{section['part']}").Sensor.model_validate(section)
