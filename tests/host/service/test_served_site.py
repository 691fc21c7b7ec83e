import json
import re
import subprocess
import sys

from support import byre
from support.served import Visitor


def test_byre_serve_has_a_dashboard_a_first_operator_and_a_monitor(tmp_path):
    site = tmp_path / "site"
    byre("init", site)
    byre("enroll", site, "hill")
    with (site / "byre.toml").open("a") as settings:  # [dashboard] is its last section
        settings.write("port = 0\n")
    with subprocess.Popen(
        [sys.executable, "-m", "byre_cli", "serve", site], stdout=subprocess.PIPE, text=True
    ) as serve:
        try:
            line = next(line for line in serve.stdout if line.startswith("dashboard: "))
            first = site / "secrets" / "first-sign-in.txt"
            password, visitor = re.search("password: (.+)", first.read_text())[1], Visitor(line.split()[1])
            assert visitor.url.startswith("http://127.0.0.1:") and password not in line
            assert first.stat().st_mode & 0o077 == 0
            assert "has never connected" in visitor.post("/sign-in", name="operator", password=password).text
            visitor.post("/account", old=password, new="one of my own")
            assert not first.exists()
            assert json.loads(byre("monitor", site, "--seconds", 0.5, "--json").stdout)["broker"]["version"]
        finally:
            serve.terminate()
