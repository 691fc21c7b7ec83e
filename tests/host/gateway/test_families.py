"""Every family runs on a board and on a gateway, or `byre enroll` says which it needs."""

from byre.gateway import runner
from byre.site.folder import Site
from byre.site.roster import Roster
from byre.task import compile_task, example_names, load_task


def test_every_example_runs_somewhere():
    compiled = [compile_task(load_task(name)) for name in example_names()]
    assert {each.family for each in compiled} == {"windowed", "spectra", "images"}
    assert all(each.runs_on_board or each.gateway for each in compiled)


def test_a_task_for_boards_is_refused_a_gateway_before_anything_is_written(cli, tmp_path):
    site, folder = tmp_path / "site", tmp_path / "gateway"
    cli("init", site, "--task", "milk-nir")
    assert "runs on a board" in cli("enroll", site, "hill", "--gateway", folder, status=1)
    assert not folder.exists() and not Roster(Site(site)).everyone()

    runner.write_gateway(Site(site), Roster(Site(site)).add("hill", None, [], None), folder)  # as 0.1.0 did
    assert "runs on a board" in cli("gateway", folder, status=1)


def test_a_task_for_gateways_says_so(cli, tmp_path):
    name = next(name for name in example_names() if not compile_task(load_task(name)).runs_on_board)
    cli("init", tmp_path / "site", "--task", name)
    printed = cli("enroll", tmp_path / "site", "hill")
    assert "--gateway DIR" in printed and "byre flash" not in printed
