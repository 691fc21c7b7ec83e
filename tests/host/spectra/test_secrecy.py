"""No spectrum can be worked out from masked totals, and none is paid for twice. The spectra are synthetic."""

from dataclasses import replace

import numpy as np
import pytest

from byre.coordinator.phases import NEWCOMER
from byre.spectra.federation import signed
from byre.spectra.rows import Row, draft
from byre_emulation.spectra.synthetic import synthetic_spectra
from byre_node import frames
from byre_node.spectra import samples, trainer
from support.gated import Spectra
from support.spectra_rig import Rig, boot, feed, small

QUICK = small("model.max_components=1")


class Member(Spectra):
    def __init__(self, node):
        self.compiled, self.node = QUICK, node


def summed(rig):
    return {label for label, _, _ in rig.replies} - {"join", "members", "adopt"}


def test_a_fit_waits_until_every_fold_has_a_crowd_of_new_spectra(tmp_path):
    rig, more = Rig(QUICK, tmp_path, synthetic_spectra(QUICK, 45, 3)), synthetic_spectra(QUICK, 63, seed=1)
    first = rig.train().vector(NEWCOMER)
    rig.replies.clear()
    for at, node in enumerate(rig.nodes.values()):
        feed(QUICK, node, more[at : at + 1])
    assert "5 new spectra" in rig.train().waiting and not summed(rig)
    for at, node in enumerate(rig.nodes.values()):
        feed(QUICK, node, more[3 + 20 * at : 23 + 20 * at])
    assert rig.train().vector(NEWCOMER) != first


def test_nor_is_the_first_fit_of_a_handful(tmp_path):
    rig = Rig(QUICK, tmp_path, synthetic_spectra(QUICK, 9, 3))
    assert "5 new spectra" in rig.train().waiting and "5 new spectra" in rig.train().waiting
    assert not summed(rig)


def test_two_targets_totals_never_differ_by_one_spectrum(tmp_path):
    spectra = synthetic_spectra(QUICK, 46, 3)
    spectra.labels[-1, 1] = np.nan
    untidy, without = Rig(QUICK, tmp_path / "a", spectra), Rig(QUICK, tmp_path / "b", spectra[:-1])
    assert untidy.train().vector(NEWCOMER) == without.train().vector(NEWCOMER)


@pytest.mark.parametrize("differs", ["", "draft", "projection"])
def test_masks_cancel_only_for_the_very_same_question(tmp_path, differs):
    """Or two members could be asked for zeros, and the total would be the third's own sum."""
    rig = Rig(QUICK, tmp_path, synthetic_spectra(QUICK, 45, 3))
    rig.begin()
    rig.run(until=lambda phase: phase.label == "moments")
    selection, total = 1 << 8, 0
    for place, node in enumerate(rig.nodes.values()):
        farm = Member(node)
        farm.send(farm.whole(draft(Row(offset=not (differs and place)).pack())))
        node.model.draft_version = 1  # two drafts can be made to share a checksum
        farm.send(farm.request(1000, 1, (trainer.PROJECT, b"\1"), selection))
        release = (trainer.ROWS, b"") if differs == "draft" else farm.plain
        words = np.frombuffer(frames.Frame(farm.send(farm.request(1001, 1, release, selection))).body, "<u4")
        total += words[0::2].astype(np.int64) + (words[1::2].astype(np.int64) << 30)
    assert (np.abs(signed(total)).max() < 1 << 30) == (not differs)


def held(node):
    node.history.seal()
    return sum(1 for _ in node.history.units(node.ledger.blocks()))


def test_a_spectrum_is_stored_once_whatever_its_cow_or_time(tmp_path):
    spectra = synthetic_spectra(QUICK, 5)
    node = boot(QUICK, tmp_path)
    feed(QUICK, node, spectra[np.tile(np.arange(5), 2)])
    assert held(node) == 5
    node = boot(QUICK, tmp_path)
    feed(QUICK, node, replace(spectra, times_ms=spectra.times_ms + 10**9, subjects=spectra.subjects[::-1]))
    assert held(node) == 5


def test_nor_again_when_its_mark_is_gone(tmp_path, monkeypatch):
    spectra = synthetic_spectra(QUICK, 20)
    spectra = replace(spectra, times_ms=spectra.times_ms[0] + 60_000 * np.arange(20))
    monkeypatch.setattr(samples, "_MARKS_BYTES", 32)
    feed(QUICK, node := boot(QUICK, tmp_path / "many"), spectra)
    feed(QUICK, node, spectra)
    assert held(node) == 20
    monkeypatch.undo()

    feed(QUICK, node := boot(QUICK, tmp_path / "old"), spectra[:10])
    assert held(node) == 10
    (tmp_path / "old/history/marks").unlink()  # as the first release left it
    feed(QUICK, node := boot(QUICK, tmp_path / "old"), spectra[:15])
    assert held(node) == 15

    rescaled = small("spectrum.range=[0, 4]")  # which wipes the history
    feed(rescaled, node := boot(rescaled, tmp_path / "old"), spectra)
    assert held(node) == 5


def test_a_projection_does_not_outlive_its_oldest_block(tmp_path):
    """The ledger can no longer charge that block, so its samples could be overspent."""
    farm = Spectra(tmp_path / "node").read()
    farm.node.task.max_blocks = 2
    farm.node.history.seal()
    farm.read(start=1).begin(1)
    assert frames.Frame(farm.send(farm.request(2, 1000))).kind == frames.REPLY
    farm.read(start=2).node.history.seal()
    assert frames.Frame(farm.send(farm.request(3, 1000))).kind == frames.REFUSED
