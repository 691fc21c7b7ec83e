"""A spectra node on the emulated board, in a served site whose model is a converted calibration."""

import time

import pytest
from sklearn.cross_decomposition import PLSRegression

from byre.site.folder import Site, create_site
from byre.site.roster import Roster
from byre.site.wiring import Wiring
from byre.system.processes import free_port
from byre_emulation.boards.qemu import QemuBoard
from byre_emulation.convert import from_pls
from byre_emulation.parts import wired_files
from byre_emulation.spectra.synthetic import synthetic_spectra
from support import require, wait_until
from support.spectra_rig import as_table

# It runs before the real loader, and writes the line once a second.
SPECTROMETER = """\
import asyncio, sys
from byre_emulation.parts.onboard import machine
import machine as real
for name in ("reset", "reset_cause", "PWRON_RESET", "HARD_RESET", "WDT_RESET"):
    setattr(machine, name, getattr(real, name))
sys.modules["machine"] = machine
async def write():
    while True:
        await asyncio.sleep(1)
        if 4 in machine.uarts and not machine.uarts[4].any():
            machine.uarts[4].arrive(open("line", "rb").read())
asyncio.create_task(write())
"""


@pytest.fixture
def site(tmp_path):
    made = create_site(tmp_path / "site", "milk-nir", port=free_port())
    Roster(made).add("hill", None, [("barn", "wifi-secret")], None)
    return Site(made.folder)


@pytest.mark.board
def test_an_installed_calibration_scores_a_line_from_the_spectrometer(site, daemon, query, tmp_path):
    require(QemuBoard.missing_tools())
    compiled, targets = site.compiled, list(site.compiled.task.targets)
    table = as_table(compiled, synthetic_spectra(compiled, 100))
    table.to_csv(tmp_path / "milk.csv", index=False)
    points = table.iloc[:, 6:].astype(float)
    model = PLSRegression(6).fit(points, table[targets])
    from_pls(model, site.folder / site.settings.task, tmp_path / "milk.csv").install(site.folder)

    spectrum = " ".join(f"{value:.6f}" for value in points.iloc[0])
    line = f"cow_id=214,time={int(time.time())},spectrum={spectrum}\n"
    board = QemuBoard(tmp_path / "board", heap_bytes=1 << 20)
    settings = Roster(site).connection(Roster(site).find("hill")) | {"board": "emulated"}
    files = wired_files(
        compiled, Wiring.model_validate({"lines": {"rx": 4, "tx": 5}}), board.arch, **settings
    )
    board.write_files(files | {"line": line.encode(), "main.py": SPECTROMETER.encode() + files["main.py"]})
    console = board.console_log.read_text
    with daemon("serve", site.folder, ready="broker: "):
        board.start()
        try:
            wait_until(lambda: query("SELECT 1 FROM animals") or "Traceback" in console(), 90)
        finally:
            board.stop()
    assert "Traceback" not in console(), console()
    ((cow, unusual, levels),) = query("SELECT subject, class, drivers FROM animals")
    assert (cow, unusual) == ("214", 0)
    assert list(compiled.values(levels).values()) == pytest.approx(model.predict(points)[0], abs=0.005)
