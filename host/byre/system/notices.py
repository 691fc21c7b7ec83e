"""What a gateway tells its site about the files that it can't use, in its status."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

_MOST = 8
_LONGEST = 500
_ROOM_BYTES = 3000  # of the 4,096 that a status may have
_QUOTED = re.compile(r"(?<!\w)'[^']*'|missing = \[.*\]")
_NUMBER = re.compile(r"(?<![^\W\d])(?<!\d)\d+")  # but not the end of a name, such as MY1
_RECORDED_WORD = re.compile(r"""(?<=: )(['"]).*\1(?= is not (a label|one of))""")  # a diagnosis, or a drug
_LEADING_NUMBER = re.compile(r"(?<=: )[-+]?\d[\d.e+-]*(?= )")


def for_the_site(problems: Sequence[str], *folders: Path) -> list[str]:
    """Without `folders`, or the numbers and diagnoses that they quote, as readings stay on the farm."""
    notices: list[str] = []
    for problem in problems:
        for folder in folders:
            problem = problem.replace(f"{folder}{os.sep}", "")
        problem = _RECORDED_WORD.sub("a word", problem)
        problem = _QUOTED.sub(lambda quoted: _NUMBER.sub("#", quoted[0]), problem)
        problem = _LEADING_NUMBER.sub("a value", problem).encode(errors="replace").decode()
        notice = problem if len(problem) <= _LONGEST else f"{problem[: _LONGEST // 2]} ... {problem[-200:]}"
        if len(notices) == _MOST - 1 or len(json.dumps([*notices, notice])) > _ROOM_BYTES:
            return [*notices, f"And {len(problems) - len(notices):,} more; see gateway.log on the farm's PC."]
        notices.append(notice)
    return notices
