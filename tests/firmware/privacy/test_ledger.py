"""Whatever the coordinator asks, and whatever befalls the flash, no reading is overspent."""

import shutil
import struct
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from byre.coordinator.phases import Release
from byre.windowed.learning.statistics import gradient_release
from byre_node import frames
from byre_node.storage import Storage
from byre_node.windowed.training.releases import GRADIENT_FORMAT, MAX_STEPS
from support.rig import Farm, small_table, small_task

COMPILED = small_task()
BUDGET = COMPILED.budget


def census(cost):
    return Release(0, cost, 2)


def outcome(reply):
    frame = frames.Frame(reply)
    return (
        frame.body[0]
        if frame.kind == frames.REFUSED
        else {frames.REPLY: "ok", frames.BEHIND: "behind"}[frame.kind]
    )


@pytest.fixture
def farm(tmp_path):
    return Farm(COMPILED, tmp_path / "node").feed(small_table(1, 80))


def ask(farm, cost, round_, **rest):
    return outcome(farm.receive(farm.request(census(cost), round_, **rest)))


def test_it_refuses_to_overspend_even_after_a_restart(farm):
    assert ask(farm, BUDGET + 1, 1) == frames.OVER_BUDGET
    assert ask(farm, 0, 1) == frames.OVER_BUDGET, "no noise at all"
    assert ask(farm, BUDGET - 10, 1) == "ok"
    farm = Farm(COMPILED, farm.folder)
    assert ask(farm, 11, 2) == ask(farm, 11, 2, selection=2) == frames.OVER_BUDGET
    assert ask(farm, 10, 2, selection=3) == "ok"
    assert farm.node.ledger.most_spent() == BUDGET


def test_each_local_step_is_charged(farm):
    steps = gradient_release(small_task("strategy.local_steps=5"), BUDGET // 4, 100, 1, [255, 255])
    assert outcome(farm.receive(farm.request(steps, 1))) == frames.OVER_BUDGET


def test_a_retry_gets_the_same_bytes_at_no_cost(farm):
    request = farm.request(census(1000), 5)
    first = farm.receive(request)
    farm.feed(small_table(1, 4000)[80:])  # which seals more blocks
    assert Farm(COMPILED, farm.folder, b"other entropy").receive(request) == farm.receive(request) == first
    assert farm.node.ledger.most_spent() == 1000
    assert ask(farm, 999, 5) == ask(farm, 1000, 4) == frames.OLD_ROUND


def test_nothing_is_sent_unless_the_charge_is_on_flash(farm, monkeypatch):
    assert ask(farm, 1000, 1) == "ok"
    request = farm.request(census(1000), 2)

    def full(*_, **__):
        raise OSError(28)

    with monkeypatch.context() as flash:
        flash.setattr(Storage, "write", full)
        with pytest.raises(OSError, match="28"):
            farm.receive(request)
        assert outcome(farm.receive(request)) == frames.OLD_ROUND


def test_only_permitted_releases_are_made(tmp_path):
    farm = Farm(COMPILED, tmp_path, settings={"releases": "gradient summary"}).feed(small_table(1, 80))
    assert ask(farm, 1000, 1) == frames.NOT_PERMITTED


@pytest.mark.parametrize(
    "release",
    [
        Release(9, 10, 2),
        Release(1, 10, 2),
        Release(1, 10, 2, b"\x09"),
        Release(1, 10, 2, bytes(90)),
        Release(4, 10, 2, bytes(15)),
        Release(4, 10, 2),
    ],
)
def test_a_malformed_request_costs_nothing(farm, release):
    assert outcome(farm.receive(farm.request(release, 1))) == frames.MALFORMED
    assert farm.node.ledger.most_spent() == 0


def test_more_local_steps_than_a_task_may_have_are_refused(farm):
    release = gradient_release(COMPILED, BUDGET // 4, 100, 1, [255, 255])
    fields = list(struct.unpack_from(GRADIENT_FORMAT, release.arguments))
    fields[2] = MAX_STEPS + 1
    head = struct.pack(GRADIENT_FORMAT, *fields)
    greedy = replace(release, arguments=head + release.arguments[len(head) :])
    assert outcome(farm.receive(farm.request(greedy, 1))) == frames.MALFORMED


def test_a_restored_flash_refunds_nothing(farm, tmp_path):
    shutil.copytree(farm.folder, tmp_path / "backup")
    assert ask(farm, BUDGET, 1) == "ok"
    restored = Farm(COMPILED, tmp_path / "backup")
    assert ask(restored, 1000, 2, selection=2, need=1000, seen=1 << 8) == frames.NO_DATA
    restored.feed(small_table(1, 160)[80:])
    assert ask(restored, 1000, 3, selection=3, need=1000, seen=1 << 8) == "ok"


def test_wiping_the_ledger_wipes_the_history(farm):
    assert ask(farm, BUDGET, 1) == "ok"
    (farm.folder / "ledger").unlink()
    assert ask(Farm(COMPILED, farm.folder), 1000, 2) == frames.NO_DATA
    assert not list((farm.folder / "history").iterdir())


@pytest.mark.parametrize("compiled", [COMPILED, small_task("window.size=8")], ids=["same task", "new task"])
def test_readings_that_come_again_are_not_spent_again(farm, compiled):
    assert ask(farm, BUDGET, 1) == "ok"
    shutil.rmtree(farm.folder / "herd")  # as if it had not been saved
    again = Farm(compiled, farm.folder).feed(small_table(1, 80))
    assert ask(again, 1000, 2, selection=2, need=1000) == frames.NO_DATA


def test_new_limits_keep_the_history_and_another_tasks_request_is_refused(farm):
    assert ask(Farm(small_task("channels.temp.limits.max=40"), farm.folder), 1000, 1) == "ok"
    other = Farm(small_task("model.seed=1"), farm.folder / "other")
    assert outcome(farm.receive(other.request(census(1000), 2))) == frames.OTHER_TASK


def test_what_went_without_noise_has_no_budget_left(tmp_path):
    open_farm = Farm(small_task("privacy.epsilon=off"), tmp_path).feed(small_table(1, 80))
    assert ask(open_farm, 0, 1) == "ok"
    assert ask(Farm(COMPILED, tmp_path), 1000, 2) == frames.OVER_BUDGET


def test_history_is_bounded_and_keeps_the_newest(tmp_path):
    farm = Farm(COMPILED, tmp_path, block_units=5, max_blocks=4).feed(small_table(1, 400))
    minutes = [unit[2] | unit[3] << 16 for unit in farm.node.history.units(farm.node.ledger.blocks())]
    assert len(list((tmp_path / "history").iterdir())) == 4
    assert minutes == list(
        range(farm.node.pipeline.now_minute - 19 * 20, farm.node.pipeline.now_minute + 1, 20)
    )


def test_a_torn_unit_spoils_nothing_after_it(farm):
    with (farm.folder / "history" / "0").open("ab") as block:
        block.write(b"torn")
    again = Farm(COMPILED, farm.folder).feed(small_table(1, 160)[84:])
    again.node.history.seal()
    assert [unit[4] <= 1 for unit in again.node.history.units(again.node.ledger.blocks())] == [True] * 39


events = st.sampled_from(["read", "restart"]) | st.tuples(
    st.integers(0, BUDGET), st.integers(-1, 2), st.integers(1, 3), st.sampled_from([0, BUDGET // 2, BUDGET])
)


@settings(max_examples=60)
@given(st.lists(events, max_size=25))
def test_no_sequence_overspends_a_unit(tmp_path_factory, sequence):
    """The spending is counted here, from the units that each reply really summed."""
    folder, table = tmp_path_factory.mktemp("node"), small_table(1, 1100)
    limits = {"block_units": 6, "max_blocks": 5}
    farm = Farm(COMPILED, folder, **limits).feed(table[:40])
    spent, replies, read, round_ = Counter(), set(), 40, 5
    for event in sequence:
        if event == "read":
            farm.feed(table[read - 8 : read + 40], finish=False)
            read += 40
        elif event == "restart":
            farm = Farm(COMPILED, folder, **limits)
        else:
            cost, step, selection, need = event
            round_ = max(1, round_ + step)
            summed, units = [], farm.node.history.units
            farm.node.history.units = lambda blocks, summed=summed, units=units: (
                summed.append(bytes(unit[:4])) or unit for unit in units(blocks)
            )
            reply = farm.receive(farm.request(census(cost), round_, selection, need))
            del farm.node.history.units
            if outcome(reply) == "ok" and reply not in replies:
                replies.add(reply)
                for unit in summed:
                    spent[unit] += cost
    assert max(spent.values(), default=0) <= BUDGET
