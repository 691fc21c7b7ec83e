import struct

import pytest

from byre.task import compile_task, example_names, load_task
from byre_node import alerts, frames
from support.served import serving


@pytest.mark.parametrize("name", [name for name in example_names() if not name.startswith("dairy")])
def test_every_page_works_for_every_example(name, broker, tmp_path):
    with serving(compile_task(load_task(name)), broker, tmp_path) as site:
        site.status("n1")
        operator = site.visitor("op")
        for path in ("/", "/learning", "/metrics", "/farms/hill", "/farms/hill/records", "/farms/hill/audit"):
            assert operator.get(path).status == 200, path
        assert operator.api("/farms/hill")["state"] == "fine"
        for kind, leaf in ((frames.SCORES, "scores"), (frames.ALERTS, "alerts")):
            body = struct.pack(frames.EVENT_FORMAT, site.now_ms(), b"c1", alerts.AT_RISK, 0, 30000)
            site.send("n1", leaf, frames.encode(kind, site.compiled.id, body))
        assert "Sustained risk" in operator.get("/farms/hill").text


def test_a_class_is_named_and_never_shown_as_a_risk(broker, tmp_path):
    compiled = compile_task(load_task("cow-behaviour"))
    with serving(compiled, broker, tmp_path) as site:
        site.status("n1")
        site.score("n1", "c1", 0.9)
        operator = site.visitor("op")
        assert operator.api("/farms/hill")["risk"] is None
        assert f"{compiled.task.target.classes[1]} (90%)" in operator.get("/farms/hill/animals/c1").text
