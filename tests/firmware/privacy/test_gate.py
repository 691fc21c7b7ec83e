"""The gate's contract, which every family keeps."""

import shutil

import pytest

from byre_node import frames
from byre_node.privacy.ledger import Ledger
from support.gated import Images, Spectra, Windowed

ROUND = 256


@pytest.fixture(params=[Windowed, Spectra, Images])
def family(request):
    return request.param


@pytest.fixture
def farm(family, tmp_path):
    """It is ready for `plain` requests, with `left` of its budget."""
    farm = family(tmp_path / "node").read()
    farm.left = farm.compiled.budget - farm.begin(1)
    return farm


def outcome(reply):
    frame = frames.Frame(reply)
    return frame.body[0] if frame.kind == frames.REFUSED else {frames.REPLY: "ok"}[frame.kind]


def left_on_flash(farm):
    node = farm.node
    return farm.compiled.budget - Ledger(node.ledger._storage, node.task, None).most_spent()


def restarted(family, tmp_path):
    return family(tmp_path / "node").read()


def test_nothing_is_sent_past_the_budget_or_without_noise(farm):
    assert outcome(farm.send(farm.request(ROUND, farm.left + 1))) == frames.OVER_BUDGET
    assert outcome(farm.send(farm.request(ROUND, 0))) == frames.OVER_BUDGET
    assert outcome(farm.send(farm.request(ROUND, farm.left))) == "ok"
    assert outcome(farm.send(farm.request(2 * ROUND, 1000))) == frames.OVER_BUDGET


def test_a_step_has_one_answer(farm, family, tmp_path):
    request = farm.request(2 * ROUND, 1000)
    first, again = farm.send(request), restarted(family, tmp_path)
    assert outcome(first) == "ok" and again.send(request) == first
    for other in (again.request(2 * ROUND, 1001), again.request(ROUND, 1000)):
        assert outcome(again.send(other)) == frames.OLD_ROUND
    assert left_on_flash(again) == farm.left - 1000


def test_it_pays_before_it_reads_and_a_power_cut_costs_no_more(farm, family, tmp_path, monkeypatch):
    request, paid = farm.request(ROUND, 1000), []

    async def power_cut(*_):
        paid.append(farm.left - left_on_flash(farm))
        raise OSError

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(type(farm.trainer), "compute", power_cut)
        farm.send(request)
    assert paid == [1000]
    again = restarted(family, tmp_path)
    dearer = frames.Frame(again.request(ROUND, farm.left))
    dearer.checksum = frames.Frame(request).checksum  # a CRC is easily made to match
    with pytest.raises(StopIteration) as answered:
        again.trainer.answer(dearer).send(None)
    assert outcome(answered.value.value) == frames.OLD_ROUND
    assert outcome(again.send(request)) == "ok"
    assert left_on_flash(again) == farm.left - 1000


def test_no_failure_is_free(farm, monkeypatch):
    async def fail(*_):
        raise ZeroDivisionError

    request = farm.request(ROUND, 1000)
    with monkeypatch.context() as patch:
        patch.setattr(type(farm.trainer), "compute", fail)
        assert outcome(farm.send(request)) == frames.MALFORMED
    assert left_on_flash(farm) == 0
    assert outcome(farm.send(request)) == frames.MALFORMED
    assert outcome(farm.send(farm.request(2 * ROUND, 1000))) == frames.OVER_BUDGET


def test_a_request_that_is_refused_unread_costs_nothing(farm, family, tmp_path):
    assert outcome(farm.send(farm.request(ROUND, 1000, (99, b"")))) == frames.MALFORMED
    assert outcome(farm.send(farm.request(1 << 39, 1000))) == frames.MALFORMED
    strict = family(tmp_path / "node", {"releases": "evaluation"}).read()
    assert outcome(strict.send(strict.request(ROUND, 1000))) == frames.NOT_PERMITTED
    assert left_on_flash(farm) == farm.left


def ask_afresh(farm, round_, **fields):
    """For whatever history has most of its budget left."""
    fields |= {"selection": round_, "need": farm.compiled.budget // 2}
    farm.begin(round_ * ROUND, **fields)
    reply = frames.Frame(farm.send(farm.request(round_ * ROUND + 1, 1000, **fields)))
    return reply.kind == frames.REPLY


def test_readings_that_come_again_get_no_new_budget(farm, family, tmp_path):
    assert outcome(farm.send(farm.request(ROUND, farm.left))) == "ok"
    assert not ask_afresh(farm.read(), 2)
    again = restarted(family, tmp_path)
    assert not ask_afresh(again, 3)
    assert ask_afresh(again.read(start=60), 4)


def test_a_restored_copy_refunds_nothing(farm, family, tmp_path):
    shutil.copytree(tmp_path / "node", tmp_path / "copy")
    assert outcome(farm.send(farm.request(ROUND, farm.left))) == "ok"
    restored = family(tmp_path / "copy").read()
    assert not ask_afresh(restored, 2, seen=ROUND)
    assert ask_afresh(restored.read(start=60), 3, seen=ROUND)
