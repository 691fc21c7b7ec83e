"""What a sparse reply leaves out is owed to the next round, and a power cut must not change that."""

import itertools
import shutil

from byre.windowed.learning.statistics import gradient_release
from byre_node.storage import Storage
from support.rig import Farm, small_table, small_task


class PowerCut(BaseException):
    pass


def test_a_cut_before_any_write_of_a_round_changes_no_reply(tmp_path, monkeypatch):
    compiled = small_task()
    release = gradient_release(compiled, compiled.budget // 10, 100, 1, [255, 255])
    stored = Farm(compiled, tmp_path / "stored").feed(small_table(1, 200)).give_model().folder

    def reply(folder, round_):
        farm = Farm(compiled, folder)  # as after a restart
        return farm.receive(farm.request(release, round_, limit_bytes=48))

    def rename_until(cut):
        """Every file is written under another name and then renamed, so these are the moments that count."""
        count, rename = itertools.count(), Storage.rename

        def run(*arguments):
            if next(count) == cut:
                raise PowerCut
            rename(*arguments)

        return run

    reply(stored, 1)
    uncut = shutil.copytree(stored, tmp_path / "uncut")
    expected = [reply(uncut, round_) for round_ in (2, 3, 4)]
    for cut in itertools.count():
        folder = shutil.copytree(stored, tmp_path / f"cut-{cut}")
        with monkeypatch.context() as patch:
            patch.setattr(Storage, "rename", rename_until(cut))
            try:
                reply(folder, 2)
                break
            except PowerCut:
                pass
        assert [reply(folder, round_) for round_ in (2, 3, 4)] == expected, cut
    assert cut >= 3
