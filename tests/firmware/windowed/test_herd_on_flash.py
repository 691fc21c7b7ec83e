"""What a small heap leaves on flash must read back as if the heap had held it."""

import random
from array import array

import pytest

from byre.task import compile_task, load_task
from byre.windowed.outcomes import room_for
from byre_node import tags
from byre_node.privacy.history import WINDOWS_AT, minute_of, subject_key
from byre_node.storage import Storage
from byre_node.windowed.sensing.herd import Herd
from byre_node.windowed.sensing.rows import Rows, geometry
from byre_node.windowed.task import MAX_OUTCOMES
from byre_node.windowed.training.labels import Labels

PLACES, WORDS, DAY = 60, 150, 1440


@pytest.fixture(scope="module")
def task():
    return compile_task(load_task("dairy-risk")).node


def read(rows, place):
    state = array("H", [7] * WORDS)
    rows.read(place, state)
    return state


@pytest.mark.parametrize("seed", range(3))
def test_rows_give_each_animals_latest_state_in_bounded_room(tmp_path, seed):
    draws, storage = random.Random(seed), Storage(str(tmp_path))
    rows, latest = Rows(storage, PLACES, WORDS), [array("H", [0] * WORDS) for _ in range(PLACES)]
    for _ in range(4000):  # enough for the files' numbers to pass 255
        place = draws.randrange(PLACES if draws.random() < 0.05 else 10)  # most are seldom heard
        assert read(rows, place) == latest[place]
        words = (draws.choice((0, 65535, draws.randrange(256), draws.randrange(65536))) for _ in range(WORDS))
        latest[place] = array("H", words)
        rows.write(place, latest[place])
        if draws.random() < 0.01:
            rows.commit()
            rows = Rows(storage, PLACES, WORDS)
    rows.commit()
    assert [read(Rows(storage, PLACES, WORDS), place) for place in range(PLACES)] == latest
    assert len(storage.names()) <= geometry(PLACES, WORDS)[2]


def test_a_torn_row_leaves_the_state_before_it(tmp_path):
    storage, states = Storage(str(tmp_path)), [array("H", [value] * WORDS) for value in (300, 400)]
    rows = Rows(storage, PLACES, WORDS)
    for state in states:
        rows.write(3, state)
    rows.commit()
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-5])
    assert read(Rows(storage, PLACES, WORDS), 3) == states[0]


def test_the_roll_outlasts_a_restart_and_a_change_of_places(tmp_path, task):
    storage, names = Storage(str(tmp_path)), [tags.pack(f"IE {372000000000 + i}") for i in range(51)]
    herd = Herd(storage, task)
    for place, name in enumerate(names[:50]):
        assert herd.find(name) == -1
        herd.enter(place, name)
    herd.enter(7, names[50])
    for each in (herd, Herd(storage, task)):
        assert [each.find(name) for name in names] == [*range(7), -1, *range(8, 50), 7]
        assert [each.name(place) for place in range(each.count)] == [*names[:7], names[50], *names[8:50]]
        assert each.known_as(tags.pack("ie372000000009")) == names[9]


@pytest.mark.parametrize("cases", [300, 450])
def test_clean_checks_do_not_push_out_cases(tmp_path, task, cases, monkeypatch):
    monkeypatch.setattr(task, "most_outcomes", room_for(cases).get("most_outcomes", MAX_OUTCOMES))
    labels, values = Labels(Storage(str(tmp_path)), task), [1] * cases + [0] * 350
    random.Random(0).shuffle(values)
    for minute, value in enumerate(values, 1):
        labels.record(tags.pack("7"), minute * 60000, value)
    kept = labels.outcomes()
    assert sum(kept[2::3]) == cases and len(kept) <= 3 * task.most_outcomes
    assert set(range(len(values) - 99, len(values) + 1)) <= set(kept[1::3])


def test_the_outcomes_near_a_unit_label_it_as_all_of_them_do(tmp_path, task):
    draws, labels = random.Random(0), Labels(Storage(str(tmp_path)), task, is_cramped=True)
    cows, start = [tags.pack(str(cow)) for cow in range(30)], 20_000 * DAY
    for _ in range(MAX_OUTCOMES + 20):
        labels.record(draws.choice(cows), (start + draws.randrange(90 * DAY)) * 60000, draws.randrange(2))
    everything, seen = labels.outcomes(), set()
    assert len(everything) == 3 * MAX_OUTCOMES

    def label(key, minute, outcomes):
        unit = array("H", [key & 65535, key >> 16, minute & 65535, minute >> 16] + [0] * (1 + task.features))
        labels.apply(unit, minute_of(unit), outcomes, len(outcomes), start + 100 * DAY)
        return unit[WINDOWS_AT]

    for near in range(start, start + 90 * DAY, 2 * DAY + 97):
        few = labels.outcomes(near)
        assert len(few) < len(everything) / 4
        for cow in cows:
            for minute in (near - labels.reach, near + labels.reach):
                seen.add(wanted := label(subject_key(cow), minute, everything))
                assert label(subject_key(cow), minute, few) == wanted
    assert len(seen) == 3
