"""A gateway's results as frames of scores, which is how they reach the dashboard."""

import struct
from pathlib import PurePosixPath

from byre.images.scoring import Row
from byre.images.task import CLASS, Compiled
from byre_node import frames
from byre_node.kernels.trees import CERTAIN


def frame(compiled: Compiled, name: PurePosixPath, time_ms: int, row: Row) -> bytes:
    """The file's name, its class or commonest crop, and that one's probability or share. No pixel is sent."""
    inputs = compiled.task.inputs
    found = row.get(inputs.target)
    place = len(inputs.classes) if found is None else inputs.classes.index(found)
    level = round(CERTAIN * (row.get("probability") or row.get("share") or 0))
    # The end of a long name is what tells it from the others.
    short = str(name).encode(errors="replace")[-compiled.name_bytes :].decode(errors="ignore").encode()
    score = struct.pack("<q", time_ms) + struct.pack(frames.SCORE_FORMAT, 0, 0, level, len(short))
    return bytes(frames.encode(frames.SCORES, compiled.id, score + short + CLASS.pack(place)))
